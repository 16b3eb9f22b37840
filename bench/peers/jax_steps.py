"""Times a built-in model's step in JAX: jax_steps.py RESULTS STEPS.

It is at its best: batches and dropout's masks made beforehand, and many steps in one compiled scan.
Pin it to one core.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import optax

from bench.peers.built_in_shapes import BATCHES, CODE, LEVELS, BuiltIn
from bench.peers.jax_loop import Tree, step_of


def layer(weights: Tree, name: str, x: Tree) -> Tree:
    return x @ weights[f"{name}.weight"] + weights.get(f"{name}.bias", 0)


def dropout(network: BuiltIn, x: Tree) -> Tree:
    """One mask serves all steps, since JAX's random numbers are slow on a CPU."""
    rate = network.model["dropout"]
    if rate == 0:
        return x
    return x * ((network.random.random(x.shape) >= rate) / (1 - rate)).astype("float32")


def tabular(network: BuiltIn) -> Callable[..., Tree]:
    model = network.model
    middles, slopes = network.ramp_shapes()

    def loss_of(weights: Tree, x: Tree, labels: Tree) -> Tree:
        z = x.T[:, :, None]
        frequency, phase = (
            weights[f"numbers.{name}"].T[:, None] for name in ("frequency", "phase")
        )
        sums = jnp.cos(z * frequency + phase) @ weights["numbers.waves"].transpose(2, 0, 1)
        ramps = jnp.clip((z - middles) * slopes, -0.5, 0.5)
        sums += ramps @ weights["numbers.ramps"].transpose(2, 0, 1)
        embedded = jnp.concatenate([z, sums], 2) * weights["numbers.gain"][:, None, None]
        x = embedded.transpose(1, 2, 0).reshape(len(x), -1)
        for number in range(len(model["hidden"])):
            x = layer(weights, f"layers.{number}", x)
            bend = getattr(jax.nn, model["activation"])(x) - x
            x = dropout(network, x + weights[f"layers.{number}.share"] * bend)
        logits = layer(weights, f"layers.{len(model['hidden'])}", x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    return loss_of


def direct(network: BuiltIn) -> Callable[..., Tree]:
    model = network.model
    horizon = model["prediction_length"]

    def loss_of(weights: Tree, inputs: Tree, steps: Tree, targets: Tree) -> Tree:
        state = layer(weights, "input", inputs)
        for block in range(model["layers"]):
            units = dropout(network, jax.nn.relu(layer(weights, f"blocks.{block}.up", state)))
            state += layer(weights, f"blocks.{block}.down", units)
        codes = layer(weights, "codes", state).reshape(-1, horizon, CODE)
        mix = 0.3 * (layer(weights, "mix", state) + layer(weights, "skip", inputs))[:, :, None]
        shifts, gates, spread = mix[:, :horizon], mix[:, horizon:-1], mix[:, -1:]
        units = jax.nn.relu(layer(weights, "step.hidden", jnp.concatenate([codes, steps], 2)))
        offsets = layer(weights, "step.knots", units) * jnp.exp(jnp.clip(spread, -7, 4))
        over = targets - (shifts + steps @ gates + offsets)
        return (jax.nn.relu(over) + over * (jnp.array(LEVELS) - 1)).mean()

    return loss_of


def lstm(weights: Tree, number: int, x: Tree) -> Tree:
    """The inputs' products of all steps are one, outside the scan."""
    own = weights[f"rnn.weight_hh_l{number}"]
    bias = weights[f"rnn.bias_ih_l{number}"] + weights[f"rnn.bias_hh_l{number}"]

    def cell(before: Tree, given: Tree) -> Tree:
        admit, keep, fresh, show = jnp.split(given + before[0] @ own, 4, 1)
        state = jax.nn.sigmoid(keep) * before[1] + jax.nn.sigmoid(admit) * jnp.tanh(fresh)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(state)
        return (hidden, state), hidden

    zeros = jnp.zeros((x.shape[1], len(own)))
    return jax.lax.scan(cell, (zeros, zeros), x @ weights[f"rnn.weight_ih_l{number}"] + bias)[1]


def deepar(network: BuiltIn) -> Callable[..., Tree]:
    def loss_of(weights: Tree, x: Tree, targets: Tree) -> Tree:
        for number in range(network.model["layers"]):
            x = lstm(weights, number, dropout(network, x) if number else x)
        center, spread, freedom = jnp.moveaxis(layer(weights, "head", x), 2, 0)
        spread, freedom = jax.nn.softplus(spread), 2 + jax.nn.softplus(freedom)
        return -jax.scipy.stats.t.logpdf(targets, freedom, center, spread).mean()

    return loss_of


def main() -> None:
    network, steps = BuiltIn(Path(sys.argv[1])), int(sys.argv[2])
    weights = {name: w.T if ".weight" in name else w for name, w in network.weights.items()}
    optimizer = optax.adamw(1e-3, b2=network.beta2, weight_decay=network.decay)
    if network.clip:
        optimizer = optax.chain(optax.clip_by_global_norm(network.clip), optimizer)
    losses = {"tabular": tabular, "direct": direct, "deepar": deepar}
    step = step_of(losses[network.model["type"]](network), optimizer)
    state, batches = jax.device_put(((weights, optimizer.init(weights)), network.batches()))
    scan = jax.jit(lambda *both: jax.lax.scan(step, *both), donate_argnums=0)
    state, loss = jax.block_until_ready(scan(state, batches))
    start = time.perf_counter()
    for _ in range(steps // BATCHES):
        state, loss = scan(state, batches)
    last, done = loss.tolist()[-1], steps // BATCHES * BATCHES
    print(json.dumps({"fit": time.perf_counter() - start, "steps": done, "loss": last}))


if __name__ == "__main__":
    main()
