"""Benchmarks of reading, and of data that is larger than a process may hold."""

import math
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from bench import tables
from bench.race import Race, Ratio
from bench.runs import Run, json_lines, run_example

TABLE_BYTES = 10e9


def run_job(**settings: object) -> tuple[Any, Run]:
    """Runs examples/covertype.yaml on one thread with other data. Returns its last event too."""
    return run_example("covertype", settings)


def covertype_data(path: Path, **more: object) -> dict[str, object]:
    return {"train": str(path), "target": "Cover_Type", "task": "classification", **more}


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """The most bytes that each program among this process's descendants has had resident."""
    peaks: dict[str, float] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.25):
            for child in psutil.Process().children(recursive=True):
                with suppress(OSError, IndexError, psutil.Error):
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    peak = 1024 * int(status.split("VmHWM:")[1].split()[0])
                    peaks[child.name()] = max(peak, peaks.get(child.name(), 0))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def large_table(_rounds: int) -> Iterator[Ratio]:
    """One round, which takes minutes. The small table runs before and after the large one."""
    with tempfile.TemporaryDirectory() as folder:
        small = tables.covertype_shaped(Path(folder))
        tenth = math.ceil(TABLE_BYTES / 10 / small.stat().st_size)
        medium, large = tables.repeated(small, tenth), tables.repeated(small, 10 * tenth)
        rows = 10 * tenth * tables.COVERTYPE_ROWS
        print(f"\n{large.stat().st_size / 1e9:.1f} GB of CSV, {rows:,} rows, one pass", flush=True)

        def step_of_small() -> float:
            _, run = run_job(data=covertype_data(small), train={"epochs": tenth, "batch_size": 256})
            return run.fit / run.steps

        def ingest_of_medium() -> float:
            finished, _ = run_job(data=covertype_data(medium), train={"max_steps": 1})
            return float(finished["seconds"]["ingest"])

        steps, ingests = [step_of_small()], [ingest_of_medium()]
        with peak_memory() as peaks:
            one_pass = {"epochs": 1, "batch_size": 256}
            finished, run = run_job(data=covertype_data(large), train=one_pass)
        ingests.append(ingest_of_medium())
        steps.append(step_of_small())

    seconds = finished["seconds"]
    print("  " + ", ".join(f"{stage} {time:.1f} s" for stage, time in seconds.items()))
    for name, peak in sorted(peaks.items()):
        yield Ratio(f"GB resident in {name}", [peak / 1e9], at_most=1.5)
    pace = [step * run.steps / run.fit for step in steps]
    yield Ratio("samples a second, over a small table's", pace, 0.8)
    waiting = finished["data_wait_seconds"] / run.fit
    yield Ratio("share of fit spent waiting for data", [waiting], at_most=0.1)
    growth = [seconds["ingest"] / ingest for ingest in ingests]
    yield Ratio("ingest, over that of a tenth of the rows", growth, at_most=11)


def first_step(rounds: int) -> Iterator[Ratio]:
    """Muster's time is the whole of a job of one step, and pandas' only that of its read_csv."""

    def pandas(files: str) -> Run:
        (result,), _ = json_lines(sys.executable, "-m", "bench.peers.pandas_parse", files)
        return Run(result["seconds"], result["seconds"], 1, math.nan)

    with tempfile.TemporaryDirectory() as folder:
        files = tables.bitbrains_sized(Path(folder))
        data = {"train": files, "target": "CPU usage [MHZ]"}
        race = Race(
            "1.4 GB in 1,500 CSV files, up to the first step",
            rounds,
            muster=lambda: run_job(data=data, train={"max_steps": 1})[1],
            pandas=lambda: pandas(files),
        )
    yield Ratio("first step, over pandas' parsing", race.speedup("muster", "pandas", "whole"), 1)


def whole_run(rounds: int) -> Iterator[Ratio]:
    def lightning(path: Path) -> Run:
        (result,), whole = json_lines(sys.executable, "-m", "bench.peers.whole_script", path)
        return Run(result["fit"], whole, result["steps"], result["loss"])

    with tempfile.TemporaryDirectory() as folder:
        path = tables.covertype_shaped(Path(folder))
        data = covertype_data(path, test={"fraction": 0.2})
        race = Race(
            "580,000 Covertype-shaped rows: ingest, 5 epochs, test and export, on one thread",
            rounds,
            muster=lambda: run_job(data=data, train={"epochs": 5, "batch_size": 256})[1],
            lightning=lambda: lightning(path),
        )
    speedup = race.speedup("muster", "lightning", "whole")
    yield Ratio("whole command, over pandas and Lightning", speedup, 2)
