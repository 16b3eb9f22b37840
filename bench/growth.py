"""Input that could cost more than its size: each kind at one size, and at ten times that."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from bench.cluster import Cluster, wait_for
from bench.race import Ratio
from bench.runs import BUILD, ENVIRONMENT, json_lines

MUSTER = BUILD / "bin/muster"
RANDOM = np.random.default_rng(0)


def write_job(folder: Path, table: pd.DataFrame, **sections: dict[str, object]) -> Path:
    table.to_csv(folder / "rows.csv", index=False)
    sections["data"] = {"train": "rows.csv", "target": "y"} | sections.get("data", {})
    (folder / "job.yaml").write_text(json.dumps(sections))
    return folder / "job.yaml"


def refusal(*arguments: object) -> float:
    """The seconds until a command refuses its input. Each process may allocate 1 GB."""
    line = ["prlimit", f"--data={10**9}", str(MUSTER), *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True, env=ENVIRONMENT)
    if done.returncode != 2:
        sys.exit(f"{' '.join(line)} was not refused:\n{done.stderr}")
    return time.perf_counter() - start


def wide_rows(folder: Path, size: int) -> float:
    """The client's and the coordinator's processor time, up to a planned job."""
    table = pd.DataFrame(RANDOM.random((50, 2000 * size)).round(3)).add_prefix("x")
    job = write_job(folder, table.rename(columns={"x0": "y"}))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    json_lines(MUSTER, "run", job, "--dry-run", "--json")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def stray_times(folder: Path, size: int) -> float:
    rows = [(f"s{n}", at, 1.5) for n in range(200 * size) for at in (*range(20), 999_000)]
    job = write_job(
        folder,
        pd.DataFrame(rows, columns=["id", "time", "y"]),
        data={"series": {"id": "id", "time": "time"}},
        model={"prediction_length": 2},
    )
    return refusal("run", job, "--dry-run")


def aliases(folder: Path, size: int) -> float:
    many = ", ".join(["*a"] * 10_000 * size)
    (folder / "job.yaml").write_text(f"name: &a {'x' * 30_000 * size}\ndata: {{ignore: [{many}]}}")
    return refusal("run", folder / "job.yaml", "--dry-run")


def nested_keys(folder: Path, size: int) -> float:
    line = json.dumps({"k" * 50_000 * size: dict.fromkeys(range(1900 * size), 1)})
    (folder / "rows.jsonl").write_text(line + "\n")
    return refusal("inspect", folder / "rows.jsonl")


def long_queue(folder: Path, size: int) -> float:
    """The slowest whole `muster workers` while a worker joins."""
    table = pd.DataFrame({"x": [0.5, 1.5], "y": [0.5, 1.5]})
    job = write_job(folder, table, resources={"workers": 2})
    with Cluster(0) as cluster, ThreadPoolExecutor(4) as threads:
        submit = [*cluster.client, "submit", job, "--detach"]
        list(threads.map(lambda _: json_lines(*submit), range(200 * size)))
        calls: list[tuple[list[object], float]] = []

        def joined() -> bool:
            calls.append(json_lines(*cluster.client, "workers"))
            return sum(bool(workers) for workers, _ in calls) > 10

        cluster.add_worker()
        wait_for(joined)
    return max(seconds for _, seconds in calls)


def categories(folder: Path, size: int) -> float:
    """The time of 15,625 steps."""
    keys = RANDOM.permutation(200_000) % (10_000 * size)
    table = pd.DataFrame({"key": [f"k{key}" for key in keys], "y": RANDOM.random(len(keys))})
    job = write_job(folder, table, train={"epochs": 5}, resources={"threads": 1})
    events, _ = json_lines(MUSTER, "run", job, "--json", "--out", folder / "out")
    return float(events[-1]["seconds"]["fit"])


# With the most seconds that the larger may take.
KINDS: list[tuple[str, Callable[[Path, int], float], float | None]] = [
    ("50 rows of 2,000 and 20,000 columns", wide_rows, None),
    ("200 and 2,000 series with a stray time, refused", stray_times, 2),
    ("YAML of 0.07 and 0.7 MB with aliases, refused", aliases, 2),
    ("JSON of 0.07 and 0.7 MB with a long key, refused", nested_keys, 2),
    ("A worker joins 200 and 2,000 queued jobs", long_queue, 0.2),
    ("Steps with 10,000 and 100,000 categories", categories, None),
]


def growth(rounds: int) -> Iterator[Ratio]:
    for title, measure, limit in KINDS:
        times: dict[int, list[float]] = {1: [], 10: []}
        for size in [1, 10] * rounds:
            with tempfile.TemporaryDirectory() as folder:
                times[size].append(measure(Path(folder), size))
        print(f"\n{title}: {median(times[1]):.3f} s and {median(times[10]):.3f} s", flush=True)
        ratios = [large / small for small, large in zip(times[1], times[10], strict=True)]
        yield Ratio("the larger's time, over the smaller's", ratios, at_most=10)
        if limit is not None:
            yield Ratio("the larger's seconds", times[10], at_most=limit)
