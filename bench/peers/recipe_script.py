"""Trains one of the recipes, in PyTorch's loop or through Muster. Neither side validates."""

import argparse
import time

import torch

import muster
from bench.peers import workload
from bench.peers.recipes import RECIPES
from bench.runs import BUILD


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=list(RECIPES))
    parser.add_argument("sizes", type=int, nargs="+", help="the epochs, and for some their steps")
    parser.add_argument("--muster", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    recipe = RECIPES[given.name](*given.sizes)
    if not given.muster:
        for group in recipe.keys["optimizer"].param_groups:
            group["fused"] = True
        start = time.perf_counter()
        losses, _ = recipe.loop()
        workload.report(time.perf_counter() - start, len(losses), losses[-1])
        return
    unscored = dict.fromkeys(["validation", "metrics", "keep_best"])
    with muster.local(1, threads=1, program=BUILD / "bin/muster"):
        job = muster.submit(**recipe.arguments() | unscored)
        *_, last = job.epochs()
        seconds = job.wait()["seconds"]
    # The first segment is read before the first step.
    workload.report(seconds["ingest"] + seconds["fit"], last.step, last.last_train_loss)


if __name__ == "__main__":
    main()
