"""Turns a column's values into the Arrow types that the coordinator takes."""

import math
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muster._errors import BadInput


@dataclass(frozen=True)
class Column:
    """If a sample is an array, `values` has it flat, and `shape` and `dtype` describe it.

    A column that cannot be read has only nulls, and a `problem`, which matters if it is used.
    """

    values: Any
    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    problem: BadInput | None = None

    def arrow(self, *, needed: bool) -> Any:
        if needed and self.problem:
            raise self.problem
        return self.values

    def tensor_type(self) -> str | None:
        """The type of the tensor that it would be, or None if it does not hold numbers."""
        if self.shape:
            return self.dtype
        kind = self.values.type
        numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
        return _tensor_type(kind) if numeric else None

    def offsets(self) -> Any:
        """The seconds east of UTC of its times, or None unless it holds times with a zone."""
        kind = self.values.type
        if not pa.types.is_timestamp(kind) or kind.tz is None:
            return None
        ahead = pc.subtract(
            pc.local_timestamp(self.values), self.values.cast(pa.timestamp(kind.unit))
        )
        return ahead.cast(pa.duration("s")).cast(pa.int64())


def unwrap(value: Any) -> Any:
    """A copy of a tensor, list or array as NumPy's, since a source may fill one again and again."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    if isinstance(value, uuid.UUID):
        return str(value)
    if type(value).__name__ == "Period":  # Of pandas.
        return value.start_time
    if isinstance(value, np.generic):
        return value if value.dtype.kind == "M" else value.item()
    if isinstance(value, list | tuple):
        items = [unwrap(item) for item in value]
        if not any(item is None or isinstance(item, str) for item in items):
            try:
                return np.array(items)
            except ValueError:
                pass  # They differ in length, which column_of reports.
        return np.fromiter(items, object, len(items))
    if hasattr(value, "__array__"):
        value = np.array(value)
        return value if value.ndim else unwrap(value[()])
    return value


def column_of(values: Any, first_row: int) -> Column:
    """`values` is Arrow's, NumPy's or a list, with an item for each row."""
    if isinstance(values, pa.Array):
        return _from_arrow(values)
    if not isinstance(values, np.ndarray) or values.dtype == object:
        example = next((value for value in values if isinstance(value, np.ndarray)), None)
        if example is None:
            return _from_arrow(pa.array(values, from_pandas=True))
        for row, value in enumerate(values, first_row):
            if np.shape(value) != example.shape:
                raise BadInput(
                    f"row {row} has the shape {np.shape(value)}, and another {example.shape}; "
                    "pad them to one"
                )
        values = np.stack(list(values))
    flat = pa.array(values.reshape(-1), from_pandas=True)
    return _lists(flat, values.shape[1:]) if values.ndim > 1 else _from_arrow(flat)


def _from_arrow(values: Any) -> Column:
    kind = values.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return column_of(values.to_numpy_ndarray(), 1)
    extension = getattr(kind, "extension_name", None)
    if extension in ("arrow.uuid", "pandas.period"):
        items = values.to_pylist() if extension == "arrow.uuid" else values.to_pandas()
        return _from_arrow(pa.array([unwrap(item) for item in items], from_pandas=True))
    if pa.types.is_dictionary(kind):
        words = values.dictionary
        words = words.cast(pa.string()) if pa.types.is_string_view(words.type) else words
        return _from_arrow(words.take(values.indices))
    if pa.types.is_time(kind):
        return Column(values.cast(pa.string()))
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        counts = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return Column(pc.divide(counts, per_second))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise BadInput(f"its lists have the lengths {lengths[:5]}; pad them to one")
        inner = _from_arrow(values.flatten())
        flat = inner.values.flatten() if inner.shape else inner.values
        return _lists(flat, (lengths[0], *inner.shape))
    if pa.types.is_date(kind):
        return Column(values.cast(pa.timestamp("ms")))
    if pa.types.is_decimal(kind) or pa.types.is_float16(kind):
        return Column(values.cast(pa.float64()))
    return Column(values.cast(pa.string()) if pa.types.is_string_view(kind) else values)


def _lists(flat: Any, shape: tuple[int, ...]) -> Column:
    flat = _from_arrow(flat).values
    if 0 in shape:
        raise BadInput("its arrays are empty")
    lists = pa.FixedSizeListArray.from_arrays(flat, math.prod(shape))
    return Column(lists, shape, _tensor_type(flat.type))


def _tensor_type(kind: Any) -> str:
    dtype = "int64" if pa.types.is_integer(kind) else "float32"
    return {pa.bool_(): "bool", pa.uint8(): "uint8", pa.int32(): "int32"}.get(kind, dtype)
