# The smallest experiment: one RDMA write between two sites.
# It takes size / rate + distance / speed, and 2% more for headers.
# Try --set dci.link.fiber=hcf, or --set dci.link.loss=0.1%.
version: 2
sites:
  east: {fabric: single, servers: 1, nic: 400Gbps}
  west: {fabric: single, servers: 1, nic: 400Gbps}
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 200km}
workloads:
  write: {kind: flow, from: east/0, to: west/0, size: 32MB}
