"""nccl-tests: reading its logs, and running its sweep of sizes on a scenario."""
