"""Whole jobs under NCCL, over connections in memory that stall at random, as loss makes them."""

import heapq
import itertools
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed import runner
from testbed.collectives.layout import Layout
from testbed.collectives.nccl.pat import PatAllGather, PatReduceScatter
from testbed.collectives.nccl.trees import DoubleTree, SwitchedTree
from testbed.collectives.registry import built_in
from testbed.collectives.split import split
from testbed.collectives.verification import rehearse, verify, verify_one
from testbed.lab.jobs.base import Equipment
from testbed.lab.jobs.graph import RunningGraph
from testbed.lab.journal import Journal
from testbed.planner import jobs, layout
from testbed.planner.connections import Connector
from testbed.scenario.load import Draft

OWN = DoubleTree, SwitchedTree, PatAllGather, PatReduceScatter
NAMED = [(kind, name) for kind, known in built_in().by_kind.items() for name in known]
PROTOCOLS = "ll", "ll128", "simple"


class Clock:
    def __init__(self):
        self.now, self._timers, self._order = 0, [], itertools.count()

    def at(self, time, callback):
        heapq.heappush(self._timers, (max(time, self.now), next(self._order), callback))

    def run(self):
        while self._timers:
            self.now, _, callback = heapq.heappop(self._timers)
            callback()


class Wire:
    """A reliable connection. One message in five is lost, and holds up those behind it."""

    def __init__(self, clock, rng):
        self._clock, self._rng, self._latest = clock, rng, 0
        self.sizes, self.posted_bytes, self._delivered = [], 0, 0
        self.on_send = lambda: None

    def send(self, size):
        self.sizes.append(size)
        self.posted_bytes += size
        self.on_send()
        lost = self._rng.random() < 0.2
        self._latest = max(
            self._latest, self._clock.now + self._rng.randrange(10**6 if lost else 99)
        )
        self._clock.at(self._latest, lambda: self._arrive(size))

    def _arrive(self, size):
        self._delivered += size
        self.on_message(self._clock.now)

    def delivered_bytes(self):
        return self._delivered

    def round_trip(self):
        return 0

    def stop(self):
        pass


def start(job, site, ranks="all", shrink=1, seed=1):
    scenario = {
        "version": 2,
        "scale": {"shrink": shrink},
        "sites": {"dc": site},
        "workloads": {"w": {"ranks": ranks, "iterations": 2} | job},
    }
    outline = runner.check(Draft(scenario))
    connector = Connector(outline, fabric := layout.lay_out(outline.scenario))
    plan = jobs.job(outline, connector, fabric, "w")
    clock, rng = Clock(), random.Random(seed)
    wires = {connection.id: Wire(clock, rng) for connection in connector.connections}
    journal = Journal(lambda: clock.now, lambda *row: None, None)
    running = RunningGraph(plan, Equipment(clock, wires, 10**15, lambda *row: None, None, journal))
    return plan, running, wires, clock


def assert_delivers_each_byte_once(*how, **options):
    """Each pair's connections must carry exactly the sends of the algorithm, with their flags."""
    plan, running, wires, clock = start(*how, **options)
    clock.run()
    assert (len(running.iterations), running.failure) == (2, None)
    due, messages = Counter(), Counter()
    for step in plan.steps:
        for operation, group in step.calls():
            places = [plan.places[rank] for rank in group]
            layouts = [Layout(places, n, plan.along_rails) for n in range(operation.channels)]
            for piece, times in Counter(split(operation, layouts)).items():
                for rank, _, send in rehearse(piece):
                    if not hasattr(send, "reduce"):
                        id = plan.connections[group[rank], group[send.peer], piece.layout.channel]
                        inflation = plan.nccl.paces[operation][id].inflation
                        due[id] += 2 * times * (send.stop - send.start) * inflation
                        messages[id] = len(wires[id].sizes)
    for id in due:
        assert wires[id].delivered_bytes() == pytest.approx(due[id], abs=messages[id] / 2)
    assert running.progress(0) == 1
    return plan


@pytest.mark.thorough
@pytest.mark.parametrize("algorithm", OWN)
def test_nccls_own_algorithms_are_right_for_any_number_of_ranks(algorithm):
    verify(algorithm, range(2, 20))


@pytest.mark.parametrize("algorithm", [DoubleTree, SwitchedTree])
@given(st.lists(st.integers(1, 4), min_size=2, max_size=9), st.integers(0, 8), st.integers(1, 9))
@settings(max_examples=25)
def test_both_trees_are_right_on_unequal_servers(algorithm, servers, channel, size):
    places = [("a", server, gpu) for server, gpus in enumerate(servers) for gpu in range(gpus)]
    verify_one(algorithm(Layout(places, channel), size))


