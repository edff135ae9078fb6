number: 4
title: Incast
setting: >-
  Several servers on one switch each send 500 kB to the same receiver, at the same moment, with
  no congestion control. Every port runs at 400 Gb/s and has 4 MB of buffer. We try 2, 4, 8, 10 and
  12 senders.
question: Which is the first of these to lose packets?
choices: {a: 2 senders, b: 4 senders, c: 8 senders, d: 10 senders}
answer: d
conclusion: >-
  When n senders burst at one port, n - 1 of the bursts must fit in its buffer, or packets are lost.
explanation:
  - >-
    While n bursts arrive side by side, the port has time to send only one. The other n - 1 wait.
    With headers a burst is 507 kB, so 8 senders need 3.5 MB, and 10 need 4.6 MB.
  - >-
    Faster ports do not help, because the senders get faster too. Nor does a low average load: this
    switch is idle most of the time. A burst lasts only 10 microseconds, which leaves congestion
    control little time to act.
  - >-
    Training traffic is prone to this, because all the GPUs of a job finish computing together. The
    cures are more buffer, smaller or staggered bursts, or pausing the senders (the lesson pfc).
exercise:
  task: >-
    Twelve senders overflow this port. Work out the largest burst that loses nothing, and test it,
    starting from 400 kB. Then go back to 500 kB, and replace the site's buffer with
    shared_buffer: 52MB, the same memory in one pool. Why are there no drops now?
  changes: {workloads.burst.size: 400kB}
