"""A user's model, loss, optimizer, scheduler and metrics, as a job's keys and files."""

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from muster._connection import Connection
from muster._errors import BadInput
from muster._keys import fill
from muster._torch import standard_losses
from muster._torch.examples import Planned
from muster._torch.export import Exporter
from muster._torch.fingerprint import fingerprint
from muster._torch.functions import Exported, check_function, export_function, taking_one_hot
from muster._torch.optimizer import check_optimizer, describe_optimizer, freezing_the_rest
from muster._torch.schedule import Schedule, describe_plateau, is_plateau

_EXPORTING = threading.Lock()  # An export changes PyTorch's global state, and the model's modes.


class Recipe:
    """Reads the objects that `submit` was given, by their arguments' names, into `spec`.

    Attributes:
        schedule: For a scheduler whose table waits for the job's length.
        regresses: Whether the loss is known to compare numbers.
    """

    def __init__(self, spec: Any, model: Any, objects: Mapping[str, Any], per: str | None) -> None:
        """`model` is None for a built-in model or a file."""
        self.schedule: Schedule | None = None
        self.regresses = standard_losses.name_of(objects.get("loss")) in ("mse", "mae", "huber")
        self._spec = spec
        self._model = model
        self._functions: dict[str, Any] = {}
        for key in ("optimizer", "scheduler", "metrics"):
            if key in objects and model is None:
                raise BadInput(f"{key}: a PyTorch object needs a torch.nn.Module as the model")
        scheduler = objects.get("scheduler")
        self._optimizer = objects.get("optimizer", getattr(scheduler, "optimizer", None))
        if scheduler is not None:
            self._take_scheduler(scheduler, per)
        if self._optimizer is not None:
            self._take_optimizer(scheduled=scheduler is not None)
        if "loss" in objects:
            self._take_loss(objects["loss"])
        if "metrics" in objects:
            self._take_metrics(objects["metrics"])

    def save(self, connection: Connection, planned: Planned, folder: Path) -> list[Path]:
        """Stores the functions, and returns the files of the model, as `Exporter.save` does."""
        model, optimizer = self._model, self._optimizer
        with _EXPORTING, freezing_the_rest(optimizer, model) if optimizer else nullcontext():
            exporter = Exporter(model, self._spec, planned)
            files = exporter.save(folder)
            exported = self._export_functions(exporter, planned)
            self._spec.model.fingerprint = fingerprint(
                exporter.programs, [each.program for each in exported.values()]
            )
        if exported:
            functions = connection.messages["Functions"]()
            for name, each in exported.items():
                functions.functions.add(name=name, program=each.save(), outputs=each.outputs)
            self._spec.model.functions = connection.put_bytes(functions.SerializeToString())
        return files

    def _take_scheduler(self, scheduler: Any, per: str | None) -> None:
        if is_plateau(scheduler):
            fill(self._spec.train, {"scheduler": describe_plateau(scheduler, per)}, "train")
        else:
            self.schedule = Schedule(scheduler, per)
        if scheduler.optimizer is not self._optimizer:
            raise BadInput("scheduler: belongs to another optimizer than the one that is given")

    def _take_optimizer(self, *, scheduled: bool) -> None:
        check_optimizer(self._optimizer)
        if given := self._spec.train.optimizer.ListFields():
            name = given[0][0].name
            raise BadInput(
                f"{'optimizer' if name == 'type' else name}: the PyTorch optimizer has its own "
                "settings; change them there. To search them, name one, as in optimizer='adamw'"
            )
        if not scheduled and any("initial_lr" in each for each in self._optimizer.param_groups):
            raise BadInput("scheduler: the optimizer has one, so pass that too")
        described = describe_optimizer(self._optimizer, self._model)
        fill(self._spec.train, {"optimizer": described}, "train")

    def _take_loss(self, loss: Any) -> None:
        check_function("loss", loss)
        train = self._spec.train
        for key in ("label_smoothing", "ignore_index"):
            if train.HasField(key):
                raise BadInput(f"{key}: the loss is your own, so give it to that")
        if self._model is None:
            fill(train, standard_losses.keys_of(loss), "train")
        else:
            train.loss = "function"
            self._functions["loss"] = loss

    def _take_metrics(self, metrics: Any) -> None:
        if not isinstance(metrics, Mapping):
            functions = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
            metrics = {getattr(each, "__name__", ""): each for each in functions}
            if len(metrics) < len(functions) or not all(map(str.isidentifier, metrics)):
                raise BadInput(
                    'metrics: expected functions by their names, as in {"top5": top5}. '
                    "Muster's own scores need no asking."
                )
        data = self._spec.data
        if metrics and not (data.HasField("validation") or data.HasField("test")):
            raise BadInput("metrics: are computed on held-out rows; pass validation or test")
        for name, function in metrics.items():
            check_function(f"metrics[{name!r}]", function)
        fill(self._spec.train, {"metrics": list(metrics)}, "train")
        self._functions |= zip(self._spec.train.metrics, metrics.values(), strict=True)

    def _export_functions(self, exporter: Exporter, planned: Planned) -> dict[str, Exported]:
        targets = planned.targets_to_try(self._model)
        ragged = exporter.ragged or -1 in planned.target_shape
        outputs: dict[bool, Any] = {}
        exported = {}
        for name, function in self._functions.items():
            trains = name == "loss"
            if trains not in outputs:
                outputs[trains] = exporter.output(training=trains)
            key = name if trains else f"metrics[{name!r}]"
            if planned.hard_labels and not trains:
                function = taking_one_hot(function)
            exported[name] = export_function(
                key, function, self._model, outputs[trains], targets, ragged=ragged
            )
        # Whole numbers that the loss takes as floats are labels of 0 and 1, and not classes.
        taken = exported["loss"].target if "loss" in exported else None
        if taken is not None and taken.is_floating_point() and len(self._spec.data.targets) == 1:
            self._spec.data.targets[0].dtype = "float32"
        return exported
