"""`fabriclab study`: the grids and figures of the studies in experiments/studies."""
