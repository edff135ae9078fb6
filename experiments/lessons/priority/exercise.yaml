# An all-reduce with strict priority, and four servers that write a checkpoint.
version: 2
scale: {shrink: 32}
sites:
  east: {fabric: single, servers: 5, nic: 400Gbps}
  west: {fabric: single, servers: 2, nic: 400Gbps}
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 80km, buffer: 8bdp}
policy:
  classes:
    urgent: {dscp: 26, strict: true}
    default: {dscp: 0}
workloads:
  job:
    kind: all_reduce
    ranks: [east/0, west/0]
    class: urgent
    size: 2MB
    iterations: 22
    cc: none
    library: ideal # the law is about queues alone
  checkpoint: {kind: flow, from: east/1-4, to: west/1, size: 200MB, cc: none, roce: {window: 30MB}}
