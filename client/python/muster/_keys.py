"""Puts keyword arguments into a job's spec. Their rules and defaults are the coordinator's."""

import difflib
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from muster._errors import BadInput
from muster._wording import in_python

# A name that two sections share belongs to the first.
_SECTIONS = ("train", "data", "resources", "train.optimizer", "model", "log")
# What other trainers call these arguments.
_OTHER_NAMES = {
    "clip_norm": ("gradient_clip_val", "max_grad_norm", "grad_clip"),
    "epochs": ("max_epochs", "num_epochs", "num_train_epochs", "n_epochs"),
    "exchange": ("comm_hook", "compression", "rank"),
    "keep_best": ("monitor", "metric_for_best_model"),
    "loss": ("criterion", "loss_fn"),
    "lr": ("learning_rate",),
    "metrics": ("compute_metrics",),
    "micro_batch_size": ("accumulate_grad_batches", "gradient_accumulation_steps"),
    "out": ("default_root_dir", "output_dir"),
    "resume": ("ckpt_path", "resume_from_checkpoint"),
    "scheduler": ("lr_scheduler",),
    "validation": ("val", "valid", "val_dataloaders", "val_loader", "eval_dataset"),
    "workers": ("devices", "num_nodes"),
}
# `submit` takes these itself.
_OWN_NAMES = ("batched", "model", "out", "progress", "resume", "scheduler_per")
# Fields that clients fill in.
_HIDDEN = (
    "program",
    "eval_program",
    "functions",
    "fingerprint",
    "targets",
    "balance_classes",
    "ranges",
    "members",
)


def section_of(spec: Any, key: str) -> str:
    """The section of a job file that has the argument `key`. It is empty for the top."""
    places = {"name": "", "search": ""}
    for section in _SECTIONS:
        for name in _at(spec, section).DESCRIPTOR.fields_by_name:
            places.setdefault(name, section)
    if key not in places and key in _SECTIONS and key != "model":
        raise BadInput(f'unknown argument "{key}"; give its keys as arguments of their own')
    if key not in places:
        raise _unknown(key, key, [*places, *_OWN_NAMES])
    return places[key]


def set_key(spec: Any, key: str, value: Any) -> str:
    """`key` is a job file's, without its section. Returns it with that."""
    section = section_of(spec, key)
    if key == "target" and isinstance(value, list | tuple | Mapping):
        key = "targets"
    fill(_at(spec, section), {key: value}, section)
    return f"{section}.{key}".lstrip(".")


def is_object(key: str, value: Any) -> bool:
    """Whether an argument is one of PyTorch's objects or a function, and no job file's value."""
    if key == "metrics":
        return value is not None
    return key in ("loss", "optimizer", "scheduler") and not isinstance(value, str | Mapping | None)


def fill(message: Any, values: Mapping[str, Any], path: str) -> None:
    """Takes the short forms that a job file does."""
    fields = message.DESCRIPTOR.fields_by_name
    for name, value in values.items():
        key = f"{path}.{name}".lstrip(".")
        if name not in fields:
            raise _unknown(key, name, fields)
        word = value if isinstance(value, str) else None
        if value is None or (path == "resources" and word == "auto"):
            continue
        if key == "data.class_weights" and word == "balanced":
            message.balance_classes = True
            continue
        if key in ("data.series.id", "data.series.time") and isinstance(value, list | tuple):
            name, value = (name, value[0]) if len(value) == 1 else (f"{name}_columns", value)
        if key == "train.clip_norm" and word == "none":
            value = math.inf
        if key == "resources.workers" and not isinstance(value, Mapping):
            value = {"min": value, "max": value, "floor": 1}
        try:
            _set(message, fields[name], value, key)
        except BadInput:
            raise
        except (AttributeError, TypeError, ValueError):
            inner = fields[name].message_type
            named = inner and not inner.GetOptions().map_entry
            form = f'; give a dict, such as {{"{inner.fields[0].name}": ...}}' if named else ""
            raise BadInput(f"{in_python(key)}: cannot take {value!r:.80}{form}") from None


def _set(message: Any, field: Any, value: Any, key: str) -> None:
    held = getattr(message, field.name)
    if isinstance(held, Mapping):
        inner = field.message_type.fields_by_name["value"]
        entries: Any = held
        entries.update({_text(name): _scalar(inner, item) for name, item in value.items()})
    elif hasattr(held, "extend"):
        several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        for item in value if several else [value]:
            if field.message_type:
                fill(held.add(), _long_form(field.message_type.fields_by_name, item), key)
            else:
                held.append(_scalar(field, item))
    elif field.message_type:
        held.SetInParent()
        fill(held, {"type": value} if isinstance(value, str) else value, key)
    else:
        setattr(message, field.name, _scalar(field, value))


def _long_form(fields: Mapping[str, Any], item: Any) -> Any:
    """An input may be just its column, and an augmentation its type or {type: settings}."""
    first = "type" if "type" in fields else "column"
    if isinstance(item, str):
        return {first: item}
    if first == "type" and len(item) == 1 and next(iter(item)) not in fields:
        [(name, settings)] = item.items()
        return {"type": name, **(settings or {})}
    return item


def _scalar(field: Any, value: Any) -> Any:
    return _text(value) if field.type == field.TYPE_STRING else value


def _text(value: Any) -> str:
    """Labels may be numbers or booleans, and a dtype PyTorch's own."""
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, Iterable) or callable(value) or hasattr(value, "state_dict"):
        raise TypeError
    return str(value).removeprefix("torch.")


def _at(spec: Any, section: str) -> Any:
    for name in filter(None, section.split(".")):
        spec = getattr(spec, name)
    return spec


def _unknown(key: str, name: str, choices: Iterable[str]) -> BadInput:
    shown = [choice for choice in choices if choice not in _HIDDEN]
    near = [choice for choice in shown if name in _OTHER_NAMES.get(choice, ())]
    near += difflib.get_close_matches(str(name), shown, n=1, cutoff=0.8)
    advice = f'; did you mean "{near[0]}"?' if near else ""
    return BadInput(f'unknown argument "{in_python(key)}"{advice}')
