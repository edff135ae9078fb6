# Five bursts on one switch, one after another. Each has more senders, and a receiver of its own.
version: 2
sites:
  east: {fabric: single, servers: 17, nic: 400Gbps, buffer: 4MB}
workloads:
  two: &burst {kind: flow, from: east/0-1, to: east/12, size: 500kB, cc: none}
  four: {<<: *burst, from: east/0-3, to: east/13, start: 1ms}
  eight: {<<: *burst, from: east/0-7, to: east/14, start: 2ms}
  ten: {<<: *burst, from: east/0-9, to: east/15, start: 3ms}
  twelve: {<<: *burst, from: east/0-11, to: east/16, start: 5ms}
