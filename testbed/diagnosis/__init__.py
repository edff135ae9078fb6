"""Explains why each workload took as long as it did. docs/diagnosis.md gives the method.

`critical_path` finds the stretches that the slowest iteration waited for, `parts` splits each one's
time, `causes` says who is to blame, and `advice` what to try. All is in emulated units until
`summary`, which `runner` calls.
"""
