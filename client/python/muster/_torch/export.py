"""Saves a user's module in the forms that the workers run."""

import inspect
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from muster._errors import BadInput
from muster._torch.arguments import Signature
from muster._torch.examples import ROWS, Example, Planned
from muster._torch.frozen import export_steadily
from muster._torch.gradients import refuse_hooks, refusing_functions
from muster._torch.outputs import plain
from muster._torch.tracing import exporting, first_line, keeping_buffers, keeping_modes


def is_model(model: Any) -> bool:
    return isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


class Exporter:
    """Saves one model for one job.

    Attributes:
        programs: What `save` has saved: exported programs, or a scripted module.
    """

    def __init__(self, model: Any, spec: Any, planned: Planned) -> None:
        if hasattr(model, "_orig_mod"):
            raise BadInput("model: give the module itself, not what torch.compile made of it")
        if isinstance(model, torch.nn.Module):
            refuse_hooks(model, "model")
        self.programs: list[Any] = []
        self._model = model
        self._spec = spec
        self._examples = planned.inputs(model)
        self._target = spec.data.target if spec.data.target in self._examples else None
        takes_more = len(Signature.of(model).names) > len(self._examples)
        if spec.train.loss == "model" and planned.target_column() and takes_more:
            self._target = planned.target_column()
            self._examples[self._target] = planned.target(model)

    @property
    def ragged(self) -> bool:
        return any(-1 in example.shape for example in self._examples.values())

    def save(self, folder: Path) -> list[Path]:
        """Returns the files for training and, if there is one, for evaluation.

        The inputs of the spec get the names of their arguments.
        """
        model = self._model
        if isinstance(model, torch.jit.ScriptModule):
            torch.jit.save(model, folder / "model.pt")
            self.programs = [model]
            return [folder / "model.pt"]
        training, evaluation = folder / "model.pt2", folder / "eval.pt2"
        if isinstance(model, torch.export.ExportedProgram):
            torch.export.save(model, training)
            self.programs = [model]
            return [training]
        examples, places = self._arrange()
        with keeping_modes(model):
            self._set_mode(training=True)
            with refusing_functions(model):
                program = export_steadily(model, lambda: _export(model, examples, places), "model")
            arguments = dict(zip(examples, Signature.of(program).names, strict=True))
            for each in self._spec.model.inputs:
                each.argument = arguments[each.column]
            torch.export.save(program, training)
            self.programs = [program]
            # A module may fold weights together in eval mode, and that graph would not fit these.
            if _sums(model) != _sums(model.eval()):
                return [training]
            self.programs.append(_export(model, examples, places))
            torch.export.save(self.programs[-1], folder / "whole.pt2")
        _copy_without_weights(folder / "whole.pt2", evaluation)
        return [training, evaluation]

    def output(self, *, training: bool) -> Any:
        """What the model returns for the examples, in the types of its own code."""
        examples, places = self._arrange()
        args, kwargs = _arguments(examples, places)
        model = self._model
        try:
            with torch.no_grad():
                if isinstance(model, torch.export.ExportedProgram):
                    module = model.module()
                    with keeping_buffers(module):
                        return module(*args, *kwargs.values())
                with keeping_modes(model), keeping_buffers(model):
                    self._set_mode(training=training)
                    return model(*args, **kwargs)
        except Exception as error:
            raise BadInput(f"model: fails on {_describe(examples)}: {first_line(error)}") from error

    def _set_mode(self, *, training: bool) -> None:
        # Layers that were set to eval mode in a model that trains stay so.
        if not training or not self._model.training:
            self._model.train(training)

    def _arrange(self) -> tuple[dict[str, Example], dict[str, str]]:
        """The examples in the order of their arguments, and `Signature.place` for them."""
        given = {each.column: each.argument for each in self._spec.model.inputs if each.argument}
        signature = Signature.of(self._model)
        places = signature.place(list(self._examples), given, self._target or None)
        order = [*signature.names, *places.values()]
        columns = sorted(
            self._examples, key=lambda name: order.index(places[name]) if places else 0
        )
        return {name: self._examples[name] for name in columns}, places


def _arguments(examples: dict[str, Example], places: dict[str, str]) -> tuple[Any, dict[str, Any]]:
    if not places:
        return tuple(example.tensor for example in examples.values()), {}
    return (), {places[column]: example.tensor for column, example in examples.items()}


def _export(model: torch.nn.Module, examples: dict[str, Example], places: dict[str, str]) -> Any:
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for example in examples.values():
        sides = enumerate((-1, *example.shape))
        shapes[example.tensor] = {
            axis: torch.export.Dim.DYNAMIC for axis, side in sides if side == -1
        }
    args, kwargs = _arguments(examples, places)
    try:
        with (
            exporting(),
            _naming_keywords(model, list(kwargs)),
            model.register_forward_hook(lambda _model, _inputs, output: plain(output)),
        ):
            return torch.export.export(model, args, kwargs, dynamic_shapes=shapes, strict=False)
    except Exception as error:
        raise BadInput(
            f"model: torch.export fails on {_describe(examples)}: {_explain(error)}"
        ) from error


@contextmanager
def _naming_keywords(model: torch.nn.Module, names: list[str]) -> Iterator[None]:
    """Has `forward` name each argument. An export loses the shapes of those that go to **kwargs."""
    original, own = model.forward, vars(model).get("forward")
    if set(names) <= set(inspect.signature(original).parameters):
        yield
        return

    def forward(**kwargs: Any) -> Any:
        return original(**kwargs)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(forward)["__signature__"] = inspect.Signature([inspect.Parameter(n, kind) for n in names])
    vars(model)["forward"] = forward
    try:
        yield
    finally:
        del vars(model)["forward"]
        vars(model).update({"forward": own} if own else {})


def _describe(examples: dict[str, Example]) -> str:
    return " and ".join(each.describe(name or "the features") for name, each in examples.items())


def _explain(error: Exception) -> str:
    if re.search(rf"specialized\b.*\b{ROWS}\b", str(error)):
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
    if not hasattr(torch.jit, "script"):
        return first_line(error)
    return f"{first_line(error)}\nIf the inputs are right, try model=torch.jit.script(model)."


def _sums(model: torch.nn.Module) -> list[str]:
    return [str(parameter.detach().sum().item()) for parameter in model.parameters()]


def _copy_without_weights(whole: Path, bare: Path) -> None:
    """The workers take them from the file for training."""
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(bare, "w") as target:
        for entry in source.infolist():
            if "/data/weights/" not in entry.filename:
                with source.open(entry) as old, target.open(entry, "w") as new:
                    shutil.copyfileobj(old, new)
