"""Trains on a torchvision loader of image folders, in PyTorch's loop or through Muster."""

import argparse
import json
import time
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

from bench.runs import BUILD
from examples.cifar_net import network

NORMALISE = {"mean": [0.49, 0.48, 0.45], "std": [0.25, 0.24, 0.26]}
LR = 0.002


def model_for(side: int, seed: int) -> nn.Module:
    """For large images it is next to nothing, so that only their decoding counts."""
    torch.manual_seed(seed)
    return (
        network()
        if side == 32
        else nn.Sequential(nn.AvgPool2d(1, 56), nn.Flatten(), nn.Linear(48, 10))
    )


def dataset(folder: str, *augment: nn.Module) -> Dataset[Any]:
    steps = [*augment, transforms.ToTensor(), transforms.Normalize(**NORMALISE)]
    images: Dataset[Any] = datasets.ImageFolder(folder, transforms.Compose(steps))
    return images


def in_pytorch(net: nn.Module, batches: DataLoader[Any], epochs: int) -> dict[str, float]:
    optimizer = torch.optim.Adam(net.parameters(), LR, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    start = time.perf_counter()
    for _ in range(epochs):
        total = 0.0
        for images, labels in batches:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(images), labels)
            torch.autograd.backward(loss)
            optimizer.step()
            total += loss.item()
        schedule.step()
    return {
        "fit": time.perf_counter() - start,
        "steps": epochs * len(batches),
        "loss": total / len(batches),
    }


def in_muster(net: nn.Module, batches: DataLoader[Any], epochs: int) -> dict[str, float]:
    import muster

    keys: Any = {"task": "classification", "epochs": epochs, "lr": LR, "scheduler": "cosine"}
    with muster.local(1, threads=1, program=BUILD / "bin/muster") as cluster:
        job = cluster.submit(model=net, train=batches, target="label", batched=True, **keys)
        *_, last = job.epochs()
        seconds = job.wait()["seconds"]
    # The first segment is read before the first step.
    return {"fit": seconds["ingest"] + seconds["fit"], "steps": last.step, "loss": last.train_loss}


@torch.no_grad()
def accuracy(net: nn.Module, folder: str) -> float:
    hits = [net(images).argmax(1) == labels for images, labels in DataLoader(dataset(folder), 256)]
    return torch.cat(hits).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    for name, default in {"side": 32, "epochs": 1, "seed": 0, "processes": 0, "threads": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--test")
    parser.add_argument("--muster", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    net = model_for(given.side, given.seed)
    crop = (
        transforms.RandomCrop(32, 4)
        if given.side == 32
        else transforms.RandomResizedCrop(given.side)
    )
    images = dataset(given.folder, crop, transforms.RandomHorizontalFlip())
    batches = DataLoader(
        images,
        64,
        shuffle=True,
        num_workers=given.processes,
        persistent_workers=given.processes > 0,
    )
    result = (in_muster if given.muster else in_pytorch)(net, batches, given.epochs)
    print(json.dumps(result | ({"accuracy": accuracy(net, given.test)} if given.test else {})))


if __name__ == "__main__":
    main()
