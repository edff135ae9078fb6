"""Many runs that answer one question: comparisons and sweeps. `cli.main` and `api` start them."""
