number: 3
title: ECN and the DCTCP threshold
setting: >-
  With explicit congestion notification (ECN), a switch marks packets when its queue is above a
  threshold K, instead of waiting to drop them. DCTCP is a TCP that slows down in proportion to the
  share of its packets that are marked. Two flows share a 100 Mb/s link whose bandwidth-delay
  product (BDP) is 50 packets, with room for 100 in the queue. We try K = 2, 20 and 40 packets, and
  Reno without marks.
question: What happens with DCTCP at K = 20?
choices:
  a: The queue still fills to 100 packets
  b: The queue stays near 20 packets, and the link stays full
  c: The queue stays near 20 packets, but a fifth of the link is wasted
answer: b
conclusion: >-
  DCTCP holds the queue near K and still fills the link, unless K is very small. Reno fills the buffer.
explanation:
  - >-
    Once the queue passes K, the marks take a round trip to reach the senders. Meanwhile each flow
    adds one more packet to its window. So with n flows the queue peaks at K + n.
  - >-
    Reno answers any loss by halving its window. DCTCP sees that only some packets were marked, and
    cuts by only a little. The queue dips by a few packets and grows again.
  - >-
    If that dip is deeper than the queue, the link idles. A K above BDP/7, here 7 packets, is
    safe. K = 2 is not, and loses a little of the link. One Reno flow would need a whole BDP.
exercise:
  task: >-
    Make the link four times as long, and leave K at 10 packets. Is K still above BDP/7? The rule
    is a cautious one: how much Load is really lost? Then set both min and max of ecn to 2pkt, and
    to 30pkt.
  changes: {dci.link.distance: 2400km}
