# Two sites of H100s on a link that is too slow for their job. Its buffer is so deep that
# shrinking's bursts do not overflow it, or the full runs would be no reference.
version: 2
sites:
  east: &site {server: dgx_h100, servers: 4, fabric: rail, buffer: 128MB}
  west: *site
dci:
  wan: {between: [east, west], rate: 400Gbps, distance: 40km, buffer: 16GB}
workloads:
  job:
    kind: training
    model: llama3_8b
    layers: 4
    efficiency: 50%
    sequence: 4096
