"""Walks a model's nested outputs, and names their tensors as the workers do."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch


def plain(output: Any) -> Any:
    """The output as an export can save it: with dicts for named tuples and dataclasses, and without
    other objects, such as a cache of keys and values."""
    if (fields := _fields_of(output)) is not None:
        parts = {key: plain(value) for key, value in fields.items()}
        return {key: value for key, value in parts.items() if value is not None}
    if isinstance(output, tuple | list):
        return [plain(each) for each in output]
    return output if isinstance(output, torch.Tensor) else None


def map_tensors(output: Any, change: Callable[[str, torch.Tensor], Any], name: str = "") -> Any:
    """A copy of the output, of the same types, with `change(name, tensor)` for each tensor."""

    def inner(key: Any, value: Any) -> Any:
        return map_tensors(value, change, f"{name}.{key}" if name else str(key))

    if (fields := _fields_of(output)) is not None:
        parts = {
            key: inner(key if isinstance(key, str) else place, value)
            for place, (key, value) in enumerate(fields.items())
        }
        named = dataclasses.is_dataclass(output) or hasattr(output, "_asdict")
        return type(output)(**parts) if named else parts
    if isinstance(output, tuple | list):
        return type(output)(inner(place, each) for place, each in enumerate(output))
    return change(name, output) if isinstance(output, torch.Tensor) else None


def _fields_of(output: Any) -> dict[Any, Any] | None:
    if dataclasses.is_dataclass(output):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    if hasattr(output, "_asdict"):
        return dict(output._asdict())
    return output if isinstance(output, dict) else None
