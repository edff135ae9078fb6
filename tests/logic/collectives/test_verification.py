"""`verify` finds each way in which an algorithm can be wrong."""

import pytest

from testbed.collectives.registry import built_in
from testbed.plugins import Broadcast, Messages, Receive, Send, verify


class Star(Broadcast):
    name = "star"

    def steps(self, rank, strand):
        if rank:
            yield self.receive(Receive(0, 0, self.size, reduce=False))
        else:
            yield from (Send(other, 0, self.size) for other in self.receivers())

    def receive(self, step):
        return step

    def receivers(self):
        return range(1, self.ranks)


@pytest.mark.parametrize("algorithm", [Star, *built_in().members])
def test_a_right_algorithm_passes(algorithm):
    verify(algorithm, ranks=(2, 5, 8))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"receive": lambda _, step: step._replace(reduce=True)}, "byte 0 of rank 1 ends as"),
        ({"receive": lambda _, step: step._replace(stop=0)}, "but is sent 1 bytes"),
        ({"receive": lambda _, step: step._replace(stop=99)}, "outside its buffer"),
        ({"receivers": lambda _: []}, "rank 1 waits for ever for rank 0"),
        ({"receivers": lambda _: [1, 1]}, "rank 1 never receives what rank 0 sends"),
        ({"receivers": lambda _: [0]}, "whose peer is no other rank"),
        ({"receivers": lambda self: range(1, self.ranks) if self.size else []}, "at some sizes"),
        ({"messages": lambda self: [Messages([0], [1], 2 * self.size)]}, "its steps send 1 bytes"),
        ({"messages": lambda self: [Messages([1], [0], self.size)]}, r"its messages\(\) say"),
    ],
)
def test_a_wrong_one_is_told_why(fault, cause):
    with pytest.raises(AssertionError, match=cause):
        verify(type("Faulty", (Star,), fault))
