"""`fabriclab validate`: laws and hardware results, rerun on real packets.

`cli.evidence` and `api` run them through `evidence.claims.suite`.
"""
