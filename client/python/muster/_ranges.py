"""The ranges of a search, such as {"log": [1e-4, 1e-1]}, within the arguments of `submit`."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from muster._errors import BadInput
from muster._messages import to_plain
from muster._wording import in_python

_KINDS = ("uniform", "log", "choice")
_Path = tuple[Any, ...]


def put_with_ranges(spec: Any, key: str, value: Any, put: Callable[[Any, Any], object]) -> None:
    """Calls `put(spec, value)` with each range's first value in its place, and lists the ranges.

    `key` is the value's in a job file.
    """
    found = list(_find(value, ())) if key.startswith(("model", "train.")) else []
    if key == "model" and found and found[0][0] == ():
        raise BadInput("model: a range can stand only within it; submit a job for each model")
    ranges = [(path, *_read(given, _join(key, path))) for path, given in found]
    for path, _, values in ranges:
        value = _replaced(value, path, values[0])
    put(spec, value)
    for path, kind, values in ranges:
        added = spec.search.ranges.add(key=_join(key, path))
        if kind != "choice":
            getattr(added, kind).extend(values)
            continue
        for choice in values:
            alone = type(spec)()
            put(alone, _replaced(value, path, choice))
            added.choice.add(json=_json_at(to_plain(alone), added.key))


def _join(key: str, path: _Path) -> str:
    return ".".join([key, *map(str, path)])


def _find(value: Any, path: _Path) -> Iterator[tuple[_Path, Mapping[str, Any]]]:
    if isinstance(value, Mapping) and any(kind in value for kind in _KINDS):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for name, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _find(inner, (*path, name))


def _read(given: Mapping[str, Any], key: str) -> tuple[str, list[Any]]:
    kind, listed = next(iter(given.items()))
    several = isinstance(listed, Iterable) and not isinstance(listed, str | Mapping)
    values = list(listed) if several else []
    ends = len(values) == 2 and all(isinstance(end, Real) for end in values)
    if len(given) > 1 or not (values if kind == "choice" else ends) or list(_find(values, ())):
        raise BadInput(
            f'{in_python(key)}: a range is one of {{"uniform": [LOW, HIGH]}}, '
            '{"log": [LOW, HIGH]} and {"choice": [A, B, ...]}, and holds no other'
        )
    return kind, values


def _replaced(value: Any, path: _Path, new: Any) -> Any:
    if not path:
        return new
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    copy[path[0]] = _replaced(copy[path[0]], path[1:], new)
    return copy


def _json_at(plain: Any, key: str) -> str:
    for name in key.split("."):
        plain = plain[int(name)] if isinstance(plain, list) else (plain or {}).get(name)
    return json.dumps("Infinity" if plain == math.inf else plain)
