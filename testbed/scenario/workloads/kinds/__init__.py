"""The workload kinds that ship with fabriclab. `scenario.catalogue` finds every file here."""
