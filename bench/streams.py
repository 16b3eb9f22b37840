"""What it costs to train on a stream, and whether an endless one stays in bounds."""

import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from bench import tables
from bench.cluster import Cluster
from bench.large_data import covertype_data, run_job
from bench.race import Race, Ratio
from bench.runs import Run, json_lines

STREAM_BYTES = 20e9
BATCH_SIZE = 1024


def stream(rounds: int) -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        table = tables.repeated(tables.covertype_shaped(Path(folder)), 4)

        def one_pass(read: str) -> Run:
            return run_job(
                data=covertype_data(table, read=read), train={"epochs": 1, "batch_size": 256}
            )[1]

        race = Race(
            f"{4 * tables.COVERTYPE_ROWS:,} rows shaped like Covertype, one pass, one thread",
            rounds,
            once=lambda: one_pass("once"),
            stream=lambda: one_pass("stream"),
        )
    yield Ratio("stream's samples a second, over once's", race.speedup("stream", "once"), 0.8)
    yield Ratio("the same for the whole command", race.speedup("stream", "once", "whole"))


def write_endless_job(folder: Path) -> tuple[Path, float]:
    """Returns the job file, and the bytes of a row. No two of its segments are equal."""
    rng = random.Random(0)
    rows = [[rng.gauss(0, 1) for _ in range(32)] for _ in range(50_021)]
    text = "".join(
        ",".join(f"{value:.6f}" for value in [*row, row[0] * row[1]]) + "\n" for row in rows
    )
    (folder / "rows.csv").write_text(text)
    (folder / "job.yaml").write_text(
        "data: {train: {command: 'while cat rows.csv; do :; done'}, read: stream, target: c33}\n"
        f"model: {{hidden: [32]}}\ntrain: {{batch_size: {BATCH_SIZE}}}\n"
    )
    return folder / "job.yaml", len(text) / len(rows)


def footprint(state: Path) -> dict[str, float]:
    """The megabytes that each program has resident, and that the state folder holds."""
    sizes: dict[str, float] = defaultdict(float)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.name().startswith("muster"):
                sizes[f"memory of {child.name()}"] += child.memory_info().rss / 1e6
    for folder, _, names in state.walk():
        for name in names:
            with suppress(FileNotFoundError):
                sizes["state folder"] += (folder / name).stat().st_size / 1e6
    return sizes


def endless_stream(rounds: int) -> Iterator[Ratio]:
    """The long job runs once, and takes minutes."""
    print(
        f"\nAn endless command, {STREAM_BYTES / 1e9:.0f} GB of it through --dataset-size 500MB",
        flush=True,
    )
    with Cluster(1, flags=("--dataset-size=500MB",)) as cluster, ThreadPoolExecutor(1) as pool:
        job, row_bytes = write_endless_job(cluster.folder)
        submit = [*cluster.client, "submit", job]
        firsts = [json_lines(*submit, "--set=train.max_steps=1")[1] for _ in range(rounds)]
        yield Ratio("seconds for a whole job of one step", firsts, at_most=2)
        steps = int(STREAM_BYTES / row_bytes / BATCH_SIZE) + 1
        running = pool.submit(json_lines, *submit, f"--set=train.max_steps={steps}")
        seen = []
        while not running.done():
            seen.append(footprint(cluster.folder / "state"))
            time.sleep(0.2)
        events, seconds = running.result()
    (epoch,) = (event for event in events if event["event"] == "epoch")
    print(f"  {epoch['num_samples']:,} rows in {seconds:.0f} s, ledger {epoch['ledger']}")
    quarter = len(seen) // 4
    for name in seen[quarter]:
        early, late = (
            max(sizes[name] for sizes in part) for part in (seen[:quarter], seen[quarter:])
        )
        print(f"  {name}: at most {max(early, late):.0f} MB")
        yield Ratio("its later peak, over the first quarter's", [late / early], at_most=1.25)
