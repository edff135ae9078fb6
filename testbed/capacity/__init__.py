"""Works out the capacity document: arithmetic on a scenario, in production units, with no packets.

`cli.capacity` and `api` call `planning`. A round is a workload's unit of traffic, such as one
iteration, and a bundle is a set of parallel links, such as one leaf's uplinks.
"""
