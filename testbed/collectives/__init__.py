"""Collective algorithms and their byte counts, with no I/O.

The planner, capacity and the lab all use them. Each algorithm is a file in `algorithms/`.
"""
