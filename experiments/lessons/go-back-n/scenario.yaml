# One RoCE flow on each of four links that all lose the same share of their packets.
# Three go back N, over different distances. The fourth resends only what was lost.
# The longer links run for longer, so that each sender goes back about ninety times.
version: 2
warmup: 5ms
sites:
  east: {fabric: single, servers: 4, nic: 10Gbps, buffer: 20kB}
  city: &far {fabric: single, servers: 1, nic: 10Gbps, buffer: 20kB}
  metro: *far
  region: *far
  selective: *far
dci:
  city: &link {between: [east, city], rate: 10Gbps, distance: 25km, loss: 2%}
  metro: {<<: *link, between: [east, metro], distance: 50km}
  region: {<<: *link, between: [east, region], distance: 100km}
  selective: {<<: *link, between: [east, selective], distance: 100km}
workloads:
  city: &flow {kind: flow, from: east/0, to: city/0, duration: 45ms, cc: none}
  metro: {<<: *flow, from: east/1, to: metro/0, duration: 65ms}
  region: {<<: *flow, from: east/2, to: region/0, duration: 110ms}
  selective:
    {<<: *flow, from: east/3, to: selective/0, duration: 60ms, roce: {recovery: selective_repeat}}
