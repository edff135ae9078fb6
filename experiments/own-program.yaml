# How long does a program of your own take beside a checkpoint? Here it is iperf3.
# This scenario is code: running it runs the programs below.
#
#   fabriclab run experiments/own-program.yaml --policy experiments/policies/weighted.yaml
#
# Programs see the emulation's units: with this scale, 4 Gb/s links and production's own delays.
version: 2
scale: {shrink: 100, dilation: 1}
sites:
  east: {fabric: single, servers: 2, nic: 400Gbps}
  west: {fabric: single, servers: 2, nic: 400Gbps}
dci:
  metro: {between: [east, west], rate: 400Gbps, distance: 80km, buffer: 1bdp}
workloads:
  server: {kind: command, host: west/0, run: [iperf3, -s], until: client, class: collective}
  client:
    kind: command
    host: east/0
    run: iperf3 -c {west/0} -n 20M
    class: collective
  checkpoint: {kind: flow, from: east/1, to: west/1, until: client, class: storage, transport: tcp}
