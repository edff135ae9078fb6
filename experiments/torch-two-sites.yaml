# An unchanged torch.distributed program, which sums 4 MB over four ranks in two sites.
#
# It needs PyTorch for the python3 on your PATH. Each rank's output is in the run's commands/job.
version: 2
sites:
  east: &site {fabric: single, servers: 2, nic: 25Gbps}
  west: *site
dci:
  link: {between: [east, west], rate: 25Gbps, distance: 100km}
workloads:
  job: {kind: command, ranks: all, run: [python3, torch_all_reduce.py]}
