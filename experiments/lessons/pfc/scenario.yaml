# On each of five links, a 400G sender floods a 100G receiver, and PFC holds it back.
# Four links end in a shallow buffer, at different distances. The fifth ends in a deep one.
version: 2
scale: {shrink: 8}
sites:
  east: {fabric: single, servers: 5, nic: 400Gbps}
  campus: &far {fabric: single, servers: 1, nic: 100Gbps}
  city: *far
  metro: *far
  region: *far
  deep: *far
dci:
  campus: &link {between: [east, campus], rate: 400Gbps, distance: 10km, buffer: 16MB}
  city: {<<: *link, between: [east, city], distance: 25km}
  metro: {<<: *link, between: [east, metro], distance: 50km}
  region: {<<: *link, between: [east, region], distance: 80km}
  deep: {<<: *link, between: [east, deep], distance: 80km, buffer: 64MB}
policy:
  classes:
    default: {dscp: 0, pfc: true, dci: {pfc: {xoff: 2MB}}}
workloads:
  campus: &flood {kind: flow, from: east/0, to: campus/0, duration: 2ms, cc: none}
  city: {<<: *flood, from: east/1, to: city/0}
  metro: {<<: *flood, from: east/2, to: metro/0}
  region: {<<: *flood, from: east/3, to: region/0}
  deep: {<<: *flood, from: east/4, to: deep/0}
