"""Whether a log could have come from a scenario's hardware at all, with any algorithm.

`interop.nccl_tests.sweep` warns if not, and `interop.nccl_tests.verb` refuses to calibrate to it.
"""

import math
from collections.abc import Iterator, Sequence

from testbed.collectives.algorithm import Algorithm
from testbed.interop.nccl_tests.measured import Row, SplitGroups, Test
from testbed.planner.idle_paths import IdlePaths
from testbed.scenario.endpoints import Gpu
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.nccl import communicator
from testbed.support.units import roughly

_MOST_IN_A_HOST = 16  # a larger NVLink domain is a rack of several hosts


def mismatches(test: Test, gpus: Sequence[Gpu], *, is_of_kind: bool) -> Iterator[str]:
    """Yield how a test's ranks differ from the scenario's, which may be one of its groups."""
    servers = len({gpu[:2] for gpu in gpus})
    hosts = len(test.hosts(of_one_group=test.all_ranks != len(gpus)))
    if test.ranks and len(gpus) not in (test.ranks, test.all_ranks):
        split = f", in groups of {test.ranks}," if test.groups else ""
        yield f"ran on {test.all_ranks} ranks{split} and the scenario has {len(gpus)}"
    elif 1 < hosts != servers and len(gpus) <= _MOST_IN_A_HOST * servers:
        yield f"ran on {hosts} hosts and the scenario has {servers}"
    elif not is_of_kind:
        yield "has the bus bandwidths of another collective, or of another number of ranks"


def objection(
    scenario: Scenario, collective: type[Algorithm], row: Row, groups: SplitGroups = ()
) -> str | None:
    """Say why the scenario's one job could not have taken as little as this row, if so."""
    ((name, everyone),) = scenario.ranks.items()
    ranks = groups[0] if groups else range(len(everyone))
    comm, gpus = communicator(scenario.context(name), ranks), [everyone[rank] for rank in ranks]
    bits, each = 8 * row.size, 1 if collective.point_to_point else math.ceil(comm.per_server)
    if comm.servers > 1:
        nics_s = bits * collective.bus_factor(comm.servers) / (each * comm.nic_bps)
        needs = {f"NICs of {roughly(comm.nic_bps, 'bps')}": nics_s}
    else:  # a switch that reduces halves what each GPU must send
        passes = min(collective.bus_factor(comm.ranks), 1)
        needs = {"scale-up links": bits * passes / comm.scale_up_bps}
    if far := next((gpu for gpu in gpus if gpu.site != gpus[0].site), None):
        way, passes = IdlePaths(scenario)(gpus[0], far), collective.bus_factor(2)
        needs["links between sites"] = way.delay_s + bits * passes / way.between_sites_bps
    what = max(needs, key=lambda links: needs[links])
    if row.time_s >= needs[what]:
        return None
    return (
        f"its {collective.collective} of {row.size} B took {roughly(row.time_s, 's')}, and the "
        f"scenario's {what} need at least {roughly(needs[what], 's')}"
    )
