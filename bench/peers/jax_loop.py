"""JAX at its best: jax_loop.py TABLE EPOCHS BATCH_SIZE.

A whole epoch is one compiled scan, and compiling is not timed. Pin it to one core.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import numpy as np
import optax

from bench.peers import example_tables

# Arrays, and trees of them. JAX is in an environment of its own, which the type checker lacks.
Tree = Any


def step_of(loss_of: Callable[..., Tree], optimizer: Tree) -> Callable[[Tree, Tree], Tree]:
    """Returns a step as lax.scan takes it. The state is the weights and the optimizer's."""

    def step(state: Tree, batch: Tree) -> Tree:
        weights, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, *batch)
        changes, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, changes), moments), loss

    return step


def loss_of(weights: Tree, x: Tree, y: Tree) -> Tree:
    for matrix, bias in weights[:-1]:
        x = jax.nn.relu(x @ matrix + bias)
    logits = x @ weights[-1][0] + weights[-1][1]
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def main() -> None:
    table, epochs, size = example_tables.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    random, rows = np.random.default_rng(0), len(table.x)
    whole, steps = rows // size * size, -(-rows // size)
    weights = [
        [random.uniform(-1, 1, shape).astype("float32") / m**0.5 for shape in ((m, n), n)]
        for m, n in pairwise(table.widths)
    ]
    optimizer = optax.adam(
        optax.exponential_decay(1e-3, 100 * steps, table.lr_gamma, staircase=True)
    )
    if max(table.widths) <= 64:  # One flat update is faster only where the calls cost the most.
        optimizer = optax.flatten(optimizer)
    step = step_of(loss_of, optimizer)

    def epoch(state: Tree, x: Tree, y: Tree, order: Tree) -> Tree:
        batches = order[:whole].reshape(-1, size)
        state, losses = jax.lax.scan(step, state, (x[batches], y[batches]))
        if whole < rows:
            state, _ = step(state, (x[order[whole:]], y[order[whole:]]))
        return state, losses.mean()

    state, x, y = jax.device_put(((weights, optimizer.init(weights)), table.x, table.y))
    order = np.arange(rows, dtype="int32")
    compiled = jax.jit(epoch, donate_argnums=0).lower(state, x, y, order).compile()
    start = time.perf_counter()
    for _ in range(epochs):
        state, loss = compiled(state, x, y, random.permutation(order))
    last = float(loss)
    print(json.dumps({"fit": time.perf_counter() - start, "steps": epochs * steps, "loss": last}))


if __name__ == "__main__":
    main()
