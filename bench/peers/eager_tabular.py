"""Times a step of the model `tabular` in eager PyTorch: eager_tabular.py RESULTS STEPS.

The network is the one in a results folder, which has only numbers. It is at its best: data in
memory, fused AdamW, and no value read back. The rows are made up, so its loss tells nothing.
"""

import json
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

SAMPLES, WARM_STEPS = 16384, 20


class Tabular:
    def __init__(self, folder: Path) -> None:
        self.spec = json.loads((folder / "model.json").read_text())["spec"]
        self.weights = load_file(folder / "model.safetensors")
        for tensor in self.weights.values():
            tensor.requires_grad_()
        ramps, _, self.numbers = self.weights["numbers.ramps"].shape
        self.middles = torch.randn(self.numbers, 1, ramps)
        self.slopes = torch.rand(self.numbers, 1, ramps)

    def embed(self, x: Tensor) -> Tensor:
        weights, z = self.weights, x.T.unsqueeze(2)
        frequency, phase = (
            weights[f"numbers.{name}"].T[:, None] for name in ("frequency", "phase")
        )
        waves = torch.addcmul(phase, z, frequency).cos()
        ramps = ((z - self.middles) * self.slopes).clamp(-0.5, 0.5)
        sums = torch.bmm(waves, weights["numbers.waves"].permute(2, 0, 1))
        sums = sums.baddbmm(ramps, weights["numbers.ramps"].permute(2, 0, 1))
        embedded = torch.cat([z, sums], 2) * weights["numbers.gain"][:, None, None]
        return embedded.permute(1, 2, 0).flatten(1)

    def __call__(self, x: Tensor) -> Tensor:
        model, x = self.spec["model"], self.embed(x)
        for layer in range(len(model["hidden"]) + 1):
            weight, bias = (self.weights[f"layers.{layer}.{name}"] for name in ("weight", "bias"))
            x = functional.linear(x, weight, bias)
            if (share := self.weights.get(f"layers.{layer}.share")) is not None:
                active = getattr(functional, model["activation"])(x)
                x = functional.dropout(torch.lerp(x, active, share), model["dropout"])
        return x


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # As in Muster.
    network, steps = Tabular(Path(sys.argv[1])), int(sys.argv[2])
    optimizer = torch.optim.AdamW(network.weights.values(), betas=(0.9, 0.95), fused=True)
    inputs = torch.randn(SAMPLES, network.numbers)
    labels = torch.randint(network(inputs[:1]).shape[1], (SAMPLES,))
    batches = torch.split(torch.randperm(SAMPLES), network.spec["train"]["batch_size"])
    start = 0.0
    for step in range(-WARM_STEPS, steps):
        if step == 0:
            start = time.perf_counter()
        rows = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(inputs[rows]), labels[rows])
        torch.autograd.backward(loss)
        optimizer.step()
    print(json.dumps({"fit": time.perf_counter() - start, "loss": loss.item()}))


if __name__ == "__main__":
    main()
