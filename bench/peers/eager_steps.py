"""Times a model's step in PyTorch, eager and then compiled: eager_steps.py DEVICE MODEL.

It is at its best: data on the device, fused Adam, and no value read back. The built-in models have
the shapes of bench/device_steps.cc.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.peers import networks

SAMPLES, WARM_STEPS, SECONDS = 8192, 5, 1


@dataclass
class Workload:
    model: nn.Module
    inputs: Tensor
    targets: Tensor
    batch: int
    loss_of: Callable[[Tensor, Tensor], Tensor]
    clip: float | None = None


def classifier(model: nn.Module, inputs: Tensor, labels: Tensor, batch: int) -> Workload:
    return Workload(
        model, inputs, labels, batch, lambda x, y: functional.cross_entropy(model(x), y)
    )


def covertype() -> Workload:
    layers = [nn.Linear(54, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 7)]
    inputs, labels = torch.randn(SAMPLES, 54), torch.randint(7, (SAMPLES,))
    return classifier(nn.Sequential(*layers), inputs, labels, 256)


def deepar() -> Workload:
    lstm, head = nn.LSTM(48, 40, 2, dropout=0.1, batch_first=True), nn.Linear(40, 3)

    def loss_of(inputs: Tensor, targets: Tensor) -> Tensor:
        center, spread, freedom = head(lstm(inputs)[0]).unbind(2)
        law = torch.distributions.StudentT(
            2 + functional.softplus(freedom), center, functional.softplus(spread)
        )
        likelihoods: Tensor = law.log_prob(targets)  # type: ignore[no-untyped-call]
        return -likelihoods.mean()

    inputs, targets = torch.randn(SAMPLES, 36, 48), torch.rand(SAMPLES, 36)
    return Workload(nn.ModuleList([lstm, head]), inputs, targets, 64, loss_of, clip=10)


def users_model(name: str, device: str) -> tuple[nn.Module, Tensor, Tensor, int]:
    """Returns the model, its inputs and labels, and the size of a batch."""
    if name == "resnet18":
        from torchvision.models import resnet18  # It is slow to import, and only the kit has it.

        side, batch = (64, 8) if device == "cpu" else (224, 64)
        images = torch.rand(4 * batch, 3, side, side)
        return resnet18(num_classes=10), images, torch.arange(len(images)) % 10, batch
    # The LSTM without dropout shows what Muster's seeding of cuDNN's dropout costs.
    model = networks.Recurrent(0) if name == "lstm_no_dropout" else networks.SMALL[name](0.1)
    return model, torch.rand(SAMPLES, 1, 8, 8), torch.arange(SAMPLES) % 10, 64


def step_seconds(work: Workload, device: str) -> float:
    parameters = list(work.model.to(device).parameters())
    optimizer = torch.optim.Adam(parameters, fused=True)
    inputs, targets = work.inputs.to(device), work.targets.to(device)
    batches = torch.split(torch.randperm(len(inputs), device=device), work.batch)

    def train(steps: int) -> float:
        start = time.perf_counter()
        for step in range(steps):
            rows = batches[step % len(batches)]
            optimizer.zero_grad()
            loss = work.loss_of(inputs[rows], targets[rows])
            torch.autograd.backward(loss)
            if work.clip:
                nn.utils.clip_grad_norm_(parameters, work.clip)
            optimizer.step()
        loss.item()
        return (time.perf_counter() - start) / steps

    train(WARM_STEPS)
    return train(max(WARM_STEPS, int(SECONDS / train(WARM_STEPS))))


def main() -> None:
    device, name = sys.argv[1:]
    torch.backends.cudnn.allow_tf32 = False  # As in Muster.
    torch.distributions.Distribution.set_default_validate_args(False)  # It would read values back.
    torch.set_num_threads(1)
    built_in = {"covertype": covertype, "deepar": deepar}
    work = built_in[name]() if name in built_in else classifier(*users_model(name, device))
    print(json.dumps({"eager": step_seconds(work, device)}))
    compiled = replace(work, loss_of=torch.compile(work.loss_of, mode="reduce-overhead"))
    print(json.dumps({"compiled": step_seconds(compiled, device)}))


if __name__ == "__main__":
    main()
