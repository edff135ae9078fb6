"""The algorithms that ship with fabriclab. `collectives.registry` finds every file here."""
