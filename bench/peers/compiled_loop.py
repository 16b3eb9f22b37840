"""torch.compile at its best: a whole step, with its optimizer, is one graph.

Compiling is not timed.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers import workload

Weights = dict[str, Tensor]


@dataclass
class Adam:
    """With decoupled decay, and any clipping of the gradients' norm."""

    beta2: float = 0.999
    decay: float = 0
    clip: float | None = None


def compile_step(
    loss_of: Callable[..., Tensor], weights: Weights, adam: Adam
) -> Callable[..., Tensor]:
    """Returns step(lr, *batch), which changes `weights` and returns the loss."""
    moments = {name: (torch.zeros_like(w), torch.zeros_like(w)) for name, w in weights.items()}
    count = torch.zeros(())

    def step(lr: Tensor, *batch: Tensor) -> Tensor:
        gradients, loss = torch.func.grad_and_value(loss_of)(weights, *batch)
        scale: Tensor | float = 1.0
        if adam.clip:
            norm = torch.stack([each.square().sum() for each in gradients.values()]).sum().sqrt()
            scale = (adam.clip / (norm + 1e-6)).clamp_max(1)
        count.add_(1)
        root = (1 - adam.beta2**count).sqrt()
        size = lr * root / (1 - 0.9**count)
        for name, (first, second) in moments.items():
            gradient = gradients[name] * scale
            first.lerp_(gradient, 0.1)
            second.lerp_(gradient * gradient, 1 - adam.beta2)
            change = size * first / (second.sqrt() + 1e-8 * root)
            weights[name].mul_(1 - lr * adam.decay).sub_(change)
        return torch.as_tensor(loss)

    return torch.compile(step, dynamic=False, fullgraph=True, options={"cpp_wrapper": True})


def main() -> None:
    job = workload.from_command_line()
    weights = {name: weight.detach() for name, weight in job.model.named_parameters()}

    def loss_of(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(torch.func.functional_call(job.model, weights, x), y)

    step = compile_step(loss_of, weights, Adam())
    for rows in (job.batch_size, len(job.x) % job.batch_size or job.batch_size):
        step(torch.zeros(()), job.x[:rows].clone(), job.y[:rows].clone())

    start, steps = time.perf_counter(), 0
    for epoch in range(job.epochs):
        order, lr = torch.randperm(len(job.x)), torch.tensor(1e-3 * job.lr_gamma ** (epoch // 100))
        xs, ys = (torch.split(values[order], job.batch_size) for values in (job.x, job.y))
        losses = [step(lr, x, y) for x, y in zip(xs, ys, strict=True)]
        steps += len(losses)
    workload.report(time.perf_counter() - start, steps, torch.stack(losses).mean().item())


if __name__ == "__main__":
    main()
