"""A class that carries nothing changes no sender's timers."""

from testbed import runner
from testbed.scenario.load import Draft
from tests.scenarios import dumbbell, flow


def timeouts(other, dscp):
    classes = {"default": {"dscp": 0, "weight": 1, "buffer": "40%"}, "other": {"dscp": 9} | other}
    workloads = {"w": flow(size="1MB"), "x": flow(size="1MB", dscp=dscp)}
    transports = runner.check(Draft(dumbbell(workloads, classes=classes))).transports
    return {each.roce.timeout for (name, _), each in transports.items() if name == "w"}


def test_only_a_class_with_traffic_lengthens_the_timeout():
    plain, heavy = {"weight": 1, "buffer": "10%"}, {"weight": 20, "buffer": "60%", "trim": True}
    assert timeouts(plain, dscp=0) == timeouts(heavy, dscp=0)
    assert max(timeouts(plain, dscp=9)) < min(timeouts(heavy, dscp=9))
