# A download and a probe share one queue. The idle round trip is about 10 ms.
version: 2
mtu: 1500
warmup: 4s
sites:
  east: {fabric: single, servers: 2, nic: 80Mbps}
  west: {fabric: single, servers: 2, nic: 80Mbps}
dci:
  link: {between: [east, west], rate: 20Mbps, distance: 1000km, buffer: 8bdp}
workloads:
  download: {kind: flow, from: east/0, to: west/0, duration: 16s, transport: tcp, cc: reno}
  ping: {kind: probe, from: east/1, to: west/1, period: 50ms, until: download}
