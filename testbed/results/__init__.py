"""Turns the lab's records into a run's tables and summary, in production units.

`runner` writes them. Everything that reads a run starts from `directory.Result`.
"""
