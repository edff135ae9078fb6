# Two DCQCN senders start at line rate into one long link.
version: 2
sites:
  east: {fabric: single, servers: 2, nic: 100Gbps}
  west: {fabric: single, servers: 1, nic: 100Gbps}
dci:
  link: {between: [east, west], rate: 100Gbps, distance: 50km, fiber: smf, buffer: 32MB}
policy:
  classes:
    default: {dscp: 0, ecn: {min: 400kB, max: 400kB}}
workloads:
  flows:
    kind: flow
    from: east/*
    to: west/0
    duration: 10ms
    cc: dcqcn
