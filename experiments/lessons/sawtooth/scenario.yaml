# Three Reno flows, each alone on a link of its own. Only the buffers differ.
version: 2
warmup: 4s
sites:
  east: {fabric: single, servers: 3, nic: 400Mbps}
  tiny: &far {fabric: single, servers: 1, nic: 400Mbps}
  half: *far
  full: *far
dci:
  tiny: &link {between: [east, tiny], rate: 100Mbps, distance: 3000km, buffer: 0.1bdp}
  half: {<<: *link, between: [east, half], buffer: 0.5bdp}
  full: {<<: *link, between: [east, full], buffer: 1bdp}
workloads:
  tiny: &reno {kind: flow, from: east/0, to: tiny/0, duration: 14s, transport: tcp, cc: reno}
  half: {<<: *reno, from: east/1, to: half/0}
  full: {<<: *reno, from: east/2, to: full/0}
