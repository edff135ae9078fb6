"""An ordinary torch.distributed program, which the experiment torch-two-sites runs on each rank."""

import time

import torch
import torch.distributed as dist

if __name__ == "__main__":
    dist.init_process_group("gloo")
    gradients = torch.full((1_000_000,), dist.get_rank() + 1.0)
    dist.barrier()
    started = time.monotonic()
    dist.all_reduce(gradients)
    took_ms = (time.monotonic() - started) * 1e3
    print(f"The sums are {gradients.min():g} to {gradients.max():g}, after {took_ms:.1f} ms.")
    dist.destroy_process_group()
