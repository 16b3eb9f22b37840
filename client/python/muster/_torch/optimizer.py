"""Reads a torch.optim optimizer as a job's `optimizer`, with its parameter groups."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from muster._errors import BadInput
from muster._messages import to_plain

_TYPES = {torch.optim.SGD: "sgd", torch.optim.Adam: "adam", torch.optim.AdamW: "adamw"}
_REFUSED_OPTIONS = ("amsgrad", "maximize", "dampening", "differentiable")


def check_optimizer(optimizer: Any) -> None:
    """Refuses an optimizer whose steps the workers would not repeat."""
    if isinstance(optimizer, type):
        raise BadInput(f"optimizer: is a class; give {optimizer.__name__}(model.parameters(), ...)")
    if type(optimizer) not in _TYPES:
        kind = type(optimizer)
        raise BadInput(
            f"optimizer: workers run torch.optim's SGD, Adam and AdamW, and not "
            f"{kind.__module__}.{kind.__name__}"
        )
    for group in optimizer.param_groups:
        if option := next((name for name in _REFUSED_OPTIONS if group.get(name)), None):
            raise BadInput(f"optimizer: workers cannot honour {option}={group[option]}")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise BadInput("optimizer: has a step hook, which workers cannot run; remove it")
    if any(optimizer.state.values()):
        raise BadInput(
            "optimizer: has made steps, and a job begins without their moments. Give a new one."
        )


def trained_groups(optimizer: Any) -> list[dict[str, Any]]:
    """The parameter groups that have something to train."""
    return [
        group
        for group in optimizer.param_groups
        if any(parameter.requires_grad for parameter in group["params"])
    ]


def describe_optimizer(optimizer: Any, model: Any) -> dict[str, Any]:
    """The job's key `optimizer`. The first group has its own keys, and the others are `groups`."""
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    groups = trained_groups(optimizer)
    if not groups:
        raise BadInput("optimizer: none of its parameters requires a gradient")
    trained = [[each for each in group["params"] if each.requires_grad] for group in groups]
    strange = next((each for group in trained for each in group if id(each) not in names), None)
    if strange is not None:
        raise BadInput(
            f"optimizer: has a parameter of the shape {list(strange.shape)} that the model lacks. "
            "Make it once the model is complete, and keep a loss's parameters in the model."
        )
    others = [
        {"match": [_as_pattern(names[id(each)]) for each in parameters], **_settings_of(group)}
        for group, parameters in zip(groups[1:], trained[1:], strict=True)
    ]
    return {"type": _type_of(optimizer), **_settings_of(groups[0]), "groups": others}


def check_unchanged(optimizer: Any, spec: Any, *, scheduled: bool) -> None:
    """Refuses the optimizer of a resumed job's new scheduler, unless it has the job's `spec`.

    With `scheduled`, a table will give its rates and momenta.
    """
    check_optimizer(optimizer)
    groups = trained_groups(optimizer)
    differing = ["type"] if _type_of(optimizer) != spec.type else []
    if len(groups) != 1 + len(spec.groups):
        differing.append("number of groups")
    usual = {"betas": [0.9, 0.999], "eps": 1e-8, "nesterov": False} | to_plain(spec)
    for group, part in zip(groups, [spec, *spec.groups], strict=False):
        ours, theirs = _settings_of(group), usual | to_plain(part)
        if scheduled:
            ours["lr"] = theirs["lr"]
            if "betas" in ours:
                ours["betas"][0] = theirs["betas"][0]
            elif theirs.get("momentum"):
                ours["momentum"] = theirs["momentum"]
        differing += [name for name in ours if ours[name] != theirs.get(name)]
    if differing:
        raise BadInput(f"scheduler: its optimizer differs from the job's in its {differing[0]}")


@contextmanager
def freezing_the_rest(optimizer: Any, model: Any) -> Iterator[None]:
    """Within the block, the parameters that `optimizer` would never change require no gradient."""
    own = {id(each) for group in optimizer.param_groups for each in group["params"]}
    rest = [each for each in model.parameters() if each.requires_grad and id(each) not in own]
    try:
        for parameter in rest:
            parameter.requires_grad_(False)
        yield
    finally:
        for parameter in rest:
            parameter.requires_grad_(True)


def _type_of(optimizer: Any) -> str:
    kinds = {
        "adamw" if group.get("decoupled_weight_decay") else _TYPES[type(optimizer)]
        for group in optimizer.param_groups
    }
    if len(kinds) > 1:
        raise BadInput("optimizer: its groups differ in decoupled_weight_decay")
    return kinds.pop()


def _settings_of(group: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "lr": float(group.get("initial_lr", group["lr"])),
        "weight_decay": float(group["weight_decay"]),
    }
    if "betas" in group:
        return settings | {"betas": [float(beta) for beta in group["betas"]], "eps": group["eps"]}
    return settings | {"momentum": float(group["momentum"]), "nesterov": group["nesterov"]}


def _as_pattern(name: str) -> str:
    return re.sub(r"[*?\[\\]", r"\\\g<0>", name)
