"""The order of a job's tasks, which the lab reads forwards and the results read backwards."""

import random

import pytest

from testbed.contract.jobs import Step
from testbed.contract.precedence import Precedence


def test_a_rank_waits_for_itself_for_strangers_and_for_its_turn():
    steps = [Step("a", ((0, 1),), ()), Step("b", ((1, 2),), (0,)), Step("c", ((2,),), (0,))]
    order = Precedence(steps)
    assert [order.before(task) for task in [(1, 1), (1, 2), (2, 2)]] == [
        [(0, 1)],
        [],
        [(0, 0), (0, 1), (1, 2)],
    ]


@pytest.mark.parametrize("seed", range(5))
def test_followers_are_the_tasks_that_wait(seed):
    rng = random.Random(seed)
    steps = [
        Step(
            "",
            (tuple(rng.sample(range(5), rng.randint(1, 3))),),
            tuple(rng.choices(range(index), k=min(index, rng.randint(0, 3)))),
            in_turn=rng.random() < 0.5,
        )
        for index in range(30)
    ]
    order = Precedence(steps)
    for task in order:
        assert [*order.after(task)] == [other for other in order if task in order.before(other)]
