# Eight GPUs sum 16 MB onto rank 0, by the algorithm in reduce.py.
version: 2
plugins: [reduce.py]
sites:
  east: {fabric: single, servers: 8, nic: 400Gbps}
workloads:
  sum: {kind: reduce, size: 16MB, roce: {window: 1MB}}
scale: {shrink: 4}
