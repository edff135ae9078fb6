"""The capacity document: arithmetic on a scenario, in production units, with no packets."""
