# 32 senders cross 32 circuits twice: once with each flow hashed onto one, and once sprayed over all.
version: 2
sites:
  east: &site {fabric: single, servers: 32, nic: 100Gbps}
  hashed: *site
  sprayed: *site
dci:
  hashed: &dci {between: [east, hashed], circuits: 32, rate: 100Gbps, distance: 100m, buffer: 32MB}
  sprayed: {<<: *dci, between: [east, sprayed]}
workloads:
  hashed: &flows {kind: flow, from: east/*, to: hashed/*, size: 2MB, cc: none}
  sprayed: {<<: *flows, to: sprayed/*, roce: {spray: true}, start: 2ms}
