"""Thin bindings to the Linux interfaces that the lab and the traffic driver share."""
