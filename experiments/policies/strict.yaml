# Training traffic always goes first. The cap keeps it from starving the rest altogether.
version: 1
classes:
  cnp: {dscp: 48, strict: true, buffer: 2%}
  collective: {dscp: 26, strict: true, cap: 95%, ecn: {min: 400kB, max: 4MB, probability: 20%}}
  default: {dscp: 0}
