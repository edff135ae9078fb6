"""The interface of the RoCE NICs of a run, all of which are in the kernel or all in Python.

`lab.nic.kernel_nic` and `lab.nic.roce_nic` implement it, and `lab.nic.connections` picks one.
"""

from typing import Protocol

from testbed.contract.connections import Stream
from testbed.contract.reachability import UsablePorts
from testbed.lab.nic.channel import Carrier

NO_FLOW = -1
"""The flow of a stream that is only a connection's first leg, and logs no RTTs or samples."""
RAN_OUT_OF_RETRIES = "no acknowledgement came, and the NIC ran out of retries"


class Nics(Protocol):
    """The RoCE NICs of all hosts."""

    def queue_pair(self, stream: Stream, usable: UsablePorts, flow: int, start: int) -> Carrier:
        """Open a stream of the connection `flow`, whose job begins at `start`."""

    def flush_logs(self) -> None:
        """Hand over any rows of the time series that the NICs still hold."""

    def lost_entries(self) -> int:
        """Count the frames, completions and rows that the NICs' rings had no room for."""
