"""Users' models on Muster's workers, beside the same models in PyTorch's own loop."""

import sys
from collections.abc import Iterator
from functools import partial

from bench.race import Race, Ratio
from bench.runs import ROOT, Job, Run, peer, script

EPOCHS = {"mlp": 60, "cnn": 10, "transformer": 5, "lstm": 10, "wide_mlp": 2}


def through_client(job: Job, file_format: str, workers: int) -> Run:
    settings = [f"PYTHONPATH={ROOT}/client/python", f"FORMAT={file_format}", f"WORKERS={workers}"]
    return script("muster_script", *job.sizes(), python=["env", *settings, sys.executable])


def user_models(rounds: int) -> Iterator[Ratio]:
    for name, epochs in EPOCHS.items():
        job = Job(name, epochs, batch_size=64)
        race = Race(
            f"A user's {name} on the digits, batch 64, {epochs} epochs, one thread a process",
            rounds,
            pt2=partial(through_client, job, "pt2", 1),
            torchscript=partial(through_client, job, "script", 1),
            tight_loop=partial(peer, "tight_loop", job),
            pt2_on_two=partial(through_client, job, "pt2", 2),
            torchrun_ddp=partial(peer, "tight_loop", job, processes=2),
        )
        lead = 1 if name == "wide_mlp" else 1.3
        yield Ratio(".pt2, over the tight PyTorch loop", race.speedup("pt2", "tight_loop"), lead)
        yield Ratio("TorchScript, over the same", race.speedup("torchscript", "tight_loop"), lead)
        over_ddp = race.speedup("pt2_on_two", "torchrun_ddp")
        yield Ratio(".pt2 on two, over DDP on two", over_ddp, 1.1 if name == "wide_mlp" else 1)
