"""Runs and exports a user's code without noise, and leaves its objects as they were."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class _SoftLabels(TorchFunctionMode):
    """Writes out a cross-entropy with probabilities. PyTorch's own fixes the batch's size."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not functional.cross_entropy or not args[1].is_floating_point():
            return func(*args, **kwargs)
        logits, target = args
        smoothing = kwargs["label_smoothing"]
        terms = -logits.log_softmax(1) * (target * (1 - smoothing) + smoothing / logits.shape[1])
        if kwargs["weight"] is not None:
            terms = terms * kwargs["weight"].view(-1, *[1] * (logits.dim() - 2))
        losses = terms.sum(1)
        return losses if kwargs["reduction"] == "none" else getattr(losses, kwargs["reduction"])()


@contextmanager
def exporting() -> Iterator[None]:
    """What each call of torch.export needs around it."""
    # PyTorch logs a wrong shape at length before it raises.
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    before, logger.disabled = logger.disabled, True
    try:
        with torch.enable_grad(), _SoftLabels(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The tensor attribute.*_flat_weights")
            yield
    finally:
        logger.disabled = before


@contextmanager
def keeping_modes(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        yield
    finally:
        for module, training in modes:
            module.train(training)


@contextmanager
def keeping_buffers(model: torch.nn.Module) -> Iterator[list[str]]:
    """Restores the buffers and PyTorch's generator, and then lists the buffers that had changed."""
    kept = {name: (buffer, buffer.clone()) for name, buffer in model.named_buffers()}
    changed: list[str] = []
    try:
        with torch.random.fork_rng(devices=[]):
            yield changed
    finally:
        modules = dict(model.named_modules())
        for name, (buffer, values) in kept.items():
            path, _, last = name.rpartition(".")
            owner = modules[path]
            if getattr(owner, last) is not buffer or not torch.equal(buffer, values):
                changed.append(name)
                buffer.data.copy_(values)
                setattr(owner, last, buffer)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
