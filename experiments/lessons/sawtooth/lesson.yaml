number: 1
title: The bandwidth-delay product and Reno's sawtooth
setting: >-
  One TCP Reno flow crosses a 100 Mb/s link, 3000 km long. A round trip takes 30 ms, so the flow
  must keep 375 kB in flight to fill the link. That is the bandwidth-delay product (BDP). We give
  the link's queue a buffer of 0.1, 0.5 and 1 BDP.
question: With a buffer of only 0.1 BDP, how much of the link does the flow use?
choices: {a: About 10%, b: About 50%, c: About 80%, d: All of it}
answer: c
conclusion: >-
  One Reno flow needs a buffer of one BDP to fill a link, but a tenth of that already gives about 80%.
explanation:
  - >-
    The window is how much the sender may have in flight. Reno adds one packet to it every round
    trip. The fibre holds one BDP and the rest waits in the buffer, so at BDP + buffer a packet is
    dropped. Reno then halves its window, and climbs again: a sawtooth.
  - >-
    The link is busy as long as the window is at least one BDP. With a buffer of one BDP the window
    swings between 1 and 2 BDP, and the link never idles. With no buffer it swings between half a
    BDP and one, which averages 75%. For a buffer of b BDP, up to 1, the share in use is
    3(1 + b)^2 / (4(1 + b + b^2)).
  - >-
    The formula treats data as a fluid. It ignores whole packets and the time to recover from a
    loss, so expect a real flow to get a little less.
exercise:
  task: >-
    Halve the distance, and keep the buffer's size in bytes. How many BDPs is the buffer now? Work
    out the share in use, and compare it with the queue's Load. Then find the smallest buffer that
    gives 95%.
  changes: {dci.link.distance: 1500km}
