number: 6
title: Go-back-N on a lossy long link
setting: >-
  A RoCE receiver accepts packets only in order. After a loss it discards the rest, and the sender
  goes back and sends them all again. One flow crosses a 10 Gb/s link that loses 2% of its packets,
  over 25, 50 and 100 km. For comparison, selective repeat resends only the lost packets.
question: At 100 km, how much of the link's rate does go-back-N deliver?
choices: {a: About 98%, b: About 80%, c: About 50%, d: About 15%}
answer: d
conclusion: >-
  Each loss costs go-back-N a whole round trip, so the same loss hurts more the longer the link is.
  Selective repeat stays near full speed.
explanation:
  - >-
    The sender hears of a loss one round trip later. The N packets that it sent in that time are
    wasted. With a loss rate p, about 1/p good packets come between losses, so the useful share is
    about 1 / (1 + pN). At 100 km N is 300 and 1/p is 50. Now and then the complaint or the resent
    packet is lost too, and the sender waits for a timeout. The theory here adds 3% to N for that.
  - >-
    Only the product pN matters. A 400 Gb/s link of 100 km has 12,000 packets in flight, so losing
    one packet in 12,000 already halves its speed. This is why RoCE networks try so hard never to
    drop.
  - >-
    Selective repeat keeps the packets that came after the gap. A loss costs one packet, and the
    share is 1 - p at any distance.
exercise:
  task: >-
    This link has 600 packets in flight. Predict the Goodput at 0.05% loss. Then find the loss at
    which go-back-N still gets 90% of the link. Losses are random, so try a few values of --seed.
  changes: {dci.link.loss: 0.05%}
