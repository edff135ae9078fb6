# A job of 8 ranks, on two sites that each have room for all of it.
#
# Packed, it fills two servers, and NCCL's channels use all their NICs. Try
#   --set workloads.job.placement=scattered
# to spread it over every server of both sites, or random to see what a careless scheduler does.
version: 2
scale: {shrink: 8}
sites:
  east: &site {fabric: rail, servers: 2, gpus: 4, nic: 400Gbps, scale_up: 450GB/s}
  west: *site
dci:
  metro: {between: [east, west], rate: 400Gbps, distance: 80km, buffer: 1bdp}
workloads:
  job: {kind: all_reduce, size: 64MB, ranks: 8, placement: packed}
