"""`fabriclab study`: the grids and figures of the studies in experiments/studies.

`cli.evidence` and `api` run them through `evidence.studies.study`.
"""
