"""Finds a job's target and task in its first rows, if `submit` was not told them."""

import re
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from muster._columns import Column
from muster._errors import BadInput
from muster._sources import Chunk

if TYPE_CHECKING:
    from muster._torch.arguments import Signature

TARGET_NAMES = ("labels", "label", "targets", "target", "y")
# Keys that imply classification, and all those that speak of one of Muster's own losses.
_CLASS_KEYS = ("label_smoothing", "ignore_index", "class_weights", "balance_classes")
_LOSS_KEYS = (*_CLASS_KEYS, "weight")


def is_unnamed(column: str) -> bool:
    """Whether a column has only its place for a name, as the parts of a tuple do."""
    return re.fullmatch(r"(c\d+)?", column) is not None


def target_columns(spec: Any) -> list[str]:
    data = spec.data
    return [data.target] if data.HasField("target") else [each.column for each in data.targets]


def takes_target(signature: "Signature | None") -> bool:
    """Whether a user's module has an argument with a target's name."""
    return signature is not None and not set(TARGET_NAMES).isdisjoint(signature.names)


def may_find_target(spec: Any) -> bool:
    data = spec.data
    series = data.HasField("series") or spec.model.HasField("prediction_length")
    return not (target_columns(spec) or series or data.task == "forecast")


def settle_target(
    spec: Any, first: Chunk, signature: "Signature | None", *, regresses: bool
) -> None:
    """Fills in the target, the task and the loss that a PyTorch loop over such items implies.

    `signature` is of a user's module, and `regresses` says that its loss compares numbers.
    """
    data, train = spec.data, spec.train
    names_target = takes_target(signature)
    found = _find_target(spec, first, signature, names_target) if may_find_target(spec) else None
    if found is not None:
        data.target = found
    if regresses and target_columns(spec) and not data.HasField("task"):
        data.task = "regression"
    if (column := first.get(data.target) if data.HasField("target") else None) is None:
        return
    array = column.shape not in ((), (1,))
    given = {field.name for part in (data, train) for field, _ in part.ListFields()}
    if signature is not None and names_target and "loss" not in given:
        # Hugging Face's models shift their `labels`, which the y of a pair has been already.
        place = signature.names[len(first) - 1 : len(first)]
        passed = data.target in signature.names or not set(TARGET_NAMES).isdisjoint(place)
        if passed if array else found and given.isdisjoint(_LOSS_KEYS):
            train.loss = "model"
    if array and names_target and train.loss in ("", "cross_entropy"):
        _refuse_copying(first, data.target)
    if array and found and signature is not None and not train.HasField("loss"):
        _refuse_probabilities(column)
    by_type = train.loss == "function" or (found and _has_arrays(first))
    implied = train.loss not in ("", "model", "function") or not given.isdisjoint(_CLASS_KEYS)
    if by_type and not array and not implied and "task" not in given and (task := _task_of(column)):
        data.task = task


def _find_target(
    spec: Any, first: Chunk, signature: "Signature | None", names_target: bool
) -> str | None:
    data = spec.data
    roles = {*data.features, *data.ignore, data.weight, data.validation.by, data.test.by}
    roles |= {each.column for each in spec.model.inputs}
    if len(first) < 2 or (spec.train.loss == "model" and not names_target):
        return None
    # A model may take all the parts of an item, as one that compares two views does.
    if signature is not None and not names_target and len(signature.required) >= len(first):
        return None
    last = list(first)[-1]
    if is_unnamed(last) and (len(first) == 2 or _has_arrays(first)):
        return None if last in roles else last
    # In a table, a column named y may well be a feature.
    named = (name for name in TARGET_NAMES if name in first and name not in roles)
    return next(named, None) if _has_arrays(first) else None


def _refuse_copying(first: Chunk, target: str) -> None:
    """A language model's labels may be its input, which only its own loss shifts."""
    labels = first[target]
    for name, column in first.items():
        if name == target or column.shape != labels.shape or labels.dtype != "int64":
            continue
        ours, theirs = (each.values.flatten().to_numpy(False) for each in (labels, column))
        if ours.shape == theirs.shape and ours.max() > 1 and (ours == theirs)[ours >= 0].all():
            raise BadInput(
                f'loss: "{target}" equals "{name}", so a cross-entropy would teach the model to '
                'copy. Pass loss="model" if the model shifts its labels, or else a function.'
            )


def _refuse_probabilities(column: Column) -> None:
    if len(column.shape) != 1 or -1 in column.shape or column.dtype != "float32":
        return
    rows = column.values.flatten().to_numpy(False).reshape(-1, *column.shape)
    if (rows >= 0).all() and (abs(rows.sum(1) - 1) < 1e-4).all():
        raise BadInput(
            "loss: is required, since each target may be the probabilities of classes. "
            'Pass nn.CrossEntropyLoss() if so, and otherwise "bce" or "mse".'
        )


def _has_arrays(chunk: Chunk) -> bool:
    return any(each.shape or each.values.type == pa.large_binary() for each in chunk.values())


def _task_of(column: Column) -> str | None:
    """As in PyTorch, whole numbers are classes. Floats may be too, if they are only 0 and 1."""
    if column.tensor_type() != "float32":
        return "classification"
    values = column.values.flatten() if column.shape else column.values
    return None if set(values.unique().to_pylist()) <= {0, 1, None} else "regression"
