"""The guest's side of `fabriclab shell`: Mininet's prompt on a live fabric.

An engine starts it at `lab.shell.main`.
"""
