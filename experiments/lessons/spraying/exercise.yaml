# Eight senders cross eight circuits, each with one queue pair.
version: 2
sites:
  east: &site {fabric: single, servers: 8, nic: 100Gbps}
  west: *site
dci:
  link: {between: [east, west], circuits: 8, rate: 100Gbps, distance: 100m, buffer: 32MB}
workloads:
  flows: {kind: flow, from: east/*, to: west/*, size: 2MB, cc: none}
