"""The plan's ports as qdiscs and netem wires. `lab.experiment` installs and reads them."""
