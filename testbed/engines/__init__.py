"""Engines provide a kernel and run the lab in it. Nothing else knows which engine is in use."""
