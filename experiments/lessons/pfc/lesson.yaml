number: 7
title: Deep buffers and PFC
setting: >-
  With priority flow control (PFC) a switch does not drop when it fills: it asks its neighbour to
  pause. A 400 Gb/s link feeds a receiver that takes only 100 Gb/s. The far switch asks for a pause
  when 2 MB are waiting, and has 16 MB of buffer. We make the link 10, 25, 50 and 80 km long, and
  at 80 km also try a deep buffer of 64 MB.
question: With 16 MB of buffer, at which distances are packets lost?
choices: {a: 'None: PFC is lossless', b: At 50 and 80 km, c: At all four}
answer: b
conclusion: >-
  PFC is lossless only if the buffer can hold what arrives while the pause travels, so a long link
  needs a deep buffer.
explanation:
  - >-
    The pause must travel to the sender, and all that is on the fibre by then still arrives. So
    data keeps coming for one round trip. The space kept for it is called headroom.
  - >-
    It needs (arrival rate - drain rate) × round trip: here 375 kB for each km. Above the 2 MB
    threshold the shallow buffer has 14 MB left, which is enough for 37 km. Beyond that the excess
    is dropped, and the run warns of it. The deep buffer holds the 30 MB that 80 km needs.
  - >-
    The receiver could stop altogether, so real headroom is sized for no drain at all: one whole
    bandwidth-delay product, for each lossless class.
exercise:
  task: >-
    Work out the smallest buffer that loses nothing at 80 km, and test it, starting from 30 MB.
    Look for a warning that packets were lost. Then slow the receiver's nic to 25Gbps. Is your buffer
    still enough?
  changes: {dci.link.buffer: 30MB}
