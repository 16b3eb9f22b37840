"""Which column goes to which argument of a model; docs/torch-models.md gives the rules."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch

from muster._errors import BadInput
from muster._targets import TARGET_NAMES, is_unnamed


@dataclass(frozen=True)
class Signature:
    """The arguments of a model's `forward`."""

    names: list[str]
    required: list[str]
    takes_keywords: bool = False

    @staticmethod
    def of(model: Any) -> "Signature":
        if isinstance(model, torch.export.ExportedProgram):
            inputs = [name for name in model.graph_signature.user_inputs if isinstance(name, str)]
            return Signature(inputs, inputs)
        if schema := getattr(model.forward, "schema", None):  # Of TorchScript.
            own = schema.arguments[1:]
            return Signature(
                [each.name for each in own],
                [each.name for each in own if not each.has_default_value()],
            )
        if hasattr(model, "get_base_model"):  # PEFT's models pass their arguments on.
            model = model.get_base_model()
        given = inspect.signature(model.forward).parameters.values()
        named = [p for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return Signature(
            [p.name for p in named],
            [p.name for p in named if p.default is p.empty],
            any(p.kind == p.VAR_KEYWORD for p in given),
        )

    def choose(self, features: list[str], arrays: set[str], takes_target: bool) -> list[str] | None:
        """The features that the model asks for by name, or None if it does not."""
        named = [name for name in features if name in self.names]
        # One argument that a column of numbers happens to share its name with takes the vector.
        several = len(self.names) - takes_target > 1 or self.takes_keywords
        if not several or (len(named) < 2 and arrays.isdisjoint(named)):
            return None
        chosen = [name for name in features if name in named or is_unnamed(name)]
        if len(set(self.required) - set(named)) > len(chosen) - len(named) + takes_target:
            return features  # Some argument lacks a column, which `place` reports.
        # As in model(**batch).
        return [
            name for name in features if name in chosen or (self.takes_keywords and name in arrays)
        ]

    def choose_instead_of_vector(
        self, features: list[str], ragged: bool, takes_target: bool
    ) -> list[str] | None:
        """The features to give as a tensor each, if one vector of them cannot be what is meant."""
        needed = len(self.required) - takes_target
        named = [name for name in features if name in self.names]
        if ragged and len(named) >= max(1, needed):
            return named
        return features if ragged or 1 < needed == len(features) else None

    def place(
        self, columns: list[str], given: dict[str, str], target: str | None
    ) -> dict[str, str]:
        """The argument of each column. Empty if they just go in order.

        `given` are those that the job names. `target` is among the columns, or None.
        """
        places = {
            name: given.get(name, name) for name in columns if name in given or name in self.names
        }
        matched = [name for name in places if name != target and name not in given]
        if not places and (target is None or len(self.names) <= len(columns)):
            return {}
        for name in sorted(
            set(columns) - places.keys(), key=lambda n: (n == target, columns.index(n))
        ):
            free = [each for each in self.names if each not in places.values()]
            lacking = [each for each in free if each in self.required]
            if name == target and free:
                places[name] = self._place_target(free)
            elif matched and not is_unnamed(name) and self.takes_keywords and not lacking:
                places[name] = name
            elif (matched and not is_unnamed(name)) or not free:
                advice = (
                    f'Leave it out, or pass inputs=[..., {{"column": "{name}", "argument": ...}}].'
                )
                raise BadInput(
                    f"model: forward takes ({', '.join(self.names)}), and has no argument for "
                    f'the column "{name}". {advice}'
                )
            else:
                places[name] = free[0]
        return places

    def _place_target(self, free: list[str]) -> str:
        """An optional argument among several may be anything, such as a mask."""
        if len(free) == 1 or free[0] in self.required:
            return free[0]
        for name in free:
            if name in TARGET_NAMES:
                return name
        raise BadInput(
            f"target: forward may take it as any of {', '.join(free)}. "
            "Give the column the name of its argument."
        )
