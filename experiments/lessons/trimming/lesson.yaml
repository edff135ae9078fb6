number: 11
title: Trimming
setting: >-
  4, 8 or 16 servers each send 60 kB to one receiver at the same moment, over Ultra Ethernet at
  100 Gb/s. Its port has only 150 kB of buffer. One class drops what does not fit. The other trims
  it: the payload is cut off, and the header goes on ahead of the queue. A sender's timeout is 500
  microseconds.
question: With 16 senders, most packets are trimmed at first. How long does the burst take, against an endless buffer?
choices: {a: About the same, b: Twice as long, c: Six times as long, d: It never ends}
answer: a
conclusion: >-
  With trimming, a burst that overflows a small buffer ends about as soon as the link allows.
  With dropping, it waits for a timeout.
explanation:
  - >-
    A sprayed packet may be overtaken, so a gap does not show that it was lost. And after the last
    packet of a message there is nothing to leave a gap. So a sender learns of a drop only from its
    timer, which must outlast the longest queues. Meanwhile the link stands idle.
  - >-
    A trimmed packet's header is 98 bytes, so forty of them cost as much as one packet. The receiver
    answers each with a NACK, and the sender knows within a round trip exactly what to send again.
    The port never runs dry.
  - >-
    Trimming prevents no loss. It makes loss cheap to notice, so that switches can have small buffers
    and short queues without PFC. It does nothing for a packet that a faulty link has corrupted.
exercise:
  task: >-
    This port drops. Make it trim, and compare the two times. Then turn trimming off again, and find
    the buffer that dropping needs for the same time. How short can uet.timeout be made instead, before
    packets are sent again for nothing?
  changes: {policy.classes.default.trim: "true"}
