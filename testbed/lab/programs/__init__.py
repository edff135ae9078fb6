"""Users' own programs on the lab's hosts, for `kind: command` and for the shell."""
