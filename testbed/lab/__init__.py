"""What runs inside the engine's kernel: Mininet, Open vSwitch, the controller, queues, probes.

Nothing here imports pandas or pydantic, because imports are slow in a guest.
"""
