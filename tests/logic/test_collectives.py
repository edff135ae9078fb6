from collections import Counter, defaultdict, deque

from hypothesis import given
from hypothesis import strategies as st

from testbed.traffic import collectives
from testbed.traffic.collectives.steps import Send


@given(st.lists(st.sampled_from("abc"), min_size=2, max_size=9), st.integers(9, 40))
def test_after_a_ring_all_reduce_every_rank_holds_each_contribution_once(sites, size):
    ring, ranks = collectives.algorithm("all_reduce", "ring", sites, size), range(len(sites))
    buffers = [[Counter([rank]) for _ in range(size)] for rank in ranks]
    programs = [deque(ring.steps(rank)) for rank in ranks]
    messages, sent = defaultdict(deque), 0
    for _ in range(sum(map(len, programs))):
        rank = next(
            rank
            for rank, steps in enumerate(programs)
            if steps and (isinstance(steps[0], Send) or messages[steps[0].peer, rank])
        )
        step = programs[rank].popleft()
        part = slice(step.start, step.stop)
        if isinstance(step, Send):
            messages[rank, step.peer].append(buffers[rank][part])
            sent += step.stop - step.start
        else:
            pairs = zip(buffers[rank][part], messages[step.peer, rank].popleft(), strict=True)
            buffers[rank][part] = [own + got if step.reduce else got for own, got in pairs]

    assert buffers == [[Counter(ranks)] * size] * len(sites)
    assert (sent, set(messages)) == (ring.total_bytes, set(ring.pairs()))
    crossings = sum(sites[one] != sites[other] for one, other in ring.pairs())
    assert crossings == (len(set(sites)) if len(set(sites)) > 1 else 0)
