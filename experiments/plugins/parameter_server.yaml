# Three workers push gradients to one server, by the workload kind in parameter_server.py.
version: 2
plugins: [parameter_server.py]
sites:
  east: {fabric: single, servers: 4, nic: 400Gbps}
workloads:
  model: {kind: parameter_server, size: 4MB, compute: 500us, iterations: 2}
