"""Describes the tensors that a user's model takes, from what its sources have shown."""

import math
from typing import TYPE_CHECKING, Any

from muster._keys import fill
from muster._targets import target_columns
from muster._upload import Uploader

if TYPE_CHECKING:
    from muster._torch.arguments import Signature


def describe_inputs(uploader: Uploader, signature: "Signature | None") -> list[str]:
    """Features that the model names, or that are all arrays, are a tensor each. Returns notices."""
    spec, features, shapes = uploader.spec, uploader.features, uploader.shapes
    model, data = spec.model, spec.data
    notices = []
    columns = None
    if not model.inputs and signature is not None and not data.categorical:
        columns = _named_features(uploader, signature)
    if columns is not None and (unused := [name for name in features if name not in columns]):
        notices.append(f"left out {', '.join(unused)}, which forward does not name")
    if columns is None and not model.inputs and shapes.keys() >= set(features):
        columns = features
    if columns is not None:
        inputs = [{"column": name, "dtype": uploader.dtypes[name]} for name in columns]
        fill(model, {"inputs": inputs}, "model")
        del data.features[:], data.ignore[:]
    if data.target in shapes and all(each.column != data.target for each in model.inputs):
        data.targets.add(column=data.target)
        data.ClearField("target")
    for each in [*model.inputs, *(data.targets if len(data.targets) == 1 else ())]:
        if each.column not in shapes:
            continue
        shape = shapes[each.column]
        if each.HasField("pad") and -1 not in shape:
            shape = (-1, *shape[1:])
        each.shape[:] = list(each.shape or shape)
        each.dtype = each.dtype or uploader.dtypes[each.column]
    for each in model.inputs:
        # A loader pads its own batches, so this only applies to rows from elsewhere.
        if -1 in each.shape and data.train.reading.own_batches and not each.HasField("pad"):
            labels = each.column == data.target or each.column.endswith("labels")
            each.pad = -100 if labels and each.dtype == "int64" else 0
    return notices


def example_lengths(uploader: Uploader) -> dict[str, int]:
    """For each tensor that has a side of any length, one that the data might have."""
    lengths = {}
    for each in [*uploader.spec.model.inputs, *uploader.spec.data.targets]:
        middle = sum(uploader.sizes.get(each.column, ())) // 2
        lengths[each.column] = max(2, middle // max(1, abs(math.prod(each.shape))))
    return lengths


def target_form(uploader: Uploader) -> tuple[tuple[int, ...], str | None]:
    """The shape and the type of one sample's target, as the source has it."""
    targets: Any = uploader.spec.data.targets
    if len(targets) == 1 and targets[0].shape:
        return tuple(targets[0].shape), targets[0].dtype or "float32"
    if targets:
        return (
            sum(math.prod(uploader.shapes.get(each.column, ())) for each in targets),
        ), "float32"
    if not uploader.spec.data.HasField("target"):
        return (), None
    dtype = uploader.dtypes.get(uploader.spec.data.target) or "int64"  # Text becomes indexes.
    return (1,) if uploader.lone_target else (), dtype


def _named_features(uploader: Uploader, signature: "Signature") -> list[str] | None:
    features, shapes = uploader.features, uploader.shapes
    takes_target = uploader.spec.train.loss == "model" and bool(target_columns(uploader.spec))
    chosen = signature.choose(features, set(shapes), takes_target)
    if chosen is not None:
        return chosen
    numeric = [name for name in features if uploader.dtypes.get(name)]
    ragged = any(-1 in shapes.get(name, ()) for name in features)
    return signature.choose_instead_of_vector(numeric, ragged, takes_target)
