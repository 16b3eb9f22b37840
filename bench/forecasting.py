"""Benchmarks of the recurrent models, against GluonTS and Darts."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import tables
from bench.large_data import peak_memory
from bench.race import Race, Ratio
from bench.runs import BUILD, DATA, TOOLS, Run, bf16_gain, json_lines, run_example, script

STEPS = 1000


def peer(module: str, *arguments: object) -> Run:
    python = ["env", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1", TOOLS / "forecast/bin/python"]
    return script(module, *arguments, python=python)


def air_passengers(rounds: int) -> Iterator[Ratio]:
    def muster() -> Run:
        finished, run = run_example("air_passengers", {})
        return Run(run.fit + finished["seconds"]["validate"], run.whole, run.steps, run.loss)

    race = Race(
        "AirPassengers, RNN 20, batch 40, 300 epochs, each validated, one thread",
        rounds,
        muster=muster,
        darts=lambda: peer("darts_rnn"),
    )
    yield Ratio("fit with validation, over Darts", race.speedup("muster", "darts"), 25)


def bitbrains(rounds: int) -> Iterator[Ratio]:
    settings: dict[str, Any] = {
        "train.epochs": 1,
        "train.steps_per_epoch": STEPS,
        "data.test": None,
    }
    with tempfile.TemporaryDirectory() as folder:
        long = settings | {
            "data.train": str(tables.one_long_trace(Path(folder))),
            "data.series.id": None,
        }
        peaks: list[dict[str, float]] = []

        def one_long_series() -> Run:
            with peak_memory() as peak:
                peaks.append(peak)
                return run_example("bitbrains", long)[1]

        race = Race(
            f"Bitbrains, DeepAR 2x40, batch 64, {STEPS:,} steps, one thread",
            rounds,
            muster=lambda: run_example("bitbrains", settings)[1],
            bf16=lambda: run_example("bitbrains", settings | {"train.precision": "bf16"})[1],
            one_series=one_long_series,
            gluonts=lambda: peer("gluonts_deepar", "bitbrains", STEPS),
        )
    yield Ratio("step, over GluonTS", race.speedup("muster", "gluonts"), 7)
    yield Ratio("the same in bf16", race.speedup("bf16", "gluonts"), 10 if bf16_gain() else None)
    slowdown = race.speedup("muster", "one_series")
    yield Ratio("step's time on 12 million points, over that", slowdown, at_most=1.3)
    for name in sorted(peaks[0]):
        yield Ratio(f"GB resident in {name}", [peak[name] / 1e9 for peak in peaks], at_most=1.5)


def m4_forecast(rounds: int) -> Iterator[Ratio]:
    """All models have had 50 steps. A "step" of this race is one series' forecast."""
    with tempfile.TemporaryDirectory() as scratch:
        for model in ("deepar", "direct"):
            settings = {"train.epochs": 1, "train.steps_per_epoch": 50, "data.test": None}
            run_example("m4_hourly", settings | {"model.type": model}, f"{scratch}/{model}")

        def muster(model: str) -> Run:
            folder = f"{scratch}/{model}"
            command = ["predict", folder, "--data", DATA / "m4/Hourly-train.csv", "--json"]
            flags = ["--out", f"{folder}/forecasts.csv", "--set=resources.threads=1"]
            events, whole = json_lines(BUILD / "bin/muster", *command, *flags)
            (started,) = (event for event in events if event["event"] == "started")
            return Run(events[-1]["seconds"]["predict"], whole, started["num_samples"], math.nan)

        race = Race(
            "M4 Hourly, a forecast for each series (of 100 paths, but for direct), one thread",
            rounds,
            deepar=lambda: muster("deepar"),
            direct=lambda: muster("direct"),
            gluonts=lambda: peer("gluonts_deepar", "m4_forecast", 50),
        )
    yield Ratio("deepar's forecast, over GluonTS", race.speedup("deepar", "gluonts"), 10)
    yield Ratio("direct's forecast, over GluonTS", race.speedup("direct", "gluonts"), 100)
