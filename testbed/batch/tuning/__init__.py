"""`fabriclab tune`: a search for the best settings, whose winner must prove itself on fresh seeds.

`tuner.Tuner` is the way in.
"""
