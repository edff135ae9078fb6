# Two DCQCN senders start at line rate into each of four links. Only the distances differ.
version: 2
scale: {shrink: 2, batch: 1} # without batches, a rate cut takes hold at once
sites:
  east: {fabric: single, servers: 8, nic: 100Gbps}
  campus: &far {fabric: single, servers: 1, nic: 100Gbps}
  city: *far
  metro: *far
  region: *far
dci:
  campus: &link {between: [east, campus], rate: 100Gbps, distance: 5km, buffer: 32MB}
  city: {<<: *link, between: [east, city], distance: 20km}
  metro: {<<: *link, between: [east, metro], distance: 50km}
  region: {<<: *link, between: [east, region], distance: 100km}
policy:
  classes:
    default: {dscp: 0, ecn: {min: 400kB, max: 400kB}}
workloads:
  campus: &flows {kind: flow, from: east/0-1, to: campus/0, duration: 4ms, cc: dcqcn}
  city: {<<: *flows, from: east/2-3, to: city/0}
  metro: {<<: *flows, from: east/4-5, to: metro/0}
  region: {<<: *flows, from: east/6-7, to: region/0}
