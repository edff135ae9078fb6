# A pause takes a round trip to have its effect, and headroom must hold all that arrives meanwhile.
#
# This switch has headroom for about 10 km, and loses nothing. Try --set dci.link.distance=80km,
# and then add --set policy.classes.default.dci.headroom=null to have it sized for the distance.
version: 2
scale: {shrink: 8}
sites:
  east: {fabric: single, servers: 4, nic: 100Gbps}
  west: {fabric: single, servers: 1, nic: 100Gbps}
dci:
  link: {between: [east, west], rate: 400Gbps, distance: 10km, buffer: 64MB}
policy:
  classes:
    default: {dscp: 0, pfc: true, dci: {pfc: {xoff: 16MB}, headroom: 5.5MB}}
workloads:
  incast: {kind: flow, from: east/*, to: west/0, size: 32MB, cc: none}
