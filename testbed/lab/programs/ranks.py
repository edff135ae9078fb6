"""A program that runs once on each rank, as one job. `lab.programs.commands` makes it."""

import functools
from collections.abc import Sequence

from testbed.contract.jobs import Job
from testbed.lab.jobs.base import Equipment, RunningJob
from testbed.lab.programs.command import RunningCommand


class RunningRanks(RunningJob):
    """A job that ends when all its programs have. The first to fail stops the others."""

    def __init__(self, plan: Job, equipment: Equipment, members: Sequence[RunningCommand]) -> None:
        super().__init__(plan.name, plan.start, equipment)
        self._members = members
        for rank, member in enumerate(members):
            member.on_end.append(functools.partial(self._on_end, rank))

    def progress(self, acknowledged_bytes: int) -> float | None:
        return self._members[0].progress(acknowledged_bytes)

    def stop(self) -> None:
        for member in self._members:
            member.stop()

    def _begin(self) -> None:
        """Do nothing, because each member starts by itself."""

    def _on_message(self, connection: int, time: int) -> None:
        """Do nothing, because programs have no channels."""

    def _on_end(self, rank: int) -> None:
        member = self._members[rank]
        if self.end is not None or not (
            member.failure or all(m.end is not None for m in self._members)
        ):
            return
        self.exit_status = member.exit_status
        if member.failure:
            self._on_failure(None, f"on rank {rank}, {member.failure[1]}")
            self.stop()
            return
        starts, ends = zip(*(span for own in self._members for span in own.iterations), strict=True)
        self.iterations.append((min(starts), max(ends)))
        self._finish(max(ends))
