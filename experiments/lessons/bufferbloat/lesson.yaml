number: 2
title: Bufferbloat
setting: >-
  One TCP Reno flow crosses a 20 Mb/s link with a round trip of about 10 ms. A buffer of one
  bandwidth-delay product (BDP) is enough to keep it busy. Memory is cheap, so we also try 4 and
  8 BDP.
question: What does a buffer of 8 BDP change, compared with 1 BDP?
choices:
  a: The flow gets much faster
  b: Nothing, because the extra buffer stays empty
  c: The same speed, and round trips of up to about 90 ms instead of 20
answer: c
conclusion: Beyond one BDP, more buffer gives a Reno flow no more speed. It only adds delay.
explanation:
  - >-
    Reno slows down only when it loses a packet, and it loses one only when the buffer is full. So
    it fills any buffer that it is given. A link cannot be more than busy, so the extra packets
    just wait.
  - >-
    A full buffer takes buffer / rate to empty. Each BDP of buffer therefore adds one more idle
    round trip to the longest delay. Halving the window does not even empty a large buffer: a
    standing queue is left, and everything else on the link waits in it too.
  - The cure is to tell the sender before the buffer is full. That is the next lesson.
exercise:
  task: >-
    A probe, like ping, shares the link with the download. Predict its longest round trip with a
    buffer of 2 BDP, and compare that with its loaded p99. Then go back to 8 BDP and set the
    download's cc to bbr, which does not wait for a loss. What does the probe see now?
  changes: {dci.link.buffer: 2bdp}
