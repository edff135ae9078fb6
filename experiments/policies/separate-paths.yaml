# Training traffic has the first circuit of every DCI to itself, and the rest takes the second.
# If its circuit fails, training shares the other. The rest waits for its own to come back.
# It needs circuits: 2. To separate planes instead, write planes for circuits.
version: 1
classes:
  cnp: {dscp: 48, strict: true, buffer: 2%}
  collective:
    dscp: 26
    weight: 80
    pin: {circuits: 0, fallback: any}
    ecn: {min: 400kB, max: 4MB, probability: 20%}
    dci: {ecn: {min: 0.5bdp, max: 1bdp, probability: 20%}}
  default: {dscp: 0, weight: 20, pin: {circuits: 1, fallback: none}}
