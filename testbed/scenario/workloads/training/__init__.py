"""What `kinds.training` is made of: models, GPUs, the grid of ranks, and one iteration's steps."""
