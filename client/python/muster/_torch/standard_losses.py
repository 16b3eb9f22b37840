"""PyTorch's losses that Muster has too, for a model that the client cannot call."""

from typing import Any

from torch import nn
from torch.nn import functional

from muster._errors import BadInput

_NAMES: dict[Any, str] = {
    nn.CrossEntropyLoss: "cross_entropy",
    functional.cross_entropy: "cross_entropy",
    nn.BCEWithLogitsLoss: "bce",
    functional.binary_cross_entropy_with_logits: "bce",
    nn.MSELoss: "mse",
    functional.mse_loss: "mse",
    nn.L1Loss: "mae",
    functional.l1_loss: "mae",
    nn.HuberLoss: "huber",
    functional.huber_loss: "huber",
    nn.SmoothL1Loss: "huber",
    functional.smooth_l1_loss: "huber",
}
_USUAL_OPTIONS = {"reduction": "mean", "weight": None, "pos_weight": None, "delta": 1, "beta": 1}


def name_of(loss: Any) -> str | None:
    """Muster's name for the kind of loss, whatever its options."""
    return next((name for kind, name in _NAMES.items() if kind in (loss, type(loss))), None)


def keys_of(loss: Any) -> dict[str, Any]:
    """The job's keys that mean the same as `loss`."""
    if (name := name_of(loss)) is None:
        raise BadInput(
            "loss: a function of your own needs a torch.nn.Module as the model. Others take "
            "cross_entropy, bce, mse, mae or huber."
        )
    for option, usual in _USUAL_OPTIONS.items():
        value = getattr(loss, option, usual)
        if value is not None if usual is None else value != usual:
            raise BadInput(f"loss: its {option} needs a torch.nn.Module as the model")
    options = {"label_smoothing": 0, "ignore_index": -100}
    changed = [key for key, usual in options.items() if getattr(loss, key, usual) != usual]
    return {"loss": name} | {key: getattr(loss, key) for key in changed}
