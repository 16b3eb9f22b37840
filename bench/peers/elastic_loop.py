"""DDP that torchrun restarts: a checkpoint every epoch, and Muster's patience with a silent peer.

Rank 0 notes each step in $ELASTIC_FOLDER/steps.jsonl.
"""

import json
import os
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from bench.peers import workload


def main() -> None:
    job = workload.from_command_line()
    folder = Path(os.environ["ELASTIC_FOLDER"])
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    dist.init_process_group("gloo", timeout=timedelta(seconds=5))
    rank, size = dist.get_rank(), dist.get_world_size()
    optimizer, _ = job.optimizers()
    first_epoch = step = 0
    if (folder / "checkpoint.pt").exists():
        weights, moments, first_epoch, step = torch.load(folder / "checkpoint.pt")
        job.model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    model = nn.parallel.DistributedDataParallel(job.model, gradient_as_bucket_view=True)

    with (folder / "steps.jsonl").open("a", buffering=1) as log:
        for epoch in range(first_epoch, job.epochs):
            order = torch.randperm(len(job.x), generator=torch.Generator().manual_seed(epoch))
            for batch in torch.split(order, job.batch_size):
                optimizer.zero_grad()
                share = batch[rank::size]
                loss = nn.functional.cross_entropy(model(job.x[share]), job.y[share])
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                step += 1
                if rank == 0:
                    note = {"process": os.getpid(), "step": step, "time": time.monotonic()}
                    log.write(json.dumps(note) + "\n")
            if rank == 0:
                state = (job.model.state_dict(), optimizer.state_dict(), epoch + 1, step)
                torch.save(state, folder / "draft.pt")
                (folder / "draft.pt").rename(folder / "checkpoint.pt")


if __name__ == "__main__":
    main()
