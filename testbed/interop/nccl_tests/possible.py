"""Whether a scenario's links could carry a log's results at all, with any algorithm.

`interop.nccl_tests.verb` refuses to calibrate to a log that they could not.
"""

import math

from testbed.collectives.algorithm import Algorithm
from testbed.interop.nccl_tests.log import Row
from testbed.planner.idle_paths import IdlePaths
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.nccl import communicator
from testbed.support.units import roughly


def objection(scenario: Scenario, collective: type[Algorithm], row: Row) -> str | None:
    """Say why the scenario's one job could not have taken as little as this row, if so."""
    ((name, gpus),) = scenario.ranks.items()
    comm = communicator(scenario.context(name), range(len(gpus)))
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
