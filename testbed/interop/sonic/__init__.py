"""Converting policies to and from the configuration of SONiC switches, for `interop.verbs`."""
