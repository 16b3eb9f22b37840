"""Tensors of the shapes and types that a job will give a model, for exports to trace."""

from dataclasses import dataclass, replace
from typing import Any

import torch

ROWS = 5


@dataclass(frozen=True)
class Example:
    tensor: torch.Tensor
    shape: tuple[int, ...]  # Of one sample, with -1 for a side of any length.

    def describe(self, name: str) -> str:
        sides = ", ".join(["batch", *map(str, self.shape)]).replace("-1", "any")
        return f"{name} as {str(self.tensor.dtype).removeprefix('torch.')} [{sides}]"


@dataclass(frozen=True)
class Planned:
    """What a job's data will be."""

    answer: Any  # Of a dry run.
    lengths: dict[str, int]  # A usual one for each column whose arrays have a side of any length.
    target_shape: tuple[int, ...]  # Of one sample, as the source has it.
    target_dtype: str | None  # None if the job has no target.
    hard_labels: bool  # Held-out targets are one-hot, and their source had them as labels.

    def inputs(self, model: Any) -> dict[str, Example]:
        """By column. The feature vector's is empty."""
        examples = {
            each.column: self._zeros(model, each.column, tuple(each.shape), each.dtype)
            for each in self.answer.spec.model.inputs
        }
        return examples or {"": self._zeros(model, "", (self.answer.feature_vector,), "float32")}

    def target_column(self) -> str:
        data = self.answer.spec.data
        return str(data.targets[0].column if data.targets else data.target)

    def target(self, model: Any) -> Example:
        """As a model that returns its loss takes it."""
        data = self.answer.spec.data
        dtype = "int64" if data.task == "classification" else "float32"
        given = self.target_dtype if data.targets else dtype
        return self._zeros(model, self.target_column(), self.target_shape, given or dtype)

    def targets_to_try(self, model: Any) -> list[Example]:
        """The forms in which a function may want its target, with the source's own first."""
        if self.target_dtype is None:
            first = next(iter(self.inputs(model).values()))
        else:
            first = self._zeros(model, self.target_column(), self.target_shape, self.target_dtype)
        given = torch.float32 if first.tensor.is_floating_point() else first.tensor.dtype
        classes = self.answer.spec.data.task == "classification" and first.shape in ((), (1,))
        whole = classes or given != torch.float32
        forms = [first]
        if first.shape == ():
            forms.append(Example(first.tensor.unsqueeze(1), (1,)))
        elif first.shape == (1,) and self.target_dtype is not None:
            forms.append(Example(first.tensor.squeeze(1), ()))
        dtypes = dict.fromkeys([given, *[torch.int64] * whole, torch.float32])
        return [replace(form, tensor=form.tensor.to(dtype)) for form in forms for dtype in dtypes]

    def _zeros(self, model: Any, column: str, shape: tuple[int, ...], dtype: str) -> Example:
        weight = next((p for p in model.parameters() if p.is_floating_point()), torch.zeros(()))
        kind = weight.dtype if dtype == "float32" else getattr(torch, dtype)
        sides = [self.lengths[column] if side == -1 else side for side in shape]
        return Example(torch.zeros((ROWS, *sides), dtype=kind, device=weight.device), shape)
