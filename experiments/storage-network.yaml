# A training job saves checkpoints while it runs.
#
# With storage on the GPU fabric, checkpoints share the NICs with the gradients. Try
#   --set sites.east.nodes.storage.network=frontend
# to move them to a network of their own.
version: 2
scale: {shrink: 8}
sites:
  east:
    fabric: rail
    servers: 2
    gpus: 2
    nic: 400Gbps
    nodes:
      storage: {count: 2, nic: 800Gbps}
    networks:
      frontend: {nic: 800Gbps}
workloads:
  job:
    {kind: training, layers: 4, compute_per_layer: 500us, gradients_per_layer: 12MB, iterations: 3}
  saving: {kind: checkpoint, from: east/*, to: east/storage, size: 50MB, period: 2ms, until: job}
