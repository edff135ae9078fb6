"""The fabrics that ship with fabriclab, one to a file. `topologies.FABRICS` finds them all."""
