"""Users' own losses, optimizers and schedulers on Muster's workers, beside PyTorch's loop."""

from collections.abc import Iterator
from functools import partial

from bench.race import Race, Ratio
from bench.runs import ROOT, TOOLS, Run, json_lines

EPOCHS = {
    "resnet": 3,
    "classifier": 3,
    "lora": 3,
    "language_model": 15,
    "autoencoder": 150,
    "segmentation": 50,
    "multi_label": 150,
}
PYTHON = TOOLS / "models/bin/python"


def train(name: str, *flags: str) -> Run:
    script = ["-m", "bench.peers.recipe_script", name, EPOCHS[name], *flags]
    (result,), whole = json_lines("env", f"PYTHONPATH={ROOT}/client/python", PYTHON, *script)
    return Run(result["fit"], whole, result["steps"], result["loss"])


def recipes(rounds: int) -> Iterator[Ratio]:
    for name, epochs in EPOCHS.items():
        race = Race(
            f"The recipe {name} from its loader, {epochs} epochs, one thread",
            rounds,
            muster=partial(train, name, "--muster"),
            pytorch=partial(train, name),
        )
        yield Ratio("fit, over PyTorch's loop", race.speedup("muster", "pytorch"), 1)
