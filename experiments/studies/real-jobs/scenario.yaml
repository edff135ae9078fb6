# One site of DGX servers, in which the study runs each published job. Its fabric is non-blocking,
# and its buffers are so deep that it loses nothing, as InfiniBand would.
version: 2
sites:
  dc: {server: dgx_h100, servers: 192, buffer: 1GB}
workloads:
  job: {kind: training, model: nemotron4_340b, cc: none}
