"""Reads a PyTorch scheduler as a table of rates and momenta, by stepping a copy of it."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.optim import lr_scheduler

from muster._errors import BadInput
from muster._torch.optimizer import trained_groups

_MOST_RATES = 1 << 24
_DEFAULT_LENGTH = 5  # Of LinearLR, ConstantLR and PolynomialLR, which tells nothing of their unit.
_PER_STEP = (lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)
_SEQUENCES = (lr_scheduler.SequentialLR, lr_scheduler.ChainedScheduler)
_OF_FUNCTIONS = (lr_scheduler.LambdaLR, lr_scheduler.MultiplicativeLR)
_ASK_FOR_UNIT = 'Pass scheduler_per="step" or "epoch", as your loop would call scheduler.step().'


def is_plateau(scheduler: Any) -> bool:
    return type(scheduler) is lr_scheduler.ReduceLROnPlateau


def describe_plateau(scheduler: Any, per: str | None) -> dict[str, Any]:
    """The job's key `scheduler` for a ReduceLROnPlateau."""
    for name, usual in (("mode", "min"), ("cooldown", 0), ("eps", 1e-8)):
        if (value := getattr(scheduler, name)) != usual:
            raise BadInput(f"scheduler: workers cannot honour ReduceLROnPlateau's {name}={value!r}")
    if len(set(scheduler.min_lrs)) > 1:
        raise BadInput("scheduler: workers cannot honour a min_lr that differs between groups")
    _refuse_stepped(scheduler)
    return {
        "type": "plateau",
        "per": per or "epoch",
        "gamma": scheduler.factor,
        "patience": scheduler.patience,
        "min_delta": scheduler.threshold,
        "relative": scheduler.threshold_mode == "rel",
        "min_lr": scheduler.min_lrs[0],
    }


class Schedule:
    """A scheduler as it was when it was given. The user's own is never stepped."""

    def __init__(self, scheduler: Any, per: str | None) -> None:
        if not isinstance(scheduler, lr_scheduler.LRScheduler) or isinstance(
            scheduler, lr_scheduler.ReduceLROnPlateau
        ):
            raise BadInput(
                "scheduler: expected a torch.optim.lr_scheduler.LRScheduler whose step() takes no "
                f"argument, or ReduceLROnPlateau itself, not {scheduler!r:.80}"
            )
        _refuse_stepped(scheduler)
        self._scheduler = _copy_of(scheduler)
        self._per = per
        self._ticks = 0  # Of its first table.
        parts = list(_parts_of(scheduler))
        self._training_steps = max(map(_training_steps_of, parts))
        if per is None and any(isinstance(part, _PER_STEP) for part in parts):
            self._per = "step"
        unclear = next((part for part in parts if _hides_its_unit(part)), None)
        if self._per is None and unclear is not None:
            raise BadInput(
                f"scheduler_per: a {type(unclear).__name__} may count steps or epochs. "
                + _ASK_FOR_UNIT
            )

    def tabulate(self, epochs: int, steps: int) -> tuple[dict[str, Any], bytes]:
        """Returns the job's key `scheduler` and its table. `steps` is 0 if it is unknown."""
        per = self._per = self._per or self._find_unit(epochs, steps)
        if per == "step" and not steps:
            raise BadInput(
                "scheduler: needs the job's total of steps, which this source does not tell. "
                "Pass max_steps or steps_per_epoch."
            )
        ticks = steps if per == "step" else epochs
        self._ticks = self._ticks or ticks
        total = self._training_steps
        if total and ticks > max(total, self._ticks):
            raise BadInput(f"scheduler: ends after {total} {per}s; pass one for the new {ticks}")
        scheduler = _copy_of(self._scheduler)
        groups = trained_groups(scheduler.optimizer)
        if ticks * len(groups) > _MOST_RATES:
            raise BadInput(
                f"scheduler: {ticks} {per}s of {len(groups)} groups are over the limit of "
                f'{_MOST_RATES} rates. A schedule by name, such as "cosine", has no limit.'
            )
        table = np.empty((ticks, len(groups), 2), "<f8")
        fixed = [_fixed_settings(group) for group in groups]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*optimizer.step")  # This optimizer makes none.
            for tick in range(ticks):
                if tick:
                    _step(scheduler, f"{per} {tick + 1} of the job's {ticks}")
                table[tick] = [(float(group["lr"]), _momentum_of(group)) for group in groups]
                if [_fixed_settings(group) for group in groups] != fixed:
                    raise BadInput("scheduler: may change only the rate and the momentum")
        if not (np.isfinite(table) & (table >= 0)).all():
            raise BadInput("scheduler: gives a rate or a momentum that is negative, or not finite")
        return {"type": "table", "per": per, "ticks": ticks}, table.tobytes()

    def _find_unit(self, epochs: int, steps: int) -> str:
        if total := self._training_steps:
            if total > epochs:
                return "step"
            raise BadInput(
                f"scheduler_per: num_training_steps={total} may mean epochs. {_ASK_FOR_UNIT}"
            )
        least = max(epochs, _DEFAULT_LENGTH)
        length = min((each for each in _lengths_of(self._scheduler) if each > least), default=0)
        if 0 < length <= (2 * steps or length):
            raise BadInput(
                f"scheduler_per: the scheduler counts to {length}, and the job has only {epochs} "
                f"epochs, so it may count steps. {_ASK_FOR_UNIT}"
            )
        return "epoch"


def _refuse_stepped(scheduler: Any) -> None:
    if getattr(scheduler, "last_epoch", 0) > 0:
        raise BadInput(
            "scheduler: has been stepped, and a job begins at its start. Give a new one."
        )


def _copy_of(scheduler: Any) -> Any:
    """Copies the scheduler and its optimizer, but not their parameters."""
    groups = scheduler.optimizer.param_groups
    return copy.deepcopy(
        scheduler, {id(each): each for group in groups for each in group["params"]}
    )


def _parts_of(scheduler: Any) -> Iterator[Any]:
    if isinstance(scheduler, _SEQUENCES):
        for part in scheduler._schedulers:
            yield from _parts_of(part)
    else:
        yield scheduler


def _training_steps_of(scheduler: Any) -> int:
    """The total that Hugging Face's schedulers are given, or 0."""
    function = next(iter(getattr(scheduler, "lr_lambdas", ())), None)
    return int(getattr(function, "keywords", {}).get("num_training_steps") or 0)


def _hides_its_unit(scheduler: Any) -> bool:
    if isinstance(scheduler, _OF_FUNCTIONS):
        return not _training_steps_of(scheduler)
    return bool(type(scheduler).__module__ != lr_scheduler.__name__)


def _lengths_of(scheduler: Any) -> Iterator[int]:
    """The numbers of step() calls that the scheduler's settings speak of."""
    for name in ("T_max", "T_0", "total_iters", "step_size"):
        yield getattr(scheduler, name, 0)
    for name in ("milestones", "_milestones"):
        yield min(getattr(scheduler, name, ()), default=0)
    for part in scheduler._schedulers if isinstance(scheduler, _SEQUENCES) else ():
        yield from _lengths_of(part)


def _step(scheduler: Any, place: str) -> None:
    try:
        scheduler.step()
    except Exception as error:
        raise BadInput(f"scheduler: fails at {place}: {error}") from error


def _momentum_of(group: dict[str, Any]) -> float:
    return float(group["betas"][0] if "betas" in group else group["momentum"])


def _fixed_settings(group: dict[str, Any]) -> tuple[Any, ...]:
    return group["weight_decay"], group.get("eps"), group.get("betas", (0, 0))[1]
