"""Eager PyTorch on the models of bench/device_steps.cc, beside that program's times.

It is at its best short of graphs: data on the device, fused Adam, and no value read back.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

SAMPLES, STEPS, TARGET = 8192, 300, 5


def time_steps(
    model: nn.Module, loss_of: Callable[[Tensor], Tensor], batch: int, clip: float | None
) -> float:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    device = next(model.parameters()).device
    batches = torch.split(torch.randperm(SAMPLES, device=device), batch)
    for _ in ("warm", "timed"):
        start = time.perf_counter()
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = loss_of(batches[step % len(batches)])
            torch.autograd.backward(loss)
            if clip:
                nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
        loss.item()
    return (time.perf_counter() - start) / STEPS


def covertype(device: str) -> float:
    inputs = torch.randn(SAMPLES, 54, device=device)
    labels = torch.randint(7, (SAMPLES,), device=device)
    layers = [nn.Linear(54, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 7)]
    model = nn.Sequential(*layers).to(device)
    return time_steps(
        model, lambda rows: functional.cross_entropy(model(inputs[rows]), labels[rows]), 256, None
    )


def deepar(device: str) -> float:
    inputs = torch.randn(SAMPLES, 36, 48, device=device)
    targets = torch.rand(SAMPLES, 36, device=device)
    lstm, head = nn.LSTM(48, 40, 2, dropout=0.1, batch_first=True), nn.Linear(40, 3)

    def loss_of(rows: Tensor) -> Tensor:
        center, spread, freedom = head(lstm(inputs[rows])[0]).unbind(2)
        law = torch.distributions.StudentT(
            2 + functional.softplus(freedom), center, functional.softplus(spread), False
        )
        likelihoods: Tensor = law.log_prob(targets[rows])  # type: ignore[no-untyped-call]
        return -likelihoods.mean()

    return time_steps(nn.ModuleList([lstm, head]).to(device), loss_of, 64, 10)


def main() -> None:
    device, times = sys.argv[1:]
    torch.backends.cudnn.allow_tf32 = False  # As in Muster.
    torch.set_num_threads(1)
    own = dict(map(str.split, Path(times).read_text().splitlines()))
    for workload in (covertype, deepar):
        peer, muster = workload(device), float(own[workload.__name__])
        verdict = "met" if peer / muster >= TARGET else "MISSED"
        print(
            f"{workload.__name__:<10} Muster {muster * 1e6:7.0f} us, eager {peer * 1e6:7.0f} us:"
            f" {peer / muster:.2f}x",
            f"  target >= {TARGET} {verdict}" if device.startswith("cuda") else "",
        )


if __name__ == "__main__":
    main()
