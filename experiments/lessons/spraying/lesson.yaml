number: 10
title: Hashing against spraying
setting: >-
  32 servers each send 2 MB at 100 Gb/s, and 32 circuits of 100 Gb/s lead to their receivers. So
  there is exactly enough capacity. First the switch hashes each flow onto one circuit, as ECMP
  does. Then the senders spray their packets over all the circuits.
question: How many of the 32 circuits carry data when the flows are hashed?
choices: {a: All 32, b: About 30, c: About 20, d: About 8}
answer: c
conclusion: >-
  Hashing as many flows as there are paths leaves a third of the paths idle, and the last flow takes
  several times as long as it does when packets are sprayed.
explanation:
  - >-
    A hash picks each flow's circuit without regard to the others. All 32 flows miss a given circuit
    with a chance of (31/32)^32, which is 36%. The flows that these would have carried share other circuits.
  - >-
    A collective ends with its slowest flow, so the fullest circuit decides. It usually has three or four
    flows. Web traffic has so many small flows that the hash evens out. Training has a few large ones.
  - >-
    Spraying gives each packet its own path, so every circuit gets the same load. The price is that
    packets arrive out of order. Go-back-N takes that for loss, so the NIC needs selective repeat or
    Ultra Ethernet.
exercise:
  task: >-
    Eight flows are hashed onto eight circuits. Split each into 16 queue pairs, as NCCL can. How close
    does that come to roce.spray: true? Then leave the senders alone, and set routing: adaptive in east.
  changes: {workloads.flows.roce.queue_pairs: 16}
