"""The `fabriclab` command. `main` is its entry point, and registers the other modules' verbs."""
