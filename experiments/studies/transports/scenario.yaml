# Two GPUs in each of two sites exchange gradients over one circuit, while local flows send to the
# same NICs. The study changes the transport, the policy, the distance, the buffer and the loss.
version: 2
scale: {shrink: 4, auto: false}
sites:
  east: &site {fabric: flat, servers: 4, leaves: 2, nic: 100Gbps, buffer: 4MB}
  west: *site
dci:
  wan: {between: [east, west], rate: 100Gbps, distance: 100km, buffer: 3bdp}
workloads:
  job:
    kind: graph
    ranks: [east/0-1, west/0-1]
    library: ideal
    iterations: 3
    steps:
      compute: {compute: 20ms}
      gradients: {kind: all_reduce, size: 256MB, groups: [[0, 2], [1, 3]]}
  local: {kind: flow, from: west/2-3, to: west/0-1, until: job}
