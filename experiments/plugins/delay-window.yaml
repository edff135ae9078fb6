# Four senders share one port under a congestion control of our own, which aims for 20 us of queue.
# It holds that queue and fills the port, but does not share it fairly.
version: 2
plugins: delay_window.py
warmup: 2ms
sites:
  east: {fabric: single, servers: 5, nic: 100Gbps}
workloads:
  incast:
    kind: flow
    from: east/1-4
    to: east/0
    duration: 6ms
    cc: delay_window
    cc_settings: {target: 20us, first_window: 8kB}
