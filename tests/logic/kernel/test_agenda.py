"""The module's order of events, against a sorted list. Times are in ns."""

import random

import pytest

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("library")]

WHEEL, ROOM, NONE = 4096, 64, -1
DELAYS = [-WHEEL, -1, 0, 1, 63, 64, 65, WHEEL - 64, WHEEL - 1, WHEEL, WHEEL + 1, 2 * WHEEL, 10**12]


@pytest.mark.parametrize("seed", range(10))
def test_items_come_in_order_of_time_and_then_of_adding(agenda, seed):
    rng, now, due = random.Random(seed), 0, {}
    assert agenda("empty", 0, 0) == []
    for _ in range(3000):
        item = rng.randrange(2 + seed * (ROOM - 2) // 9)
        if due and rng.random() < 0.3:
            item = min(due, key=due.get)
            now = max(now, due.pop(item))
            answer = agenda("take", item, 0)
        elif item in due:
            del due[item]
            answer = agenda("remove", item, 0)
        else:
            times = [now + rng.choice(DELAYS), now + rng.randrange(2 * WHEEL)]
            due[item] = max(0, rng.choice([*times, *list(due.values())[-1:]]))
            answer = agenda("add", item, due[item])
        assert answer[:1] == sorted(due, key=due.get)[:1]
        assert set(answer[1:]) <= {*due, NONE}


def test_an_item_set_long_ago_goes_before_a_later_one_for_the_same_moment(agenda):
    agenda("empty", 0, 0)
    agenda("add", 2, 3 * WHEEL)
    agenda("add", 0, 3 * WHEEL - 1)
    agenda("take", 0, 0)
    assert agenda("add", 1, 3 * WHEEL)[0] == 2
    assert agenda("take", 2, 0)[0] == 1
