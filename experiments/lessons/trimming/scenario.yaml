# Incasts of Ultra Ethernet, one after another, in a class that trims and in one that drops.
version: 2
sites:
  east: {fabric: single, servers: 22, nic: 100Gbps, buffer: 300kB}
policy:
  classes:
    trim: {dscp: 26, buffer: 50%, ecn: &ecn {min: 30kB, max: 120kB, at: dequeue}, trim: true}
    default: {dscp: 0, buffer: 50%, ecn: *ecn}
workloads:
  trim4: &burst
    {kind: flow, from: east/0-3, to: east/16, size: 60kB, class: trim, transport: uet, uet: {timeout: 500us}}
  trim8: {<<: *burst, from: east/0-7, to: east/17, start: 1ms}
  trim16: {<<: *burst, from: east/0-15, to: east/18, start: 2ms}
  drop4: {<<: *burst, class: default, to: east/19, start: 3ms}
  drop8: {<<: *burst, class: default, from: east/0-7, to: east/20, start: 10ms}
  drop16: {<<: *burst, class: default, from: east/0-15, to: east/21, start: 20ms}
