# One Reno flow on one link. At 3000 km the BDP is 375 kB, so this buffer is 0.2 BDP.
version: 2
warmup: 4s
sites:
  east: {fabric: single, servers: 1, nic: 400Mbps}
  west: {fabric: single, servers: 1, nic: 400Mbps}
dci:
  link: {between: [east, west], rate: 100Mbps, distance: 3000km, buffer: 75kB}
workloads:
  download: {kind: flow, from: east/0, to: west/0, duration: 20s, transport: tcp, cc: reno}
