"""Runs Muster and its peers in turn, at equal threads, and prints ratios and their targets."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.runs import DATA, Job, Run, fma_peak, muster, peer, side_by_side


@dataclass(frozen=True)
class Ratio:
    what: str
    values: list[float]  # One for each round.
    target: float | None = None

    def __str__(self) -> str:
        value = median(self.values)
        line = f"  {self.what:<46}{value:7.2f}  ({min(self.values):.2f} to {max(self.values):.2f})"
        if self.target is None:
            return line
        return f"{line:<76}target {self.target:<5g}{'met' if value >= self.target else 'MISSED'}"


class Race:
    """Runs each contestant once a round, so that a noisy spell falls on all of them."""

    def __init__(self, title: str, rounds: int, **contestants: Callable[[], Run]) -> None:
        print(f"\n{title}", flush=True)
        self.runs: dict[str, list[Run]] = {name: [] for name in contestants}
        for _ in range(rounds):
            for name, run in contestants.items():
                self.runs[name].append(run())
        if len({run.steps for runs in self.runs.values() for run in runs}) != 1:
            sys.exit(f"the contestants did not take the same number of steps: {self.runs}")
        for name, runs in self.runs.items():
            step = median(run.fit / run.steps for run in runs) * 1e6
            whole = median(run.whole for run in runs)
            print(
                f"  {name:<14}{step:9,.1f} us a step{whole:8.2f} s in all   loss {runs[0].loss:.4f}"
            )

    def speedup(self, of: str, over: str, time: str = "fit") -> list[float]:
        pairs = zip(self.runs[of], self.runs[over], strict=True)
        return [getattr(other, time) / getattr(own, time) for own, other in pairs]


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "unknown processor"


def ionosphere(rounds: int) -> Iterator[Ratio]:
    job = Job("ionosphere", epochs=500, batch_size=64)
    race = Race(
        "Ionosphere, batch 64, 500 epochs, one thread",
        rounds,
        muster=lambda: muster(job),
        tight_loop=lambda: peer("tight_loop", job),
        lightning=lambda: peer("lightning_script", job),
    )
    yield Ratio("fit, over the tight PyTorch loop", race.speedup("muster", "tight_loop"), 6)
    yield Ratio("fit, over Lightning", race.speedup("muster", "lightning"), 25)
    yield Ratio("whole command, over Lightning's", race.speedup("muster", "lightning", "whole"), 8)


def covertype(rounds: int) -> Iterator[Ratio]:
    job = Job("covertype", epochs=5, batch_size=256)
    before = fma_peak()
    race = Race(
        "Covertype, batch 256, 5 epochs, one thread",
        rounds,
        muster=lambda: muster(job),
        tight_loop=lambda: peer("tight_loop", job),
        two_threads=lambda: muster(job, threads=2),
    )
    kernels, peak = max(before, fma_peak())
    shares = [run.flops / run.fit / peak for run in race.runs["muster"]]
    yield Ratio(f"share of the {kernels} FMA peak ({peak / 1e9:.0f} GFLOP/s)", shares, 0.6)
    lead = 2 if "AMD" in processor() else 1
    yield Ratio("fit, over the tight PyTorch loop", race.speedup("muster", "tight_loop"), lead)
    yield Ratio("two threads, over one", race.speedup("two_threads", "muster"))


def scaling(rounds: int) -> Iterator[Ratio]:
    job = Job("covertype", epochs=10, batch_size=4096)
    race = Race(
        "Covertype, batch 4096, 10 epochs, one thread a worker",
        rounds,
        one_worker=lambda: muster(job),
        two_workers=lambda: muster(job, workers=2),
        two_jobs=lambda: side_by_side(job),
        torchrun_ddp=lambda: peer("tight_loop", job, processes=2),
    )
    yield Ratio("two workers, over one", race.speedup("two_workers", "one_worker"), 1.6)
    yield Ratio(
        "two separate jobs (the machine's own limit)", race.speedup("two_jobs", "one_worker")
    )
    yield Ratio("two workers, over DDP on two", race.speedup("two_workers", "torchrun_ddp"), 1)


def main() -> None:
    benchmarks = {function.__name__: function for function in (ionosphere, covertype, scaling)}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(benchmarks), help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each program (default: 5)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (DATA / "ionosphere.csv").exists():
        parser.error(f"there is no data in {DATA}: set MUSTER_DATA_DIR (see examples/README.md)")

    print(f"{processor()}. Figures are medians over {arguments.rounds} rounds, with their range.")
    for name in arguments.names or benchmarks:
        for ratio in benchmarks[name](arguments.rounds):
            print(ratio, flush=True)


if __name__ == "__main__":
    main()
