# Eight GPUs burst at the same moment into one 800G circuit, 100 km long.
#
# The border's shallow per-port buffer overflows, and each loss costs a round trip. Try
#   --set sites.east.buffer=null --set sites.east.shared_buffer=144MB
# to pool the same memory of its nine ports: the one busy port may now take half of it.
version: 2
scale: {shrink: 4}
sites:
  east: {fabric: single, servers: 8, nic: 400Gbps, buffer: 16MB}
  west: {fabric: single, servers: 8, nic: 400Gbps}
dci:
  link: {between: [east, west], rate: 800Gbps, distance: 100km}
workloads:
  burst: {kind: flow, from: east/*, to: west/*, size: 10MB, cc: none}
