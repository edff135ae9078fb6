"""Speed and scale, beside ns-3, stock Mininet and htsim. Run `scripts/benchmark`."""
