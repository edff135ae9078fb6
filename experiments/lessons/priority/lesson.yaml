number: 8
title: Priority against a checkpoint storm
setting: >-
  Two GPUs, 80 km apart, repeat a 2 MB all-reduce over a 400 Gb/s link. Then four servers write a
  checkpoint over the same link, 200 MB each, and each keeps 30 MB in flight. In one shared queue
  that makes the all-reduce three times as slow. So we give the all-reduce strict priority: its
  packets always leave first.
question: What does strict priority do?
choices:
  a: It protects the all-reduce, and the checkpoint takes twice as long
  b: It protects the all-reduce, and the checkpoint takes a few percent longer
  c: Little, because the link is full either way
answer: b
conclusion: Strict priority hides the storm from a small all-reduce, and costs the checkpoint little.
explanation:
  - >-
    The writers have 120 MB in flight and the path holds only 40 MB. The other 80 MB stand in the
    queue, which takes 1.6 ms to get through. Only one direction is congested, so a shared queue
    adds that wait once to each all-reduce.
  - >-
    With priority, the all-reduce has a queue of its own, and waits only for the packet that is
    being sent. Priority changes the order of packets, and the link stays as busy as before. The
    checkpoint loses only the share that the all-reduce uses, about 5% of the link.
  - >-
    That is cheap because the favoured traffic is small. A strict class that can fill the link
    starves all the others, so real policies cap it, or use weights.
exercise:
  task: >-
    Make the all-reduce 64 MB. What share of the link does it use now, and how long will the
    checkpoint take? Then add cap: 25% to the class urgent. Who gains, and who pays?
  changes: {workloads.job.size: 64MB}
