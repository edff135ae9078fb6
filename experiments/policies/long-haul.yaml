# RoCE over a long DCI: lossless inside the sites, and a deep, late-marking queue between them.
# Give the DCI a buffer of 3bdp or more, and each sender a roce.window of about one bdp.
version: 1
classes:
  cnp: {dscp: 48, strict: true, buffer: 2%}
  collective:
    dscp: 26
    weight: 80
    buffer: 80%
    pfc: true
    ecn: {min: 150kB, max: 1500kB, probability: 20%}
    dci: {pfc: false, ecn: {min: 0.75bdp, max: 1.5bdp, probability: 20%, at: dequeue}}
  default: {dscp: 0, weight: 20}
