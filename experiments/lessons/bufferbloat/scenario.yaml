# Three Reno flows, each alone on a link of its own. Only the buffers differ.
version: 2
mtu: 1500
warmup: 4s
sites:
  east: {fabric: single, servers: 3, nic: 80Mbps}
  enough: &far {fabric: single, servers: 1, nic: 80Mbps}
  large: *far
  bloated: *far
dci:
  enough: &link {between: [east, enough], rate: 20Mbps, distance: 1000km, buffer: 1bdp}
  large: {<<: *link, between: [east, large], buffer: 4bdp}
  bloated: {<<: *link, between: [east, bloated], buffer: 8bdp}
workloads:
  enough: &reno {kind: flow, from: east/0, to: enough/0, duration: 16s, transport: tcp, cc: reno}
  large: {<<: *reno, from: east/1, to: large/0}
  bloated: {<<: *reno, from: east/2, to: bloated/0}
