# 100,000 GPUs in two sites, 80 km apart. This is for `fabriclab plan`: it is too large to run.
#
# Try --window 2s, --set workloads.gradients.algorithm=ring or --set dci.metro.circuits=32.
version: 2
sites:
  east: &site
    fabric: rail
    servers: 6250
    gpus: 8
    nic: 400Gbps
    scale_up: 450GB/s
    spines: 512
    oversubscription: 2
    border: {count: 16}
    nodes: {storage: {count: 512}}
  west: *site
dci:
  metro: {between: [east, west], circuits: 64, rate: 800Gbps, distance: 80km, buffer: 3bdp}
policy: policies/separated.yaml
workloads:
  gradients: {kind: all_reduce, class: collective, size: 20GB, algorithm: hierarchical}
  experts: {kind: all_to_all, class: collective, size: 1GB, ranks: east}
  checkpoint:
    {kind: checkpoint, class: storage, from: east/*, to: west/storage, size: 40MB, period: 10min, count: 1}
