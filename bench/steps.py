"""The built-in models' steps on one core, beside JAX, torch.compile and eager PyTorch."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from bench.race import Race, Ratio
from bench.runs import (
    WIDE,
    Job,
    Run,
    bf16_gain,
    fma_peak,
    jax,
    muster,
    peer,
    run_example,
    run_job,
    run_of,
    script,
)
from bench.searches import LETTER
from bench.series import SETS

PEERS = ("jax", "compiled", "eager")
ONE_THREAD = {"device": "cpu", "workers": 1, "threads": 1}


def race_on_table(title: str, rounds: int, job: Job, **more: Callable[[], Run]) -> Race:
    return Race(
        f"{title}, batch {job.batch_size}, {job.epochs} epochs, one thread",
        rounds,
        muster=lambda: muster(job),
        bf16=lambda: muster(job.with_("train.precision=bf16")),
        jax=lambda: jax("jax_loop", *job.sizes()),
        compiled=lambda: peer("compiled_loop", job),
        eager=lambda: peer("tight_loop", job),
        **more,
    )


def race_on_network(title: str, rounds: int, steps: int, run: Callable[[str, Path], Run]) -> Race:
    """`run` takes a precision, and leaves the network for the peers in the folder's `results`."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (Path(scratch, "results"), steps)
        return Race(
            f"{title}, {steps:,} steps, one thread",
            rounds,
            muster=partial(run, "float32", Path(scratch)),
            bf16=partial(run, "bf16", Path(scratch)),
            jax=partial(jax, "jax_steps", *arguments),
            compiled=partial(script, "torch_steps", *arguments, "compiled"),
            eager=partial(script, "torch_steps", *arguments, "eager"),
        )


def leads(race: Race, over_jax: float | None = None, bf16: float | None = None) -> Iterator[Ratio]:
    yield Ratio("fit, over the fastest peer", race.lead("muster", *PEERS), 1)
    yield Ratio("over JAX", race.speedup("muster", "jax"), over_jax)
    yield Ratio("over torch.compile", race.speedup("muster", "compiled"))
    yield Ratio("over eager PyTorch", race.speedup("muster", "eager"))
    yield Ratio("bf16, over float32", race.speedup("bf16", "muster"), bf16)


def share_of_peak(race: Race, before: tuple[str, float]) -> Ratio:
    kernels, peak = max(before, fma_peak())
    shares = [run.flops / run.fit / peak for run in race.runs["muster"]]
    return Ratio(f"share of the {kernels} FMA peak ({peak / 1e9:.0f} GFLOP/s)", shares, 0.75)


def ionosphere(rounds: int) -> Iterator[Ratio]:
    job = Job("ionosphere", epochs=500, batch_size=64)
    race = race_on_table("Ionosphere", rounds, job, lightning=lambda: peer("lightning_script", job))
    yield from leads(race, over_jax=4)
    yield Ratio("fit, over Lightning", race.speedup("muster", "lightning"), 25)
    yield Ratio("whole command, over Lightning's", race.speedup("muster", "lightning", "whole"), 8)


def covertype(rounds: int) -> Iterator[Ratio]:
    job, before = Job("covertype", epochs=5, batch_size=256), fma_peak()
    race = race_on_table("Covertype", rounds, job, two_threads=lambda: muster(job, threads=2))
    yield from leads(race, over_jax=1.8, bf16=bf16_gain())
    yield share_of_peak(race, before)
    yield Ratio("two threads, over one", race.speedup("two_threads", "muster"))


def wide_layers(rounds: int) -> Iterator[Ratio]:
    before = fma_peak()
    race = race_on_table("A 64-2048-2048-10 MLP on the digits", rounds, WIDE)
    yield from leads(race)
    yield share_of_peak(race, before)


def run_steps(job: dict[str, Any], train: dict[str, Any], precision: str, folder: Path) -> Run:
    train = train | {"epochs": 1, "precision": precision}
    return run_of(*run_job(job | {"train": train, "resources": ONE_THREAD}, folder))


def tabular_step(rounds: int) -> Iterator[Ratio]:
    run = partial(run_steps, {"data": LETTER, "model": "tabular"}, {"steps_per_epoch": 1000})
    race = race_on_network("tabular with its defaults, on the letters", rounds, 1000, run)
    yield from leads(race, bf16=bf16_gain())
    yield Ratio("its step, over eager PyTorch's", race.speedup("eager", "muster"), at_most=1 / 3)


def direct_step(rounds: int) -> Iterator[Ratio]:
    run = partial(run_steps, SETS["m4_hourly"].job("direct"), {"steps_per_epoch": 1000})
    race = race_on_network("direct with its defaults, on M4 Hourly", rounds, 1000, run)
    yield from leads(race)
    yield Ratio("its step, over eager PyTorch's", race.speedup("eager", "muster"), at_most=0.5)


def lstm_step(rounds: int) -> Iterator[Ratio]:
    def run(precision: str, folder: Path) -> Run:
        settings = {"train.epochs": 1, "train.precision": precision, "data.test": None}
        return run_example("bitbrains", settings, f"{folder}/results")[1]

    yield from leads(race_on_network("DeepAR 2x40 on Bitbrains", rounds, 250, run))


def bf16_scores(_rounds: int) -> Iterator[Ratio]:
    """A round for each of three seeds."""

    def of_covertype(precision: str, seed: int) -> float:
        finished, _ = run_example("covertype", {"train.precision": precision, "train.seed": seed})
        return float(100 * finished["test"]["accuracy"])

    def of_tabular(precision: str, seed: int) -> float:
        data = LETTER | {"test": {"fraction": 0.2}, "split_seed": 0}
        job = {"data": data, "model": "tabular", "train": {"precision": precision, "seed": seed}}
        with tempfile.TemporaryDirectory() as scratch:
            events, _ = run_job(job | {"resources": ONE_THREAD}, Path(scratch))
        return float(100 * events[-1]["test"]["accuracy"])

    print("\nTest accuracy in percent, over three seeds", flush=True)
    for name, score in (("Covertype", of_covertype), ("tabular on the letters", of_tabular)):
        exact, rough = ([score(each, seed) for seed in range(3)] for each in ("float32", "bf16"))
        yield Ratio(f"{name}, in float32", exact)
        yield Ratio("in bf16", rough)
        spread = max(exact) - min(exact)
        yield Ratio("points between their means", [abs(mean(exact) - mean(rough))], at_most=spread)
