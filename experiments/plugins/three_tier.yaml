# An all-to-all over two pods whose uplinks are oversubscribed, on the fabric in three_tier.py.
version: 2
plugins: [three_tier.py]
sites:
  east: {fabric: three_tier, servers: 4, gpus: 2, nic: 400Gbps, pods: 2, pod_oversubscription: 4}
workloads:
  experts: {kind: all_to_all, size: 16MB, roce: {window: 500kB}}
scale: {shrink: 4}
