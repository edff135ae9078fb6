"""Engines provide a kernel and run the lab in it. Nothing else knows which engine is in use.

`runner`, `cli.shell`, `cli.doctor` and `batch.cache` get an engine from `engines.choice`.
"""
