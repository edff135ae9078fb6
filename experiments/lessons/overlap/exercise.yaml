# One training step on two sites. A layer takes 0.55 ms forward and 1.1 ms backward.
version: 2
scale: {shrink: 4}
sites:
  east: {fabric: single, servers: 1, nic: 400Gbps}
  west: {fabric: single, servers: 1, nic: 400Gbps}
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 400km, fiber: smf}
workloads:
  job:
    kind: training
    layers: 16
    compute_per_layer: 1650us
    gradients_per_layer: 2MB
    bucket: 2MB
    cc: none
    library: ideal # the law is about the fibre alone
