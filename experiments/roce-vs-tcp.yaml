# RoCE inside the sites, and a choice of transport over a long link that loses a few packets.
#
# On each loss go-back-N sends a round trip's worth again, Reno halves its rate for a long time,
# and selective repeat sends one packet. Try
#   --set 'workloads.gradients.dci={transport: tcp, cc: reno}'
#   --set 'workloads.gradients.dci={roce: {recovery: selective_repeat}}'
version: 2
sites:
  east: &site {fabric: single, servers: 2, nic: 100Gbps}
  west: *site
dci:
  wan: {between: [east, west], rate: 100Gbps, distance: 100km, buffer: 1bdp, loss: 0.05%}
workloads:
  gradients: {kind: all_reduce, size: 32MB, iterations: 2, dci: {transport: roce}}
