"""Refuses gradients that are written in Python, which an export would silently leave out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.utils._pytree import tree_leaves

from muster._errors import BadInput


def refuse_hooks(model: torch.nn.Module, key: str) -> None:
    hooked = [
        name or f"the {key}"
        for name, module in model.named_modules()
        if module._backward_hooks or module._backward_pre_hooks
    ] + [
        name
        for name, parameter in model.named_parameters()
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks
    ]
    if hooked:
        raise BadInput(
            f"{key}: {hooked[0]} has a backward hook, which workers cannot run; remove it"
        )


@contextmanager
def refusing_functions(model: torch.nn.Module) -> Iterator[None]:
    """Raises if a call of `model` within the block goes through an `autograd.Function`."""
    found: list[str] = []
    with model.register_forward_hook(lambda _, __, output: found.extend(_functions_behind(output))):
        yield
    _refuse(found, "model")


def refuse_functions_behind(result: torch.Tensor, key: str) -> None:
    _refuse(list(_functions_behind(result)), key)


def _refuse(found: list[str], key: str) -> None:
    if found:
        raise BadInput(
            f"{key}: {found[0]} is written in Python, which workers cannot run. Use operators: "
            "x + (f(x) - x).detach() passes the gradient straight through f."
        )


def _functions_behind(output: Any) -> Iterator[str]:
    pending: list[Any] = [getattr(leaf, "grad_fn", None) for leaf in tree_leaves(output)]
    seen = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending.extend(before for before, _ in node.next_functions)
            if isinstance(node, BackwardCFunction):
                yield f"{type(node).__name__.removesuffix('Backward')}.backward"
