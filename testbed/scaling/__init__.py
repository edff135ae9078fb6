"""Choosing what to emulate of a scenario that is too large to run as written.

`runner` calls `choice.fit`. docs/scaling.md describes the method and its errors.
"""
