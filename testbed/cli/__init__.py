"""The `fabriclab` command."""
