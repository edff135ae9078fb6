# No QoS: one queue per port, which drops when it is full.
version: 1
classes:
  default: {dscp: 0}
