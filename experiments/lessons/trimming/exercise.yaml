# Sixteen servers burst at a seventeenth, whose port drops what it has no room for.
version: 2
sites:
  east: {fabric: single, servers: 17, nic: 100Gbps, buffer: 150kB}
policy:
  classes:
    default: {dscp: 0, ecn: {min: 30kB, max: 120kB, at: dequeue}}
workloads:
  burst: {kind: flow, from: east/0-15, to: east/16, size: 60kB, transport: uet, uet: {timeout: 500us}}
