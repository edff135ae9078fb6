# On each of two links a small all-reduce repeats, and then four servers write a checkpoint.
# On one link they share a queue. On the other the all-reduce has strict priority.
# The law is about queues alone, so the library is ideal.
version: 2
scale: {shrink: 16}
sites:
  east: {fabric: single, servers: 10, nic: 400Gbps}
  shared: &far {fabric: single, servers: 2, nic: 400Gbps}
  priority: *far
dci:
  shared: &link {between: [east, shared], rate: 400Gbps, distance: 80km, buffer: 4bdp}
  priority: {<<: *link, between: [east, priority]}
policy:
  classes:
    urgent: {dscp: 26, strict: true, buffer: 20%}
    default: {dscp: 0}
workloads:
  shared: &job
    {kind: all_reduce, ranks: [east/0, shared/0], size: 2MB, iterations: 20, cc: none, library: ideal}
  priority: # it starts a little later, so that the picture shows both
    {<<: *job, ranks: [east/5, priority/0], class: urgent, iterations: 32, start: 200us}
  shared-checkpoint: &storm
    kind: flow
    from: east/1-4
    to: shared/1
    start: 5ms
    size: 200MB
    cc: none
    roce: {window: 30MB}
  priority-checkpoint: {<<: *storm, from: east/6-9, to: priority/1}
