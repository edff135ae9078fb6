# One all-to-all on an oversubscribed fabric, with 1 MB of buffer on each port.
#
# Lossy RoCE overflows it and goes back N. The two lossless ways send every packet once:
#   --set policy.classes.default.pfc=true        RoCE with PFC
#   --set sites.east.flow_control=credits        credits, as in InfiniBand
version: 2
scale: {shrink: 2}
sites:
  east: {fabric: flat, servers: 4, gpus: 2, nic: 400Gbps, oversubscription: 2, buffer: 1MB}
workloads:
  experts: {kind: all_to_all, size: 16MB, cc: none}