@pytest.mark.parametrize("servers", range(2, 18))
def test_a_server_that_branches_in_one_tree_is_a_leaf_in_the_other(servers):
    places = [("a", server, 0) for server in range(servers)]
    peers = Counter(a for c in (0, 1) for a, _ in DoubleTree(Layout(places, c), 0).pairs())
    assert max(peers.values()) <= 4


clusters = st.tuples(st.integers(1, 4), st.integers(1, 3)).filter(lambda both: both != (1, 1))
SMALL_SLOTS = {"buffer": "32KiB", "p2p_chunk": "4KiB", "max_channels": 2}


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "name"), NAMED)
@given(clusters, st.sampled_from(PROTOCOLS), st.integers(12, 400_000), st.randoms())
@settings(max_examples=8, deadline=None)
def test_every_algorithm_and_protocol_delivers_under_loss(kind, name, shape, protocol, size, rng):
    site = {"server": "dgx_h100", "servers": shape[0], "gpus": shape[1]}
    job = {"kind": kind, "algorithm": name, "size": f"{size}B", "chunk": "4KiB"}
    job["nccl"] = SMALL_SLOTS | {"protocol": protocol}
    ranks = rng.randint(2, shape[0] * shape[1])
    assert_delivers_each_byte_once(job, site, ranks, seed=rng.random())


@pytest.mark.parametrize(
    ("kind", "scheme", "gpus"),
    [("all_reduce", "nvls_tree", 3), ("all_gather", "pat", 1), ("reduce_scatter", "pat", 1)],
)
@given(st.integers(2, 6), st.integers(24, 400_000), st.integers(0, 99))
@settings(max_examples=6, deadline=None)
def test_so_do_nvls_and_pat(kind, scheme, gpus, servers, size, seed):
    site = {"server": "dgx_h100", "servers": servers, "gpus": gpus}
    job = {"kind": kind, "size": f"{size}B", "nccl": SMALL_SLOTS | {"algorithm": scheme}}
    plan = assert_delivers_each_byte_once(job, site, seed=seed)
    assert plan.steps[0].operation.nccl.algorithm == scheme


@pytest.mark.thorough
@pytest.mark.parametrize("scheme", ["ring", "tree", "nvls_tree"])
@given(st.integers(2, 3), st.sampled_from([128, 1024, 4096]), st.integers(0, 99))
@settings(max_examples=3, deadline=None)
def test_lumped_slices_do_not_deadlock_either(scheme, servers, shrink, seed):
    site = {"server": "dgx_h100", "servers": servers, "gpus": 3, "buffer": "1GB"}
    job = {"kind": "all_reduce", "size": f"{shrink // 2}MiB", "nccl": {"algorithm": scheme}}
    assert_delivers_each_byte_once(job, site, shrink=shrink, seed=seed)


@given(st.integers(2, 3), st.integers(1, 4), st.integers(0, 99))
@settings(max_examples=5, deadline=None)
def test_a_pipeline_whose_sends_share_their_slots_ends(stages, microbatches, seed):
    pipeline = {"stages": stages, "microbatches": microbatches, "activations": "100kB"}
    job = {"kind": "training", "layers": 3, "compute_per_layer": "10us", "pipeline": pipeline}
    job |= {"gradients_per_layer": "100kB", "nccl": SMALL_SLOTS}
    site = {"server": "dgx_h100", "servers": stages, "gpus": 2}
    assert_delivers_each_byte_once(job | {"placement": "scattered"}, site, 2 * stages, seed=seed)


@pytest.mark.parametrize(
    ("job", "slots"),
    [({"kind": "all_gather"}, 4), ({"kind": "broadcast"}, 8), ({"kind": "send_recv"}, 8)],
)
def test_a_sender_never_has_more_under_way_than_its_receiver_has_offered(job, slots):
    job = job | {"size": "64MiB", "channels": 1, "iterations": 1, "nccl": {"protocol": "simple"}}
    plan, _, wires, clock = start(job, {"fabric": "single", "servers": 3, "nic": "400Gbps"})
    data = plan.connections[0, 1, 0]
    back, ahead = wires[plan.nccl.credits[data]], []

    def count():
        heard = back.delivered_bytes() // plan.nccl.credit_size
        assert heard, "it sent before the first offer"
        ahead.append(len(wires[data].sizes) - (heard - 1))

    wires[data].on_send = count
    clock.run()
    assert max(ahead) == slots
