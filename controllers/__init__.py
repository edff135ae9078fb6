"""The OpenFlow 1.3 controller. It runs under os-ken or Ryu and does not depend on `testbed`.

`lab.controller` starts it. The planner, the contract and the lab also import its routing and
policy, which do no I/O, to work out where packets will go.
"""
