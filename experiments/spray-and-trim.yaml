# Ultra Ethernet on three tiers whose ports hold only 200 kB: sprayed, an all-to-all fits in them.
#
# With one path a connection, flows collide and packets are trimmed:
#   --set workloads.experts.uet.balance=none
# Add this, and they are dropped instead, which only a timeout finds:
#   --set policy.classes.default.trim=false
version: 2
sites:
  dc: {fabric: flat, servers: 16, leaves: 8, pods: 4, spines: 2, nic: 100Gbps, buffer: 200kB}
policy:
  classes:
    default: {dscp: 0, trim: true, ecn: {min: 40kB, max: 160kB, at: dequeue}}
workloads:
  experts: {kind: all_to_all, size: 4MB, transport: uet}
