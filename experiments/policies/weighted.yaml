# Each kind of traffic gets a share of a busy link and a buffer of its own. Nothing is marked.
version: 1
classes:
  collective: {dscp: 26, weight: 70}
  storage: {dscp: 10, weight: 20}
  default: {dscp: 0, weight: 10}
