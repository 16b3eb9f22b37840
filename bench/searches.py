"""`model: auto` against boosted trees, and what a search itself costs."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import geometric_mean, harmonic_mean
from typing import Any

from bench.race import Race, Ratio
from bench.real_tables import TABLES
from bench.runs import DATA, TOOLS, Run, json_lines, on_each_core, run_job

SECONDS, SPLITS = 60, 3
LETTER = {"train": str(DATA / "tables/letter.tsv.gz"), "target": "target", "task": "classification"}


@dataclass(frozen=True)
class Result:
    error: float
    seconds: float


def error_of(scores: dict[str, Any]) -> float:
    """RMSE, 1 - AUC for two classes, and log loss for more."""
    if "rmse" in scores:
        return float(scores["rmse"])
    return float(1 - scores["auc"] if len(scores["classes"]) == 2 else scores["loss"])


def contest(name: str, split: int, core: int) -> dict[str, Result]:
    """Runs every contestant on one split of a table, with all its processes on one core."""
    table, pinned = TABLES[name], ["taskset", "--cpu-list", core]
    with tempfile.TemporaryDirectory() as scratch:
        train, test = table.split(split, Path(scratch))
        data = {"train": str(train), "test": str(test), "target": "target", "task": table.task}
        job = {"data": data, "model": "auto", "search": {"time": SECONDS}}
        events, seconds = run_job(job | {"resources": {"device": "cpu"}}, Path(scratch), *pinned)
        script = ["-m", "bench.peers.boosted_trees", table.task, train, test, SECONDS]
        peers, _ = json_lines(*pinned, TOOLS / "trees/bin/python", *script)
    results = {peer["name"]: Result(peer["error"], peer["seconds"]) for peer in peers}
    return {"auto": Result(error_of(events[-1]["test"]), seconds)} | results


def tables(_rounds: int) -> Iterator[Ratio]:
    print(f"\nTables: test error (and seconds) on one core, as the mean of {SPLITS} splits")
    contests, results = on_each_core(contest, product(TABLES, range(SPLITS))), {}
    for name in TABLES:
        results[name] = splits = [next(contests) for _ in range(SPLITS)]
        cells = (
            f"{who} {geometric_mean(each[who].error for each in splits):<8.5g} "
            f"({geometric_mean(each[who].seconds for each in splits):3.0f})"
            for who in splits[0]
        )
        print(f"  {name:<12}{'   '.join(cells)}", flush=True)

    def over(peer: str) -> list[float]:
        return [
            geometric_mean(each["auto"].error / each[peer].error for each in splits)
            for splits in results.values()
        ]

    for peer, title, target in (
        ("catboost", "CatBoost's", 0.82),
        ("tuned", "tuned LightGBM's", 1),
        ("lightgbm", "default LightGBM's", None),
    ):
        yield Ratio(f"error over {title}", [geometric_mean(over(peer))], at_most=target)
    yield Ratio("tables on which it beats CatBoost", [sum(r < 1 for r in over("catboost"))], 5)
    yield Ratio("its worst table, over CatBoost", [max(over("catboost"))], at_most=1.2)
    taken = [each["auto"].seconds / SECONDS for splits in results.values() for each in splits]
    yield Ratio("the whole command's time, over its budget", taken, at_most=1.1)


def search_of(job: dict[str, Any], workers: int) -> tuple[list[Any], Run]:
    """Returns the trials, and a run whose `fit` is the job's time but for reading its table."""
    resources = {"device": "cpu", "workers": workers, "threads": 1}
    with tempfile.TemporaryDirectory() as scratch:
        events, whole = run_job(job | {"resources": resources}, Path(scratch))
    trials, finished = [event for event in events if event["event"] == "trial"], events[-1]
    seconds = finished["total_seconds"] - finished["seconds"]["ingest"]
    return trials, Run(seconds, whole, len(trials), finished["validation"]["loss"])


def search_scaling(rounds: int) -> Iterator[Ratio]:
    model = {"type": "mlp", "dropout": {"uniform": [0, 0.3]}, "hidden": [256, 256]}
    train = {"epochs": 15, "batch_size": 256, "optimizer": {"lr": {"log": [1e-4, 1e-2]}}}
    job = {"data": LETTER, "model": model, "train": train, "search": {"trials": 40}}

    def two_searches() -> Run:
        with ThreadPoolExecutor(2) as pool:
            runs = [run for _, run in pool.map(search_of, [job, job], [1, 1])]
        return replace(runs[0], fit=harmonic_mean(run.fit for run in runs) / 2)

    race = Race(
        "A search of 40 trials on the letters, one thread a worker. A step here is a trial",
        rounds,
        one_worker=lambda: search_of(job, 1)[1],
        two_workers=lambda: search_of(job, 2)[1],
        two_searches=two_searches,
    )
    yield Ratio("two workers, over one", race.speedup("two_workers", "one_worker"), 1.85)
    yield Ratio(
        "two separate searches (the machine's own limit)",
        race.speedup("two_searches", "one_worker"),
    )


def trial_cost(rounds: int) -> Iterator[Ratio]:
    print("\nThe milliseconds that a trial takes beyond its steps, on Ionosphere")
    data = {"train": str(DATA / "ionosphere.csv"), "target": "c35"}
    train = {"epochs": 3, "optimizer": {"lr": {"log": [1e-3, 1e-1]}}}
    for model, count in product(("mlp", "tabular"), (10, 5000)):
        job = {"data": data, "model": model, "train": train, "search": {"trials": count}}
        costs = []
        for _ in range(rounds if count == 10 else 1):
            trials, _run = search_of(job, 1)
            steps = sum(trial["fit_seconds"] for trial in trials)
            costs.append(1000 * (trials[-1]["elapsed"] - steps) / count)
        yield Ratio(f"{model}, in a search of {count}", costs, at_most=10)
