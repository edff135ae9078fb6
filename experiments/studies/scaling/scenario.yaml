# Four senders write a step's data at once into one circuit, three times, with pauses between.
version: 2
sites:
  east: &site {fabric: single, servers: 4, nic: 200Gbps}
  west: *site
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 40km, buffer: 8bdp}
policy:
  classes:
    default:
      dscp: 0
      dci: {ecn: {min: 0.2bdp, max: 0.8bdp, probability: 20%}}
workloads:
  w: {kind: checkpoint, from: east/*, to: west/*, size: 64MB, period: 50ms, count: 3}
