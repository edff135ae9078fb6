# One all-reduce over two sites of H100s, on a link as fast as all the NICs that it uses.
version: 2
scale: {shrink: 128}
sites:
  east: &site {server: dgx_h100, servers: 1, fabric: single, buffer: 512MB}
  west: *site
dci:
  link: {between: [east, west], rate: 3200Gbps, distance: 100km, buffer: 4GB}
workloads:
  job: {kind: all_reduce, size: 4GiB}
