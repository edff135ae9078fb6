# A job sprays its packets over two planes. One fails, and is later repaired.
#
# The job stalls until the failure is detected, then runs at half speed. Each iteration's time is in
# the iterations table. Try --set detection=100us.
version: 2
scale: {shrink: 16}
sites:
  east: {fabric: flat, servers: 4, nic: 400Gbps, planes: 2, spines: 2}
workloads:
  gradients: {kind: all_reduce, size: 64MB, iterations: 12, roce: {spray: true}}
events:
  - {at: 3.5ms, fail: east/plane1}
  - {at: 11ms, restore: east/plane1}
