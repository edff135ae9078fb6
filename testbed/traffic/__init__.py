"""Workloads and transports. Only `driver` touches a kernel; the rest takes the time as input."""
