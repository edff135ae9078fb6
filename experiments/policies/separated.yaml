# Training traffic gets its own marked queue and most of the link. Congestion notices go first.
version: 1
classes:
  cnp: {dscp: 48, strict: true, buffer: 2%}
  collective:
    dscp: 26
    weight: 80
    buffer: 60%
    ecn: {min: 400kB, max: 4MB, probability: 20%}
    dci: # feedback over a long link is slow, so let its queue grow further before marking
      ecn: {min: 0.5bdp, max: 1bdp, probability: 20%}
  storage: {dscp: 10, weight: 15, buffer: 30%}
  default: {dscp: 0, weight: 5, buffer: 8%}
