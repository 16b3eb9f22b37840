"""Exports a user's loss or metric, as a small program that takes a model's outputs."""

import builtins
import inspect
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from muster._errors import BadInput
from muster._torch.examples import ROWS, Example
from muster._torch.frozen import export_steadily
from muster._torch.gradients import refuse_functions_behind, refuse_hooks
from muster._torch.outputs import map_tensors
from muster._torch.tracing import exporting, first_line, keeping_buffers


@dataclass(frozen=True)
class Exported:
    """`program` takes the `outputs` of these names, and then `target` if that is not None."""

    program: Any
    outputs: list[str]
    target: torch.Tensor | None

    def save(self) -> bytes:
        file = io.BytesIO()
        self.program.example_inputs = None
        torch.export.save(self.program, file)
        return file.getvalue()


def check_function(key: str, function: Any) -> None:
    """`key` names the function in errors."""
    if isinstance(function, type):
        raise BadInput(f"{key}: is a class; give {function.__name__}()")
    if not callable(function):
        raise BadInput(
            f"{key}: expected a function of the output and the target, not {function!r:.80}"
        )
    if hasattr(function, "update") and hasattr(function, "compute"):
        raise BadInput(
            f"{key}: keeps state between calls, which workers cannot. Give a function of the "
            "output and the target. A metric gets a whole split at once."
        )
    if isinstance(function, torch.nn.Module):
        refuse_hooks(function, key)


def taking_one_hot(function: Any) -> Any:
    """Makes a function of labels one of their one-hot rows."""
    if not _takes_target(function):
        return function
    return lambda output, target: function(output, target.argmax(1))


def export_function(
    key: str, function: Any, model: Any, output: Any, targets: list[Example], *, ragged: bool
) -> Exported:
    """Exports `function(output, target)` for the first of `targets` that it takes.

    `output` is what `model` gives for the examples. With `ragged`, its sides may vary.
    """
    given: dict[str, torch.Tensor] = {}

    def stand_in(name: str, tensor: torch.Tensor) -> torch.Tensor:
        floats = tensor.is_floating_point()
        given[name] = torch.full(tensor.shape, 0.5 if floats else 0, device=tensor.device).to(
            torch.float32 if floats else tensor.dtype
        )
        return given[name].requires_grad_(floats and key == "loss")

    caller = _Caller(key, function, map_tensors(output, stand_in), list(given))
    failures = []
    for target in targets if _takes_target(function) else [None]:
        last = [] if target is None else [target.tensor.clone()]
        try:
            caller.names = _try(caller, model, given, last)
        except BadInput:
            raise
        except Exception as error:
            failures.append(error)
            continue
        tensors = [*(given[name].detach() for name in caller.names), *last]
        program = export_steadily(caller, lambda: _export(caller, tensors, ragged), key)  # noqa: B023
        return Exported(program, caller.names, last[0] if last else None)
    shapes = ", ".join(
        f"{name or 'an output'} of {list(each.shape)}" for name, each in given.items()
    )
    raise BadInput(
        f"{key}: fails on {shapes}, and {targets[0].describe('a target')}: "
        f"{first_line(failures[0])}" + (_ONLY_TORCH if "numpy" in str(failures[0]) else "")
    ) from failures[0]


_ONLY_TORCH = "\nWorkers run only PyTorch's operators. For others, use the result of job.predict."


class _Caller(torch.nn.Module):
    """Takes the tensors in `names` and the target, and calls a function with their output."""

    def __init__(self, key: str, function: Any, output: Any, names: list[str]) -> None:
        super().__init__()
        self.key = key
        self.function = function
        self.names = names
        # In a closure, since an export would take an attribute's tensors for its own.
        self.fill: Callable[[dict[str, Any]], Any] = lambda given: map_tensors(output, given.get)

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        output = self.fill(dict(zip(self.names, tensors, strict=False)))
        result = self.function(output, *tensors[len(self.names) :])
        if isinstance(result, list | tuple) and len(result) == 1:
            result = result[0]
        if type(result) in (torch.SymFloat, torch.SymInt, float, int) and self.key != "loss":
            return torch.scalar_tensor(result, dtype=torch.float64)
        if not isinstance(result, torch.Tensor):
            raise BadInput(f"{self.key}: must return one tensor, not a {type(result).__name__}")
        return result


