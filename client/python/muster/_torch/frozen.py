"""Finds what an export would freeze: Python's random numbers, and attributes that count."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from muster._errors import BadInput

# A rare branch may take many traces to show.
_MOST_TRACES = 16
_MOST_SECONDS = 20
_MANY_STEPS = 1_000_001

_Numbers = dict[tuple[str, str], Any]  # By module and attribute.


@dataclass
class _Trace:
    program: Any = None
    changed: _Numbers = field(default_factory=dict)  # What `forward` left in its attributes.
    drew: bool = False  # From Python's or NumPy's global generator.


def export_steadily(model: torch.nn.Module, export: Callable[[], Any], key: str) -> Any:
    """Returns what `export` does, and refuses a module for which that varies. `key` names it."""
    subject = "model: forward" if key == "model" else f"{key}: it"
    start = _numbers(model)
    began = time.monotonic()
    first = _trace(model, export, {})
    for _ in range(_MOST_TRACES if first.drew else 1):
        if not _same(first.program, _trace(model, export, {}).program):
            raise BadInput(
                f"{subject} does not do the same twice, and an export would freeze one way. "
                "Draw random numbers with torch, not with random or NumPy, choose with "
                "torch.where, and keep counters in buffers."
            )
        if time.monotonic() - began > _MOST_SECONDS:
            break
    later = {
        key: start[key] + _MANY_STEPS * (now - start[key]) for key, now in first.changed.items()
    }
    for numbers in [first.changed, later] if first.changed else []:
        other = _Trace()
        with suppress(BadInput):  # The attribute may be the size of a cache.
            other = _trace(model, export, numbers)
        counts = other.changed.keys() & numbers.keys()
        if counts and not _same(first.program, other.program):
            name = ".".join(filter(None, min(counts)))
            raise BadInput(
                f"{subject} depends on self.{name}, which it changes, and an export would "
                "freeze that. Keep it in a buffer: use register_buffer, and change it in place."
            )
    return first.program


def _numbers(model: torch.nn.Module) -> _Numbers:
    return {
        (path, name): value
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if type(value) in (int, float)
    }


def _generators() -> Any:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2:]


def _trace(model: torch.nn.Module, export: Callable[[], Any], numbers: _Numbers) -> _Trace:
    """Exports with these attributes set, and leaves all as they were."""

    def assign(values: _Numbers) -> None:
        for (path, name), value in values.items():
            vars(model.get_submodule(path))[name] = value

    trace, kept, generators = _Trace(), _numbers(model), []

    def before(*_: Any) -> None:
        generators.append(_generators())

    # An export may put attributes back itself, so they are read before it ends.
    def after(*_: Any) -> None:
        given = kept | numbers
        now = _numbers(model)
        trace.changed = {key: now[key] for key in given if now.get(key, given[key]) != given[key]}
        trace.drew = generators[-1] != _generators()

    hooks = [model.register_forward_pre_hook(before), model.register_forward_hook(after)]
    assign(numbers)
    try:
        trace.program = export()
    finally:
        assign(kept)
        for hook in hooks:
            hook.remove()
    return trace


def _same(one: Any, other: Any) -> bool:
    def code(program: Any) -> list[str]:
        return [getattr(part, "code", "") for part in program.graph_module.modules()]

    def equal(a: Any, b: Any) -> bool:
        if a is b or not isinstance(a, torch.Tensor):
            return True
        return bool(a.shape == b.shape and ((a == b) | ((a != a) & (b != b))).all())

    return code(one) == code(other) and all(
        map(equal, one.constants.values(), other.constants.values())
    )
