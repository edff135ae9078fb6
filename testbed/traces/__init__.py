"""Reading recorded workloads: the PyTorch profiler's JSON, and MLCommons' Chakra.

The workload `kind: trace` replays what they give, and `fabriclab trace` summarises it.
"""
