# Data-parallel GPT-3 in two sites, each lumped into one rank, with one all-reduce for each layer.
# The paper's simulator has no collective library, so neither has this.
version: 2
scale: {shrink: 256}
sites:
  east: &site {fabric: single, servers: 1, nic: 800Gbps, gpus_per_rank: 128}
  west: *site
dci:
  link: {between: [east, west], rate: 800Gbps, distance: 100km, buffer: 4GB}
workloads:
  job: {kind: training, model: gpt3_13b, gpu: h100, cc: none, library: ideal}
