# GPT-3 13B on 2048 H100s in two sites. Each site is lumped into one rank, so only the traffic
# between them is emulated: 26 GB of gradients each way, every step.
#
# Try --set dci.link.distance=1000km, --set workloads.job.sync=blocking or
# --set workloads.job.gpu=a100.
version: 2
scale: {shrink: 256}
sites:
  east: &site {fabric: single, servers: 1, nic: 3200Gbps, gpus_per_rank: 1024}
  west: *site
dci:
  link: {between: [east, west], rate: 3200Gbps, distance: 100km, buffer: 1bdp}
workloads:
  job: {kind: training, model: gpt3_13b, gpu: h100, efficiency: 45%}
