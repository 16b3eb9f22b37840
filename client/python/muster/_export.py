"""Saves a user's module in the forms that the workers run."""

import dataclasses
import inspect
import logging
import re
import shutil
import threading
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from muster._arguments import Signature
from muster._errors import BadInput
from muster._frozen import export_steadily
from muster._gradients import refuse_hooks, refusing_functions

_EXAMPLE_ROWS = 5
_EXPORTING = threading.Lock()  # An export changes PyTorch's global state, and the model's modes.


@dataclasses.dataclass(frozen=True)
class Planned:
    """What a model will be given: a dry run's answer, and a usual length of each ragged input."""

    answer: Any
    lengths: dict[str, int]


@dataclasses.dataclass(frozen=True)
class _Example:
    tensor: torch.Tensor
    shape: tuple[int, ...]  # Of one sample, with -1 for a side of any length.


def save(model: Any, spec: Any, planned: Planned, folder: Path) -> list[Path]:
    """Returns the files for training and, if there is one, for evaluation.

    The inputs of `spec` get the names of their arguments.
    """
    with _EXPORTING:
        return _save(model, spec, planned, folder)


def _save(model: Any, spec: Any, planned: Planned, folder: Path) -> list[Path]:
    if hasattr(model, "_orig_mod"):
        raise BadInput("model: give the module itself, not what torch.compile made of it")
    if isinstance(model, torch.nn.Module):
        refuse_hooks(model)
    if isinstance(model, torch.jit.ScriptModule):
        torch.jit.save(model, folder / "model.pt")
        return [folder / "model.pt"]
    training, evaluation = folder / "model.pt2", folder / "eval.pt2"
    if isinstance(model, torch.export.ExportedProgram):
        torch.export.save(model, training)
        return [training]
    examples = _examples(model, planned)
    given = {each.column: each.argument for each in spec.model.inputs if each.argument}
    target = spec.data.target if spec.data.target in examples and spec.data.target else None
    signature = Signature.of(model)
    places = signature.place(list(examples), given, target)
    order = [*signature.names, *places.values()]
    examples = dict(
        sorted(examples.items(), key=lambda e: order.index(places[e[0]]) if places else 0)
    )
    with _keeping_modes(model):
        # Layers that were set to eval mode in a model that trains stay so.
        if not model.training:
            model.train()
        with refusing_functions(model):
            program = export_steadily(model, lambda: _export(model, examples, places))
        arguments = dict(zip(examples, Signature.of(program).names, strict=True))
        for each in spec.model.inputs:
            each.argument = arguments[each.column]
        torch.export.save(program, training)
        # A module may fold weights together in eval mode, and that graph would not fit these.
        if _fingerprint(model) != _fingerprint(model.eval()):
            return [training]
        torch.export.save(_export(model, examples, places), folder / "whole.pt2")
    _copy_without_weights(folder / "whole.pt2", evaluation)
    return [training, evaluation]


def is_model(model: Any) -> bool:
    return isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def _examples(model: torch.nn.Module, planned: Planned) -> dict[str, _Example]:
    spec = planned.answer.spec
    weight = next((p for p in model.parameters() if p.is_floating_point()), torch.zeros(()))

    def zeros(shape: Any, dtype: str, length: int = 0) -> _Example:
        kind = weight.dtype if dtype == "float32" else getattr(torch, dtype)
        sides = [length if side == -1 else side for side in shape]
        return _Example(
            torch.zeros((_EXAMPLE_ROWS, *sides), dtype=kind, device=weight.device), tuple(shape)
        )

    examples = {
        each.column: zeros(each.shape, each.dtype, planned.lengths[each.column])
        for each in spec.model.inputs
    }
    examples = examples or {"": zeros([planned.answer.feature_vector], "float32")}
    takes_more = len(inspect.signature(model.forward).parameters) > len(examples)
    if spec.train.loss == "model" and spec.data.HasField("target") and takes_more:
        classes = spec.data.task == "classification"
        examples[spec.data.target] = zeros([], "int64" if classes else "float32")
    return examples


def _export(model: torch.nn.Module, examples: dict[str, _Example], places: dict[str, str]) -> Any:
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for example in examples.values():
        sides = enumerate((-1, *example.shape))
        shapes[example.tensor] = {
            axis: torch.export.Dim.DYNAMIC for axis, side in sides if side == -1
        }
    args = () if places else tuple(example.tensor for example in examples.values())
    kwargs = {places[column]: example.tensor for column, example in examples.items() if places}
    try:
        with (
            torch.enable_grad(),
            warnings.catch_warnings(),
            _without_logged_tracebacks(),
            model.register_forward_hook(lambda _model, _inputs, output: _plain(output)),
        ):
            warnings.filterwarnings("ignore", "The tensor attribute.*_flat_weights")
            return torch.export.export(model, args, kwargs, dynamic_shapes=shapes, strict=False)
    except Exception as error:
        given = " and ".join(
            f"{name or 'the features'} as {str(example.tensor.dtype).removeprefix('torch.')} "
            f"[{', '.join(['batch', *map(str, example.shape)]).replace('-1', 'any')}]"
            for name, example in examples.items()
        )
        raise BadInput(f"model: torch.export fails on {given}: {_explain(error)}") from error


def _plain(output: Any) -> Any:
    """With dicts for named tuples and dataclasses, which an export cannot save."""
    if dataclasses.is_dataclass(output):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    elif hasattr(output, "_asdict"):
        output = output._asdict()
    if isinstance(output, dict):
        return {key: _plain(value) for key, value in output.items() if value is not None}
    return [_plain(each) for each in output] if isinstance(output, tuple | list) else output


def _explain(error: Exception) -> str:
    if re.search(rf"specialized\b.*\b{_EXAMPLE_ROWS}\b", str(error)):
        return (
            "forward fixes the size of the batch, as len(x), int(x.shape[0]) or a loop over the "
            "samples does. Write x.shape[0] or -1 instead."
        )
    if "specialized" in str(error):
        return (
            "the data's lists have several lengths, and the export takes just one. If the model "
            "has an LSTM, a GRU or an RNN, pass model=torch.jit.script(model). Otherwise use "
            "x.shape[1] where forward has a number, or pad the lists to that length."
        )
    cause = str(error).strip().partition("\n")[0]
    if not hasattr(torch.jit, "script"):
        return cause
    return f"{cause}\nIf the inputs are right, try model=torch.jit.script(model)."


@contextmanager
def _without_logged_tracebacks() -> Iterator[None]:
    """PyTorch logs a wrong shape at length before it raises."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _fingerprint(model: torch.nn.Module) -> list[str]:
    return [str(parameter.detach().sum().item()) for parameter in model.parameters()]


@contextmanager
def _keeping_modes(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        yield
    finally:
        for module, training in modes:
            module.train(training)


def _copy_without_weights(whole: Path, bare: Path) -> None:
    """The workers take them from the file for training."""
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(bare, "w") as target:
        for entry in source.infolist():
            if "/data/weights/" not in entry.filename:
                with source.open(entry) as old, target.open(entry, "w") as new:
                    shutil.copyfileobj(old, new)
