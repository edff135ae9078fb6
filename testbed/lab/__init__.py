"""What runs inside the engine's kernel: Mininet, Open vSwitch, the controller, queues, probes.

An engine starts `lab.main` or `lab.shell.main`. The lab reads a `contract.plan.Plan`, and a run
leaves `contract.records.Records` for `results`.

Nothing here imports pandas or pydantic, because imports are slow in a guest.
"""
