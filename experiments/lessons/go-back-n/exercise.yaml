# One RoCE flow on a lossy link. Without loss its goodput would be 98 Gb/s.
version: 2
sites:
  east: {fabric: single, servers: 1, nic: 100Gbps, buffer: 200kB}
  west: {fabric: single, servers: 1, nic: 100Gbps, buffer: 200kB}
dci:
  link: {between: [east, west], rate: 100Gbps, distance: 20km, loss: 0.2%}
workloads:
  write: {kind: flow, from: east/0, to: west/0, duration: 20ms, cc: none}
