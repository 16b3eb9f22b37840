"""What `workers: auto` costs, against the best number of workers."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.cluster import Cluster
from bench.race import Race, Ratio
from bench.runs import Job, Run, json_lines, run_of


def submit(cluster: Cluster, job: Job, workers: str) -> Run:
    """Its whole time runs from the job's first event to its last."""
    flag = f"--set=resources.workers={workers}"
    events, _ = json_lines(*cluster.client, "submit", *job.arguments(), flag)
    return run_of(events, events[-1]["time"] - events[0]["time"])


def placement(rounds: int) -> Iterator[Ratio]:
    with Cluster(2) as cluster:
        for job in (Job("ionosphere", 500, 64), Job("covertype", 10, 4096)):
            run = partial(submit, cluster, job)
            run("2")  # A worker's first job is slower.
            race = Race(
                f"{job.dataset}, batch {job.batch_size}, {job.epochs} epochs, on two workers",
                rounds,
                one=partial(run, "1"),
                two=partial(run, "2"),
                auto=partial(run, "auto"),
            )
            best = min(["one", "two"], key=lambda name: median(race.speedup("auto", name, "whole")))
            times = race.speedup(best, "auto", "whole")
            yield Ratio(f"auto's time, over that of {best}", times, at_most=1.15)
