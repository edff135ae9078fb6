"""Reading the logs of nccl-tests, and running its sweep of sizes, for `cli.main` and `api`."""
