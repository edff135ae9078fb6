# Two DCTCP flows on one link. At 600 km the BDP is 50 packets.
version: 2
mtu: 1500
warmup: 4s
sites:
  east: {fabric: single, servers: 2, nic: 400Mbps}
  west: {fabric: single, servers: 1, nic: 400Mbps}
dci:
  link: {between: [east, west], rate: 100Mbps, distance: 600km, buffer: 200pkt}
policy:
  classes:
    default: {dscp: 0, dci: {ecn: {min: 10pkt, max: 10pkt}}}
workloads:
  flows: {kind: flow, from: east/*, to: west/0, duration: 7s, transport: tcp, cc: dctcp}
