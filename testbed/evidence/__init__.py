"""fabriclab's own evidence: the claims that `validate` reruns, and the studies of `study`.

`cli.evidence` and `api` call `evidence.claims.suite` and `evidence.studies.study`.
"""
