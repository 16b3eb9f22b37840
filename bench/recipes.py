"""Users' own losses, optimizers and schedulers on Muster's workers, beside PyTorch's loop."""

from collections.abc import Iterator
from functools import partial

from bench.race import Race, Ratio
from bench.runs import ROOT, TOOLS, Run, json_lines

# Each with its epochs and, unless they are 10, the steps of one. 60 take all the digits.
JOBS: list[tuple[object, ...]] = [
    ("resnet", 3),
    ("classifier", 2),
    ("lora", 2),
    ("language_model", 15),
    ("autoencoder", 40, 60),
    ("segmentation", 10, 60),
    ("multi_label", 40, 60),
    ("multi_label", 150),
]
PYTHON = TOOLS / "models/bin/python"


def train(*arguments: object) -> Run:
    script = ["-m", "bench.peers.recipe_script", *arguments]
    (result,), whole = json_lines("env", f"PYTHONPATH={ROOT}/client/python", PYTHON, *script)
    return Run(result["fit"], whole, result["steps"], result["loss"])


def recipes(rounds: int) -> Iterator[Ratio]:
    for name, epochs, *steps in JOBS:
        race = Race(
            f"The recipe {name}, {epochs} epochs of {steps[0] if steps else 10} steps, one thread",
            rounds,
            muster=partial(train, name, epochs, *steps, "--muster"),
            pytorch=partial(train, name, epochs, *steps),
        )
        yield Ratio("fit, over PyTorch's loop", race.speedup("muster", "pytorch"), 1)
