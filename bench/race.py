"""Contestants that take turns, and the ratios between them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from bench.runs import Run


@dataclass(frozen=True)
class Ratio:
    what: str
    values: list[float]  # One for each round.
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        value = median(self.values)
        line = f"  {self.what:<46}{value:7.2f}  ({min(self.values):.2f} to {max(self.values):.2f})"
        if self.at_least is not None:
            target, met = f">= {self.at_least:g}", value >= self.at_least
        elif self.at_most is not None:
            target, met = f"<= {self.at_most:.3g}", value <= self.at_most
        else:
            return line
        return f"{line:<76}target {target:<9}{'met' if met else 'MISSED'}"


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

    def lead(self, of: str, *peers: str) -> list[float]:
        """The speedup over whichever of `peers` is the fastest, by its median."""
        return min((self.speedup(of, peer) for peer in peers), key=median)

    def speedup(self, of: str, over: str, time: str = "fit") -> list[float]:
        pairs = zip(self.runs[of], self.runs[over], strict=True)
        return [getattr(other, time) / getattr(own, time) for own, other in pairs]
