"""Users' own programs on the lab's hosts, for `kind: command` and for the shell.

`lab.experiment` and `lab.shell.main` use this package.
"""
