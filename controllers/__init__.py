"""The OpenFlow 1.3 controller. It runs under os-ken or Ryu and does not depend on `testbed`."""
