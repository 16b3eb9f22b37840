"""Times a step of the model `direct` in eager PyTorch: eager_direct.py RESULTS STEPS.

The network is the one in a results folder, which has no embeddings. It is at its best: windows cut
beforehand, fused AdamW, and no value read back. The windows are made up, so its loss tells nothing.
"""

import json
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

BATCHES, WARM_STEPS, CODE = 64, 20, 8
LEVELS = torch.tensor(
    [0.01, 0.025, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.975, 0.99]
)


class Direct:
    def __init__(self, folder: Path) -> None:
        self.spec = json.loads((folder / "model.json").read_text())["spec"]
        loaded = load_file(folder / "model.safetensors")
        self.weights = {name: tensor.requires_grad_() for name, tensor in loaded.items()}
        self.horizon = self.spec["model"]["prediction_length"]

    def layer(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(
            x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        )

    def __call__(self, inputs: Tensor, steps: Tensor) -> Tensor:
        state = self.layer("input", inputs)
        for block in range(self.spec["model"]["layers"]):
            units = self.layer(f"blocks.{block}.up", state).relu()
            units = functional.dropout(units, self.spec["model"]["dropout"])
            state = state + self.layer(f"blocks.{block}.down", units)
        codes = self.layer("codes", state).view(-1, self.horizon, CODE)
        mix = 0.3 * (self.layer("mix", state) + self.layer("skip", inputs))
        shifts, gates, spread = mix.unsqueeze(2).tensor_split([self.horizon, -1], 1)
        units = self.layer("step.hidden", torch.cat([codes, steps], 2)).relu()
        return torch.addcmul(
            shifts.baddbmm(steps, gates), self.layer("step.knots", units), spread.clamp(-7, 4).exp()
        )


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # As in Muster.
    network, steps = Direct(Path(sys.argv[1])), int(sys.argv[2])
    weights = list(network.weights.values())
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.95), fused=True)
    size = (BATCHES, network.spec["train"]["batch_size"])
    inputs = torch.randn(*size, network.weights["skip.weight"].shape[1])
    by_step = torch.randn(
        *size, network.horizon, network.weights["step.hidden.weight"].shape[1] - CODE
    )
    targets = torch.randn(*size, network.horizon, 1)
    start = 0.0
    for step in range(-WARM_STEPS, steps):
        if step == 0:
            start = time.perf_counter()
        batch = step % BATCHES
        optimizer.zero_grad()
        over = targets[batch] - network(inputs[batch], by_step[batch])
        loss = (over.relu() + over * (LEVELS - 1)).mean()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights, 1, foreach=True)
        optimizer.step()
    print(json.dumps({"fit": time.perf_counter() - start, "loss": loss.item()}))


if __name__ == "__main__":
    main()
