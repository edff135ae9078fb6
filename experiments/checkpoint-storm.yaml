# A training job synchronises gradients between two sites, 80 km apart, just as every GPU in
# one of them copies a checkpoint across the same circuit.
#
# Run it under policies/fifo.yaml and then policies/separated.yaml. In one shared queue TCP fills
# the buffer, so RoCE waits behind it, loses packets and goes back N. In a queue of its own it
# does neither.
version: 2
seed: 1
sites:
  east: {fabric: rail, servers: 2, gpus: 2, nic: 400Gbps}
  west: {fabric: flat, servers: 2, gpus: 2, nic: 400Gbps}
dci:
  metro: {between: [east, west], rate: 400Gbps, distance: 80km, buffer: 2bdp}
policy: policies/separated.yaml
workloads:
  gradients:
    kind: all_reduce
    class: collective
    size: 64MB
    iterations: 3
    start: 20ms # once the checkpoint has filled the link
  checkpoint:
    kind: flow
    class: storage
    from: east/*
    to: west/0
    until: gradients
    transport: tcp
