"""`model: auto` on series against published forecasters."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from bench.race import Ratio
from bench.runs import BUILD, DATA, json_lines, on_each_core, run_job

SECONDS, SEEDS = 120, 3
BITBRAINS_DEEPAR = 0.351  # The mean_wql of one run of deepar.


@dataclass(frozen=True)
class SeriesSet:
    """A public set, with the mean_wql that others reach on its test; see docs/performance.md."""

    horizon: int
    data: dict[str, Any]
    trained: float
    pretrained: float | None = None

    def job(self, model: str) -> dict[str, Any]:
        return {
            "data": self.data,
            "model": {"type": model, "prediction_length": self.horizon},
            "resources": {"device": "cpu", "workers": 1, "threads": 1},
        }


def m4(files: str, **series: object) -> dict[str, Any]:
    parts = {part: str(DATA / files.format(part)) for part in ("train", "test")}
    return parts | {"series": {"layout": "rows", **series}}


def tail(name: str, last: int, **data: object) -> dict[str, Any]:
    source = {"train": str(DATA / f"series/{name}.csv.gz"), "test": {"last": last}}
    return source | (data or {"series": {"layout": "columns"}})


TOURISM = tail("tourism_quarterly", 8, target="value", series={"id": "id", "time": "date"})
VICTORIA = tail(
    "vic_elec",
    960,
    target="Demand",
    series={"time": "Time"},
    future_covariates=["Temperature", "Holiday"],
)
SETS = {
    "m4_hourly": SeriesSet(48, m4("m4/Hourly-{}.csv", frequency="1h"), 0.0268, 0.0202),
    "m4_weekly": SeriesSet(
        13, m4("series/m4_weekly-{}.csv.gz", frequency="1w", mase_season=1), 0.0370, 0.0367
    ),
    "hospital": SeriesSet(12, tail("hospital", 12), 0.0505, 0.0507),
    "car_parts": SeriesSet(12, tail("car_parts", 12), 0.874, 0.966),
    "tourism_quarterly": SeriesSet(8, TOURISM, 0.0673, 0.0592),
    "ETTh1": SeriesSet(48, tail("ETTh1", 960), 0.193),
    "vic_elec": SeriesSet(48, VICTORIA, 0.0380),
}


def search(name: str, seed: int, core: int) -> dict[str, float]:
    """Runs `auto` with all its processes on one core, and returns its test scores."""
    pinned = ["taskset", "--cpu-list", core]
    with tempfile.TemporaryDirectory() as folder:
        if name in SETS:
            job = SETS[name].job("auto") | {"train": {"seed": seed}, "search": {"time": SECONDS}}
            events, seconds = run_job(job, Path(folder), *pinned)
        else:
            command = [
                BUILD / "bin/muster",
                "run",
                f"examples/{name}.yaml",
                "--json",
                "--out",
                folder,
            ]
            keys = [
                "model={type: auto, prediction_length: 12}",
                f"train={{seed: {seed}}}",
                f"search.time={SECONDS}",
                "resources={device: cpu, workers: 1, threads: 1}",
            ]
            events, seconds = json_lines(*pinned, *command, *(f"--set={key}" for key in keys))
    scores = {key: events[-1]["test"][key] for key in ("mean_wql", "mase", "coverage")}
    return scores | {"seconds": seconds}


def series(_rounds: int) -> Iterator[Ratio]:
    print(f"\nSeries: auto's test scores after {SECONDS} s of one core, for each of {SEEDS} seeds")
    names = [*SETS, "bitbrains"]
    searches = on_each_core(search, product(names, range(SEEDS)))
    scores: dict[str, dict[str, list[float]]] = {}
    for name in names:
        runs = [next(searches) for _ in range(SEEDS)]
        scores[name] = {key: [run[key] for run in runs] for key in runs[0]}
        cells = (
            f"{key} {' '.join(f'{value:.4g}' for value in values)}"
            for key, values in scores[name].items()
        )
        print(f"  {name:<19}{'   '.join(cells)}", flush=True)

    def over(name: str, other: float) -> list[float]:
        return [value / other for value in scores[name]["mean_wql"]]

    ratios = (median(over(name, own.pretrained)) for name, own in SETS.items() if own.pretrained)
    yield Ratio("mean_wql over the pretrained models'", [geometric_mean(ratios)], at_most=1)
    for name, own in SETS.items():
        yield Ratio(f"{name}, over the best trained one", over(name, own.trained), at_most=1.02)
    yield Ratio("bitbrains, over deepar", over("bitbrains", BITBRAINS_DEEPAR), at_most=1)
    for name in SETS:
        misses = [100 * abs(median(scores[name]["coverage"]) - 0.8)]
        most = None if name == "car_parts" else 6  # Many counts equal an end of their interval.
        yield Ratio(f"{name}, coverage's points from 80%", misses, at_most=most)
    taken = [seconds / SECONDS for own in scores.values() for seconds in own["seconds"]]
    yield Ratio("the whole command's time, over its budget", taken, at_most=1.1)
