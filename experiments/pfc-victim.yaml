# Two senders overload one receiver, and PFC pauses the DCI behind it.
#
# The victim goes to an idle receiver, yet gets half its rate because it shares that link. Try
#   --set 'policy.classes.default.ecn={min: 300kB, max: 300kB}'
# so that DCQCN slows the culprits before the queue reaches XOFF.
version: 2
scale: {shrink: 8}
sites:
  east: {fabric: single, servers: 3, nic: 100Gbps}
  west: {fabric: single, servers: 2, nic: 100Gbps}
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 1km}
policy:
  classes:
    default: {dscp: 0, pfc: {xoff: 2MB}}
workloads:
  culprits: {kind: flow, from: east/0-1, to: west/0, duration: 10ms, class: collective}
  victim: {kind: flow, from: east/2, to: west/1, duration: 10ms, class: collective}
