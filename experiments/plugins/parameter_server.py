"""A workload kind of your own: `kind: parameter_server`.

Rank 0 holds the model. In each iteration every other rank computes and pushes its gradients, which
is an incast, and then rank 0 updates the model and broadcasts it.
"""

from typing import Literal

from testbed.plugins import ComputingWorkload, Message, Period, Program


class ParameterServer(ComputingWorkload):
    """Its fields are its keys. It also has `ranks`, `iterations`, `jitter`, `class` and so on."""

    kind: Literal["parameter_server"]
    size: Message
    """The size of the model, and so of one worker's gradients."""
    compute: Period
    """A worker's time for one batch."""
    update: Period = 10e-6
    """The server's time to apply all the gradients."""

    def write(self, program: Program) -> None:
        server, *workers = program.ranks
        size_bytes = program.context.in_bytes(self.size)
        batch = program.compute("batch", self.compute, workers)
        pushes = [
            program.send(f"push {worker}", size_bytes, [(worker, server)], after=[batch])
            for worker in workers
        ]
        update = program.compute("update", self.update, [server], after=pushes)
        program.collective("pull", "broadcast", size_bytes, after=[update])
