# Llama 70B on 2,048 H100s in two sites, as in the experiment llama-two-sites.
version: 2
sites:
  east: &site {server: dgx_h100, servers: 128, spines: 16, border: {count: 4}}
  west: *site
dci:
  wan: {between: [east, west], circuits: 16, rate: 800Gbps, distance: 120km, buffer: 3bdp}
policy: ../../policies/long-haul.yaml
workloads:
  job:
    kind: training
    class: collective
    model: llama3_70b
    efficiency: 60%
    parallel: {tp: 8, pp: 4, vp: 5}
    sharding: optimizer
    across: pp
    batch: 1024
    sequence: 8192
