"""All-reduce by recursive halving and doubling.

`collectives.registry` finds it, and a scenario selects it with `algorithm: halving_doubling`.
"""

from collections.abc import Iterator

from testbed.collectives.algorithm import Action, ByteRange, Receive, Send, part
from testbed.collectives.kinds import AllReduce
from testbed.collectives.messages import Messages


class HalvingDoubling(AllReduce):
    """An all-reduce that halves the data at each exchange, and then doubles it back.

    Neighbours exchange first, so the smallest messages are the ones that travel furthest.

    Ranks beyond a power of two hand their buffer to a neighbour, and get the sum back at the end.
    """

    name = "halving_doubling"

    @property
    def _power(self) -> int:
        return 1 << self.ranks.bit_length() - 1

    def steps(self, rank: int, strand: int) -> Iterator[Action]:
        order, position = self.layout.ring, self.layout.position[rank]
        spare, whole = self.ranks - self._power, (0, self.size)
        paired = position < 2 * spare
        if paired and position % 2:
            yield Send(order[position - 1], *whole)
            yield Receive(order[position - 1], *whole, reduce=False)
            return
        if paired:
            yield Receive(order[position + 1], *whole, reduce=True)

        number = position // 2 if paired else position - spare
        exchanges: list[tuple[int, ByteRange, ByteRange]] = []
        kept = whole
        for bit in range(self._power.bit_length() - 1):
            other, side = number ^ 1 << bit, number >> bit & 1
            peer = order[2 * other if other < spare else other + spare]
            kept, given = part(kept, side, 2), part(kept, 1 - side, 2)
            exchanges.append((peer, kept, given))
            yield Send(peer, *given)
            yield Receive(peer, *kept, reduce=True)
        for peer, kept, given in reversed(exchanges):
            yield Send(peer, *kept)
            yield Receive(peer, *given, reduce=False)

        if paired:
            yield Send(order[position + 1], *whole)

    def messages(self) -> Iterator[Messages]:
        order, paired = self.layout.ring, 2 * (self.ranks - self._power)
        keepers, givers = order[:paired:2], order[1:paired:2]
        yield Messages(keepers + givers, givers + keepers, self.size)
        members = keepers + order[paired:]
        for bit in range(self._power.bit_length() - 1):
            partners = [members[number ^ 1 << bit] for number in range(self._power)]
            yield Messages(members, partners, self.size / (2 << bit), times=2)

    def stages(self) -> Iterator[Messages]:
        spare, *exchanges = self.messages()
        handing_over = [spare] if spare.senders else []
        yield from (*handing_over, *exchanges, *handing_over)