class _Watcher(TorchFunctionMode):
    """Notes the tensors that a function reads, and raises if it pairs rows with all targets."""

    def __init__(self, outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.read: dict[int, torch.Tensor] = {}
        self._from_outputs = {id(each): each for each in outputs}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        self.read |= {id(each): each for each in tensors}
        result = func(*args, **(kwargs or {}))
        derived = [id(each) in self._from_outputs for each in tensors]
        casts = func in (torch.Tensor.to, torch.Tensor.type_as)  # Only a type comes from the other.
        if any(derived[:1] if casts else derived):
            self._from_outputs |= {id(each): each for each in tree_leaves(result)}
        if (
            sorted(derived) == [False, True]
            and {tuple(each.shape) for each in tensors} == {(ROWS,), (ROWS, 1)}
            and getattr(result, "shape", None) == (ROWS, ROWS)
        ):
            raise ValueError("it broadcasts [batch, 1] against [batch]")
        return result


def _takes_target(function: Any) -> bool:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except ValueError:  # It is built in.
        return True
    kinds = [each.kind for each in signature.parameters.values()]
    return len(kinds) != 1 or kinds[0] == inspect.Parameter.VAR_POSITIONAL


def _try(
    caller: _Caller, model: Any, given: dict[str, torch.Tensor], target: list[torch.Tensor]
) -> list[str]:
    """Calls the function once, and returns the names of the outputs that it reads."""
    key = caller.key
    outputs = {name: each.clone() for name, each in given.items()}
    watcher = _Watcher(list(outputs.values()))
    with warnings.catch_warnings(), torch.enable_grad(), keeping_buffers(caller) as changed:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Using a target size")
        with watcher:
            result = caller(*outputs.values(), *target)
    if changed:
        raise BadInput(f"{key}: changes its buffers, which workers would not keep")
    of_model = {id(each) for each in model.buffers()}
    for tensor in watcher.read.values():
        if id(tensor) in of_model or (
            isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad
        ):
            raise BadInput(
                f"{key}: reads a parameter, or a buffer of the model, which an export would "
                "freeze. Compute that part in the model's forward, and return it."
            )
    if result.numel() != 1 and (key != "loss" or result.shape not in ((ROWS,), (ROWS, 1))):
        raise BadInput(
            f"{key}: returns the shape {list(result.shape)} for {ROWS} samples, and must return "
            f"one number{', or one for each sample' if key == 'loss' else ''}"
        )
    if key == "loss":
        if not result.requires_grad:
            raise BadInput("loss: has no gradient with respect to the model's output")
        refuse_functions_behind(result, key)
        # Some operators take a target's type only on the way forward.
        floats = [each for each in outputs.values() if each.requires_grad]
        torch.autograd.grad(result.sum(), floats, allow_unused=True)
    return [name for name, each in outputs.items() if id(each) in watcher.read or each is result]


def _export(caller: _Caller, tensors: list[torch.Tensor], ragged: bool) -> Any:
    dim = torch.export.Dim
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for tensor in tensors:
        sides = dict.fromkeys(range(tensor.dim()), dim.AUTO if ragged else dim.STATIC)
        by_row = tensor.dim() > 0 and tensor.shape[0] % ROWS == 0
        shapes[tensor] = sides | ({0: dim.DYNAMIC} if by_row else {})
    for lengths in (nullcontext, _with_symbolic_len):
        try:
            with exporting(), lengths():
                return torch.export.export(
                    caller, tuple(tensors), dynamic_shapes=shapes, strict=False
                )
        except Exception as error:
            failure = error
            if "specialized" not in str(error):
                break
    why = first_line(failure) + _ONLY_TORCH
    if "specialized" in str(failure):
        why = "it fixes the number of samples, as a loop over them or int(y.shape[0]) does"
    elif "data-dependent" in str(failure):
        why = "it branches or loops on the tensors' values. Use torch.where, or a mask."
    raise BadInput(f"{caller.key}: torch.export fails on it: {why}") from failure


@contextmanager
def _with_symbolic_len() -> Iterator[None]:
    """Makes len(x) mean x.shape[0]. Python's own needs a plain number, which an export freezes."""
    plain = builtins.len

    def length(value: Any) -> Any:
        return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else plain(value)

    builtins.len = length
    try:
        yield
    finally:
        builtins.len = plain
