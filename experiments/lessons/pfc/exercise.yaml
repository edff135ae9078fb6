# A 400G sender floods a 100G receiver. The far switch asks for a pause when 2 MB are waiting.
version: 2
scale: {shrink: 8}
sites:
  east: {fabric: single, servers: 1, nic: 400Gbps}
  west: {fabric: single, servers: 1, nic: 100Gbps}
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 80km, buffer: 16MB}
policy:
  classes:
    default: {dscp: 0, pfc: true, dci: {pfc: {xoff: 2MB}}}
workloads:
  flood: {kind: flow, from: east/0, to: west/0, size: 64MB, cc: none}
