# Four RoCE senders into one 100G circuit, set up as in HPE's long-distance tests.
#
# Each keeps a BDP outstanding over 16 queue pairs. For another distance, scale the window, the
# shrink, the duration and the warm-up with it.
version: 1
scale: {shrink: 16}
warmup: 1.3s
sites:
  east: &site {fabric: single, servers: 4, nic: 100Gbps}
  west: *site
dci:
  link: {between: [east, west], rate: 100Gbps, distance: 200km, buffer: 2.5bdp}
policy:
  classes:
    default:
      dscp: 0
      dci: {ecn: {min: 0.75bdp, max: 1.5bdp, at: dequeue}}
workloads:
  w:
    kind: flow
    from: east/*
    to: west/*
    duration: 1.8s
    roce: {window: 25MB, queue_pairs: 16}
    dcqcn: {max_cut: 5%, clamp_target: true, increase_timer: 5ms}
