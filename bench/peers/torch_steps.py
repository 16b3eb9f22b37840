"""Times a built-in model's step in PyTorch: torch_steps.py RESULTS STEPS eager|compiled.

It is at its best: batches made beforehand, a fused optimizer, and no value read back.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.built_in_shapes import BATCHES, CODE, LEVELS, BuiltIn
from bench.peers.compiled_loop import Adam, Weights, compile_step
from bench.peers.workload import use_one_thread

WARM_STEPS = 20


def layer(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def tabular(network: BuiltIn) -> Callable[..., Tensor]:
    model = network.model
    middles, slopes = map(torch.tensor, network.ramp_shapes())

    def loss_of(weights: Weights, x: Tensor, labels: Tensor) -> Tensor:
        z = x.T.unsqueeze(2)
        frequency, phase = (
            weights[f"numbers.{name}"].T[:, None] for name in ("frequency", "phase")
        )
        waves = torch.addcmul(phase, z, frequency).cos()
        ramps = ((z - middles) * slopes).clamp(-0.5, 0.5)
        sums = torch.bmm(waves, weights["numbers.waves"].permute(2, 0, 1))
        sums = sums.baddbmm(ramps, weights["numbers.ramps"].permute(2, 0, 1))
        embedded = torch.cat([z, sums], 2) * weights["numbers.gain"][:, None, None]
        x = embedded.permute(1, 2, 0).flatten(1)
        for number in range(len(model["hidden"])):
            x = layer(weights, f"layers.{number}", x)
            active = getattr(functional, model["activation"])(x)
            x = torch.lerp(x, active, weights[f"layers.{number}.share"])
            x = functional.dropout(x, model["dropout"])
        return functional.cross_entropy(layer(weights, f"layers.{len(model['hidden'])}", x), labels)

    return loss_of


def direct(network: BuiltIn) -> Callable[..., Tensor]:
    model, levels = network.model, torch.tensor(LEVELS)
    horizon = model["prediction_length"]

    def loss_of(weights: Weights, inputs: Tensor, steps: Tensor, targets: Tensor) -> Tensor:
        state = layer(weights, "input", inputs)
        for block in range(model["layers"]):
            units = layer(weights, f"blocks.{block}.up", state).relu()
            units = functional.dropout(units, model["dropout"])
            state = state + layer(weights, f"blocks.{block}.down", units)
        codes = layer(weights, "codes", state).view(-1, horizon, CODE)
        mix = 0.3 * (layer(weights, "mix", state) + layer(weights, "skip", inputs))
        shifts, gates, spread = mix.unsqueeze(2).tensor_split([horizon, -1], 1)
        units = layer(weights, "step.hidden", torch.cat([codes, steps], 2)).relu()
        offsets = layer(weights, "step.knots", units)
        knots = torch.addcmul(shifts.baddbmm(steps, gates), offsets, spread.clamp(-7, 4).exp())
        over = targets - knots
        return (over.relu() + over * (levels - 1)).mean()

    return loss_of


def student_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    center, spread, freedom = outputs.unbind(2)
    spread, freedom = functional.softplus(spread), 2 + functional.softplus(freedom)
    tail = (freedom + 1) / 2 * (((targets - center) / spread) ** 2 / freedom).log1p()
    norm = (freedom / 2).lgamma() - ((freedom + 1) / 2).lgamma() + freedom.log() / 2
    return (tail + norm + spread.log()).mean()


def deepar(network: BuiltIn, compiled: bool) -> Callable[..., Tensor]:
    """torch.compile leaves an LSTM to oneDNN's kernel, so only what follows it is compiled."""
    model = network.model
    head_loss = torch.compile(student_loss) if compiled else student_loss
    parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    names = [f"rnn.{part}_l{number}" for number in range(model["layers"]) for part in parts]

    def loss_of(weights: Weights, inputs: Tensor, targets: Tensor) -> Tensor:
        state = [torch.zeros(model["layers"], inputs.shape[1], model["hidden"][0])] * 2
        own, settings = [weights[name] for name in names], (model["layers"], model["dropout"])
        outputs = torch.lstm(inputs, state, own, True, *settings, True, False, False)[0]
        return head_loss(layer(weights, "head", outputs), targets)

    return loss_of


def eager_step(
    loss_of: Callable[..., Tensor], weights: Weights, adam: Adam
) -> Callable[..., Tensor]:
    parameters = [weight.requires_grad_() for weight in weights.values()]
    optimizer = torch.optim.AdamW(
        parameters, betas=(0.9, adam.beta2), weight_decay=adam.decay, fused=True
    )

    def step(_lr: Tensor, *batch: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = loss_of(weights, *batch)
        torch.autograd.backward(loss)
        if adam.clip:
            torch.nn.utils.clip_grad_norm_(parameters, adam.clip, foreach=True)
        optimizer.step()
        return loss

    return step


def main() -> None:
    use_one_thread()
    network, steps, compiled = BuiltIn(Path(sys.argv[1])), int(sys.argv[2]), sys.argv[3] != "eager"
    weights = {name: torch.tensor(values) for name, values in network.weights.items()}
    adam, kind = Adam(network.beta2, network.decay, network.clip), network.model["type"]
    if kind == "deepar":
        step = eager_step(deepar(network, compiled), weights, adam)
    else:
        loss_of = (tabular if kind == "tabular" else direct)(network)
        step = (compile_step if compiled else eager_step)(loss_of, weights, adam)
    columns = [[torch.tensor(batch) for batch in values] for values in network.batches()]
    batches, lr, start = list(zip(*columns, strict=True)), torch.tensor(1e-3), 0.0
    for number in range(-WARM_STEPS, steps):
        if number == 0:
            start = time.perf_counter()
        loss = step(lr, *batches[number % BATCHES])
    print(json.dumps({"fit": time.perf_counter() - start, "steps": steps, "loss": loss.item()}))


if __name__ == "__main__":
    main()
