"""A scenario's `workloads` section.

Each kind is one file in `kinds/`, and carries all that the planner, capacity, results and
comparisons need to know of it. `base` has that interface, and `pairs` and `ranked` provide most of
it from a short description of the traffic.
"""
