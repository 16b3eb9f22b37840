"""Eager PyTorch at its best: tensors in memory, fused Adam, and no loader.

Under torchrun it uses DDP, and with POWER_SGD_RANK set, DDP's PowerSGD hook.
"""

import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook

from bench.peers import workload


def with_power_sgd(job: workload.Workload, rank: int) -> nn.Module:
    # With several buckets, the hook's all-reduces may start in a different order on each process.
    model = nn.parallel.DistributedDataParallel(
        job.model, gradient_as_bucket_view=True, bucket_cap_mb=1000
    )
    state = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=rank, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    for _ in range(3):  # Its warm-up is not timed.
        nn.functional.cross_entropy(model(job.x[:64]), job.y[:64]).backward()  # type: ignore[no-untyped-call]
    return model


def main() -> None:
    job = workload.from_command_line()
    rank, size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    model = job.model
    if size > 1:
        # Muster's workers use this policy, which makes Gloo quicker, so the peer gets it too.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        dist.init_process_group("gloo")
        if low_rank := os.environ.get("POWER_SGD_RANK"):
            model = with_power_sgd(job, int(low_rank))
        else:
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
