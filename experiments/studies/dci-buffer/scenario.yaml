# Four RoCE senders into one 100G circuit, set up as in HPE's long-distance tests at 200 km.
#
# Each keeps 1.04 BDP outstanding over 16 queue pairs. HPE measured a round trip of 2.138 ms, which
# is that of 213.8 km of fibre. It does not say how its clients started: ours join 50 round trips
# apart. For another distance, scale the times, the window and the shrink with it.
version: 2
scale: {shrink: 17}
warmup: 1.39s
sites:
  east: &site {fabric: single, servers: 4, nic: 100Gbps}
  west: *site
dci:
  link: {between: [east, west], rate: 100Gbps, distance: 213.8km, buffer: 2.5bdp}
policy:
  classes:
    default:
      dscp: 0
      dci: {ecn: {min: 0.75bdp, max: 1.5bdp, at: dequeue}}
workloads:
  client0:
    kind: flow
    from: east/0
    to: west/0
    duration: 1.924s
    roce: &roce {window: 27.8MB, queue_pairs: 16, retransmission: fixed}
    dcqcn: &dcqcn {max_cut: 5%, clamp_target: true, increase_timer: 5ms}
  client1: {kind: flow, from: east/1, to: west/1, start: 107ms, until: client0, roce: *roce, dcqcn: *dcqcn}
  client2: {kind: flow, from: east/2, to: west/2, start: 214ms, until: client0, roce: *roce, dcqcn: *dcqcn}
  client3: {kind: flow, from: east/3, to: west/3, start: 321ms, until: client0, roce: *roce, dcqcn: *dcqcn}
