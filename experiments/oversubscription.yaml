# An all-to-all, as in expert parallelism, sends most of its bytes through the spines.
#
# Try --set sites.east.oversubscription=2, and then 4: bus bandwidth falls with the uplinks.
version: 2
scale: {shrink: 4}
sites:
  east: {fabric: flat, servers: 4, gpus: 2, nic: 400Gbps, oversubscription: 1}
workloads:
  experts: {kind: all_to_all, size: 64MB, roce: {window: 500kB}}
