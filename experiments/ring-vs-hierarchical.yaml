# Eight ranks on two sites, joined by a link that is slower than their NICs.
#
# A ring sends 1.75 times the buffer across it each way. Try
#   --set workloads.gradients.algorithm=hierarchical
# which sums inside each site first, and sends the buffer across once.
version: 2
scale: {shrink: 8}
sites:
  east: &site {fabric: single, servers: 4, nic: 400Gbps}
  west: *site
dci:
  metro: {between: [east, west], rate: 100Gbps, distance: 80km, buffer: 64MB}
workloads:
  gradients: {kind: all_reduce, size: 64MB, algorithm: ring}
