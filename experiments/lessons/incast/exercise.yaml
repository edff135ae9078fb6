# Twelve servers burst at a thirteenth. The run lists a queue only if it dropped packets.
version: 2
sites:
  east: {fabric: single, servers: 13, nic: 400Gbps, buffer: 4MB}
workloads:
  burst: {kind: flow, from: east/0-11, to: east/12, size: 500kB, cc: none}
