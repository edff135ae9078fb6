# The same two-rank training job over eight links: four of standard fibre (smf), and four of
# hollow-core fibre (hcf) that are each half as long again.
version: 2
scale: {shrink: 8}
sites:
  east: {fabric: single, servers: 8, nic: 400Gbps}
  smf20: &far {fabric: single, servers: 1, nic: 400Gbps}
  smf100: *far
  smf200: *far
  smf400: *far
  hcf30: *far
  hcf150: *far
  hcf300: *far
  hcf600: *far
dci:
  smf20: {between: [east, smf20], rate: 400Gbps, distance: 20km, fiber: smf}
  smf100: {between: [east, smf100], rate: 400Gbps, distance: 100km, fiber: smf}
  smf200: {between: [east, smf200], rate: 400Gbps, distance: 200km, fiber: smf}
  smf400: {between: [east, smf400], rate: 400Gbps, distance: 400km, fiber: smf}
  hcf30: {between: [east, hcf30], rate: 400Gbps, distance: 30km, fiber: hcf}
  hcf150: {between: [east, hcf150], rate: 400Gbps, distance: 150km, fiber: hcf}
  hcf300: {between: [east, hcf300], rate: 400Gbps, distance: 300km, fiber: hcf}
  hcf600: {between: [east, hcf600], rate: 400Gbps, distance: 600km, fiber: hcf}
workloads:
  smf20: &job
    kind: training
    ranks: [east/0, smf20/0]
    layers: 16
    compute_per_layer: 1650us
    gradients_per_layer: 2MB
    cc: none
    library: ideal # the law is about the fibre alone
  smf100: {<<: *job, ranks: [east/1, smf100/0]}
  smf200: {<<: *job, ranks: [east/2, smf200/0]}
  smf400: {<<: *job, ranks: [east/3, smf400/0]}
  hcf30: {<<: *job, ranks: [east/4, hcf30/0]}
  hcf150: {<<: *job, ranks: [east/5, hcf150/0]}
  hcf300: {<<: *job, ranks: [east/6, hcf300/0]}
  hcf600: {<<: *job, ranks: [east/7, hcf600/0]}
