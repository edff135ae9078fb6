number: 5
title: DCQCN over distance
setting: >-
  DCQCN is the usual congestion control of RoCE, which carries RDMA over Ethernet. The switch marks
  packets above a queue of K = 400 kB, the receiver answers marks with congestion notices (CNPs),
  and the sender cuts its rate for each. Two 100 Gb/s senders start at full speed into one
  100 Gb/s link. We make it 5, 20, 50 and 100 km long.
question: How deep does the queue get at 100 km?
choices: {a: 'About 400 kB, the threshold', b: About 1 MB, c: About 13 MB}
answer: c
conclusion: >-
  DCQCN reacts a round trip late, so its queue grows with distance. Then it cuts far too much.
explanation:
  - >-
    Twice as much arrives as the link can send, so the queue grows at the link's rate. It reaches K.
    The first marked packet waits behind that queue, which adds another K. Then it must reach the
    receiver, and the CNP must come back. So the peak is 2K + rate × round trip, and every km adds
    125 kB.
  - >-
    The first CNP halves each sender's rate, which is exactly right. But the queue and the fibre
    are full of packets that were marked already. Their CNPs keep coming, and each cuts again, down
    to the lowest rate allowed: 1 Mb/s. The senders stay there until the CNPs stop.
  - >-
    These are a NIC's default settings, made for round trips of microseconds. A long link needs a
    buffer of the order of rate × round trip, and a limit on the cuts.
exercise:
  task: >-
    Predict the queue's Peak with hollow-core fibre, in which light is 1.5 times as fast. Then limit
    the cuts: add dcqcn: {min_rate: 45Gbps} to the workload. What happens to the link's Load? Why
    would that setting be a bad one with three senders?
  changes: {dci.link.fiber: hcf}
