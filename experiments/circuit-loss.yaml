# A training job spans two circuits that take different routes. A digger finds one of them.
#
# Step time rises while the job has half its bandwidth. The window keeps what is in flight within
# what one circuit and its buffer can hold. Try --set events.0.fail=dci/metro to cut both.
version: 2
scale: {shrink: 32}
sites:
  east: &site {fabric: single, servers: 1, nic: 800Gbps}
  west: *site
dci:
  metro: {between: [east, west], rate: 400Gbps, distance: [20km, 26km], buffer: 32MB}
workloads:
  job:
    kind: training
    layers: 4
    compute_per_layer: 1ms
    gradients_per_layer: 80MB
    iterations: 6
    roce: {spray: true, window: 32MB}
events:
  - {at: 13ms, fail: dci/metro/0}
