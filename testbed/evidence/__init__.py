"""fabriclab's own evidence: the claims that `validate` reruns, and the studies of `study`."""
