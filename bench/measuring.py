"""What time accounts, device stats and logs cost, and what slow storage does."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from bench.cluster import Cluster
from bench.race import Race, Ratio
from bench.runs import BUILD, Job, Run, json_lines, run_of


def submit(cluster: Cluster, job: Job, logged: bool) -> Run:
    with tempfile.TemporaryDirectory() as out:
        logs = ["--out", out, "--set=log.every_n_steps=10"] if logged else []
        return run_of(*json_lines(*cluster.client, "submit", *job.arguments(), *logs))


def measuring(rounds: int) -> Iterator[Ratio]:
    job = Job("covertype", epochs=5, batch_size=256)
    unmeasured_worker = BUILD / "tools/muster-unmeasured-worker"
    with Cluster(1) as usual, Cluster(1, unmeasured_worker) as bare:
        race = Race(
            "Covertype, batch 256, 5 epochs, with all measuring and logs and with none",
            3 * rounds,  # The difference is smaller than the noise of a few.
            measured=partial(submit, usual, job, logged=True),
            unmeasured=partial(submit, bare, job, logged=False),
        )
    yield Ratio("fit, over that with none", race.speedup("unmeasured", "measured"), at_most=1.03)


def run_on_storage(job: Job, milliseconds: int) -> Run:
    with tempfile.TemporaryDirectory() as out:
        slowness = [f"MUSTER_SLOW_PATH={out}", f"MUSTER_SLOW_MILLISECONDS={milliseconds}"]
        client = [
            "env",
            f"LD_PRELOAD={BUILD}/tools/libmuster-slow-storage.so",
            *slowness,
            BUILD / "bin/muster",
        ]
        run = run_of(*json_lines(*client, "run", *job.arguments(), "--json", "--out", out))
        (explained,), _ = json_lines(BUILD / "bin/muster", "explain", out, "--json")
    if any(out in finding["evidence"] for finding in explained["findings"]) != (milliseconds > 0):
        sys.exit(f"explain is wrong about the storage: {explained}")
    return run


def slow_storage(rounds: int) -> Iterator[Ratio]:
    job = Job("ionosphere", epochs=500, batch_size=64)
    race = Race(
        "Ionosphere, batch 64, 500 epochs, with results on storage that takes 1 s a write or sync",
        rounds,
        usual=partial(run_on_storage, job, 0),
        slow=partial(run_on_storage, job, 1000),
    )
    yield Ratio("fit, over its usual time", race.speedup("usual", "slow"), at_most=1.05)
    yield Ratio(
        "seconds for the whole command", [run.whole for run in race.runs["slow"]], at_most=20
    )
