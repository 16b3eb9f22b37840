"""What the peers need to time a built-in model's step: its network, and made-up batches.

The network is the one in a results folder, which has no categories. Its loss tells nothing.
"""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

BATCHES, CODE = 50, 8
LEVELS = [0.01, 0.025, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.975, 0.99]


class BuiltIn:
    def __init__(self, folder: Path) -> None:
        spec = json.loads((folder / "model.json").read_text())["spec"]
        self.model, train = spec["model"], spec["train"]
        self.weights = load_file(folder / "model.safetensors")
        self.clip = train.get("clip_norm")
        self.decay = train["optimizer"].get("weight_decay", 0)
        self.beta2 = train["optimizer"].get("betas", [0.9, 0.999])[1]
        self.batch_size = train["batch_size"]
        self.random = np.random.default_rng(0)

    def draw(self, *shape: int) -> NDArray[np.float32]:
        return self.random.standard_normal(shape, np.float32)

    def batches(self) -> list[NDArray[np.generic]]:
        """The arguments of the model's loss, each with a first dimension of BATCHES."""
        size, weights, model = (BATCHES, self.batch_size), self.weights, self.model
        if model["type"] == "tabular":
            classes = len(weights[f"layers.{len(model['hidden'])}.bias"])
            numbers = self.draw(*size, len(weights["numbers.gain"]))
            return [numbers, self.random.integers(classes, size=size)]
        horizon = model["prediction_length"]
        if model["type"] == "direct":
            return [
                self.draw(*size, weights["skip.weight"].shape[1]),
                self.draw(*size, horizon, weights["step.hidden.weight"].shape[1] - CODE),
                self.draw(*size, horizon, 1),
            ]
        steps = model["context_length"] + horizon
        inputs = self.draw(BATCHES, steps, self.batch_size, weights["rnn.weight_ih_l0"].shape[1])
        return [inputs, self.draw(BATCHES, steps, self.batch_size)]

    def ramp_shapes(self) -> list[NDArray[np.float32]]:
        """The middles and the slopes of `tabular`'s ramps."""
        ramps, _, numbers = self.weights["numbers.ramps"].shape
        return [self.draw(numbers, 1, ramps), abs(self.draw(numbers, 1, ramps))]
