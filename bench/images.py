"""Images on Muster's workers, and a torchvision loader as a live source, beside PyTorch's loop."""

import json
import random
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from PIL import Image

from bench.peers.image_loop import NORMALISE, model_for
from bench.race import Race, Ratio
from bench.runs import BUILD, DATA, ROOT, Run, json_lines, on_cores, run_of
from examples.cifar_net import save

PHOTOS = 1280


def image_loop(cores: int, folder: Path, *flags: str) -> tuple[Any, Run]:
    python = [
        "env",
        f"PYTHONPATH={ROOT}/client/python",
        sys.executable,
        "-m",
        "bench.peers.image_loop",
    ]
    (result,), whole = json_lines(*on_cores(cores), *python, folder / "train", *flags)
    return result, Run(result["fit"], whole, result["steps"], result["loss"])


def image_job(cores: int, folder: Path, settings: dict[str, object]) -> tuple[Any, Run]:
    """Runs examples/cifar.yaml on the folder. Returns its last event too."""
    settings = {"resources.workers": 1, "resources.threads": cores} | settings
    flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as out:
        run = [BUILD / "bin/muster", "run", "examples/cifar.yaml", "--json", "--out", out]
        events, whole = json_lines(*on_cores(cores), "env", f"CIFAR={folder}", *run, *flags)
    return events[-1], run_of(events, whole)


def write_photos(folder: Path) -> None:
    """Parts of a real photograph, at the usual size and about the usual bytes of ImageNet's."""
    rng = random.Random(0)
    photo = Image.open(DATA / "images/Landscape_1.jpg").convert("RGB")
    for index in range(PHOTOS):
        width = rng.randint(500, photo.width * 2 // 3)
        left, top = (
            rng.randint(0, photo.width - width),
            rng.randint(0, photo.height - width * 3 // 4),
        )
        path = folder / f"train/{index % 10}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.resize((500, 375), box=(left, top, left + width, top + width * 3 // 4)).save(
            path, quality=95
        )


def decoding(rounds: int) -> Iterator[Ratio]:
    image = {"size": 224, "augment": ["resized_crop", "flip"], **NORMALISE}
    settings: dict[str, object] = {
        "data.test": None,
        "train.epochs": 3,
        "model.inputs": [{"column": "image", "image": image}],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_photos(folder)
        save(model_for(224, 0), f"{name}/net.pt2", 224)
        size = mean(path.stat().st_size for path in folder.glob("train/*/*")) / 1000
        for cores, processes in ((1, 0), (2, 2)):
            flags = ["--side=224", "--epochs=3", f"--processes={processes}"]
            race = Race(
                f"JPEGs of 500x375 and {size:.0f} kB, cropped to 224, 3 epochs, cores: {cores}",
                rounds,
                muster=partial(second, image_job, cores, folder, settings),
                torchvision=partial(second, image_loop, cores, folder, *flags),
            )
            yield Ratio(
                "images a second, over torchvision's", race.speedup("muster", "torchvision"), 2
            )


def second(run: Callable[..., tuple[Any, Run]], *arguments: object) -> Run:
    return run(*arguments)[1]


@contextmanager
def cifar_folders() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory() as name,
        tarfile.open(DATA / "images/cifar10-subset.tar.gz") as archive,
    ):
        archive.extractall(name, filter="data")
        yield Path(name)


def loader(rounds: int) -> Iterator[Ratio]:
    with cifar_folders() as folder:
        loop = partial(second, image_loop, 2, folder, "--epochs=8")
        race = Race(
            "A torchvision loader of CIFAR-10's subset and a small CNN, 8 epochs, two cores",
            rounds,
            each_pass=partial(loop, "--muster"),
            two_threads=partial(loop, "--threads=2"),
            one_process=partial(loop, "--processes=1"),
        )
    both = zip(
        race.speedup("each_pass", "two_threads"),
        race.speedup("each_pass", "one_process"),
        strict=True,
    )
    yield Ratio("each_pass, over the faster PyTorch loop", [min(pair) for pair in both], 0.9)


def cifar(_rounds: int) -> Iterator[Ratio]:
    """A round for each of three seeds."""
    print("\nA small CNN on CIFAR-10's subset, with padded crop and flip, 20 epochs", flush=True)
    ours, theirs, speedups = [], [], []
    with cifar_folders() as folder:
        for seed in range(3):
            save(model_for(32, seed), f"{folder}/net.pt2")
            finished, run = image_job(2, folder, {"train.seed": seed})
            flags = ["--epochs=20", f"--seed={seed}", "--processes=1", f"--test={folder}/test"]
            result, peer = image_loop(2, folder, *flags)
            ours.append(100 * finished["test"]["accuracy"])
            theirs.append(100 * result["accuracy"])
            speedups.append(peer.fit / run.fit)
    yield Ratio("test accuracy", ours)
    yield Ratio("torchvision's", theirs)
    yield Ratio("points between their means", [abs(mean(ours) - mean(theirs))], at_most=2)
    yield Ratio("fit, over torchvision's", speedups)
