"""PyTorch at its best: tensors in memory, fused Adam, and no loader. Under torchrun it uses DDP."""

import os
import time

import torch
import torch.distributed as dist
from torch import nn

from bench.peers import workload


def main() -> None:
    job = workload.from_command_line()
    rank, size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    model = job.model
    if size > 1:
        # Muster's workers use this policy, which makes Gloo quicker, so the peer gets it too.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer, schedule = job.optimizers()
    if size > 1:
        dist.barrier()

    start = time.perf_counter()
    steps = 0
    for _ in range(job.epochs):
        order = torch.randperm(len(job.x))[rank::size]
        share = job.batch_size // size
        batches = list(
            zip(torch.split(job.x[order], share), torch.split(job.y[order], share), strict=True)
        )
        total = torch.zeros(())
        for x, y in batches:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            total += loss.detach()
        schedule.step()
        steps += len(batches)
        epoch_loss = total.item() / len(batches)
    if rank == 0:
        workload.report(time.perf_counter() - start, steps, epoch_loss)
    if size > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
