# Data parallelism: GPU i of every server sums with GPU i of the others.
#
# On a rail fabric each of those groups sits on one leaf, and never meets the spines. Now try
#   --set sites.east.fabric=flat
# and every byte crosses spine links that carry half of what the NICs can send.
version: 2
scale: {shrink: 4}
sites:
  east: {fabric: rail, servers: 4, gpus: 4, nic: 400Gbps, oversubscription: 2}
workloads:
  job:
    kind: graph
    roce: {window: 1MB}
    steps:
      gradients: {kind: all_reduce, size: 32MB, per: rail}
