# Two flows on each of four links. Three links mark at different depths and carry DCTCP.
# The fourth never marks, and carries Reno.
version: 2
mtu: 1500
warmup: 1s
sites:
  east: {fabric: single, servers: 8, nic: 400Mbps}
  low: &far {fabric: single, servers: 1, nic: 400Mbps}
  middle: *far
  high: *far
  reno: *far
dci:
  low: &link {between: [east, low], rate: 100Mbps, distance: 600km, buffer: 400pkt}
  middle: {<<: *link, between: [east, middle]}
  high: {<<: *link, between: [east, high]}
  reno: {<<: *link, between: [east, reno]}
policy:
  classes: # each gets a quarter of the buffer
    low: {dscp: 1, dci: {ecn: {min: 2pkt, max: 2pkt}}}
    middle: {dscp: 2, dci: {ecn: {min: 20pkt, max: 20pkt}}}
    high: {dscp: 3, dci: {ecn: {min: 40pkt, max: 40pkt}}}
    default: {dscp: 0}
workloads:
  low: &flows
    {kind: flow, from: east/0-1, to: low/0, class: low, duration: 2500ms, transport: tcp, cc: dctcp}
  middle: {<<: *flows, from: east/2-3, to: middle/0, class: middle}
  high: {<<: *flows, from: east/4-5, to: high/0, class: high}
  reno: {<<: *flows, from: east/6-7, to: reno/0, class: default, cc: reno}
