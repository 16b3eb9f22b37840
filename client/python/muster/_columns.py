"""Turns a column's values into the Arrow types that the coordinator takes."""

import io
import math
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muster._errors import BadInput


@dataclass(frozen=True)
class Column:
    """If a sample is an array, `values` has it flat, and `shape` and `dtype` describe it.
    A side that differs between samples is -1.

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

    def sizes(self) -> tuple[int, int]:
        """The fewest and the most values in one of its arrays."""
        if -1 not in self.shape:
            return math.prod(self.shape), math.prod(self.shape)
        lengths = self.values.value_lengths().to_numpy()
        return int(lengths.min()), int(lengths.max())

    def row_bytes(self) -> Any:
        """The size of each row, by which segments are cut. A number counts as 8 bytes."""
        kind = self.values.type
        if -1 in self.shape:
            return 8 * self.values.value_lengths().to_numpy().astype(np.int64)
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            return pc.binary_length(self.values).fill_null(0).to_numpy().astype(np.int64)
        return np.full(len(self.values), 8 * math.prod(self.shape))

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
        if set(map(type, value)) <= {int, float}:
            return np.array(value)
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


def image_bytes(value: Any) -> Any:
    """An image's file, from its bytes, its path, Pillow's image or Hugging Face's dict of it."""
    if isinstance(value, list | tuple):
        return np.fromiter(map(image_bytes, value), object, len(value))
    if isinstance(value, Mapping):
        return image_bytes(value.get("bytes") or value.get("path"))
    if isinstance(value, str | os.PathLike):
        return Path(value).read_bytes()
    if hasattr(value, "getexif"):
        file = io.BytesIO()
        plain = value if value.mode in ("L", "RGB", "I;16") else value.convert("RGB")
        plain.save(file, "PNG", compress_level=1, exif=value.getexif())
        return file.getvalue()
    return value


def common_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...] | None:
    """With -1 for the side in which they differ, or None if they differ in more."""
    distinct = set(shapes)
    if len({len(shape) for shape in distinct}) > 1:
        return None
    shape = tuple(sides[0] if len(set(sides)) == 1 else -1 for sides in zip(*distinct, strict=True))
    return shape if shape.count(-1) <= 1 else None


def column_of(values: Any, first_row: int, *, ragged: bool = False) -> Column:
    """`values` is Arrow's, NumPy's or a list, with an item for each row.

    With `ragged`, its arrays may differ in one side.
    """
    if isinstance(values, pa.Array):
        return _from_arrow(values, ragged=ragged)
    if not isinstance(values, np.ndarray) or values.dtype == object:
        example = next((value for value in values if isinstance(value, np.ndarray)), None)
        if example is None:
            return _from_arrow(pa.array(values, from_pandas=True))
        shape = example.shape
        for row, value in enumerate(values, first_row):
            if np.shape(value) == shape:
                continue
            common = common_shape([shape, np.shape(value)]) if ragged else None
            if common is None:
                raise BadInput(
                    f"row {row} has the shape {np.shape(value)}, and another {example.shape}; "
                    "pad them to one"
                )
            shape = common
        if ragged and shape == (0,):
            return _ragged(pa.array([], pa.int64()), [0] * len(values), (-1,))
        if -1 in shape:
            flat = np.concatenate([value.reshape(-1) for value in values if value.size])
            return _ragged(
                pa.array(flat, from_pandas=True), [value.size for value in values], shape
            )
        values = np.stack(list(values))
    flat = pa.array(values.reshape(-1), from_pandas=True)
    return _lists(flat, values.shape[1:]) if values.ndim > 1 else _from_arrow(flat)


def _from_arrow(values: Any, *, ragged: bool = False) -> Column:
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
        return _from_lists(values, ragged=ragged)
    if pa.types.is_date(kind):
        return Column(values.cast(pa.timestamp("ms")))
    if pa.types.is_decimal(kind) or pa.types.is_float16(kind):
        return Column(values.cast(pa.float64()))
    return Column(values.cast(pa.string()) if pa.types.is_string_view(kind) else values)


def _from_lists(values: Any, *, ragged: bool) -> Column:
    lengths = values.value_lengths().unique().to_pylist()
    if None in lengths or lengths == [0] or (len(lengths) > 1 and not ragged):
        raise BadInput(f"its lists have the lengths {lengths[:5]}; pad them to one")
    inner = _from_arrow(values.flatten())
    flat = inner.values.flatten() if inner.shape else inner.values
    if len(lengths) == 1:
        return _lists(flat, (lengths[0], *inner.shape))
    sizes = values.value_lengths().to_numpy() * math.prod(inner.shape)
    return _ragged(flat, sizes, (-1, *inner.shape))


def _ragged(flat: Any, sizes: Any, shape: tuple[int, ...]) -> Column:
    flat = _from_arrow(flat).values
    offsets = pa.array(np.concatenate([[0], np.cumsum(sizes)]), pa.int32())
    return Column(pa.ListArray.from_arrays(offsets, flat), shape, _tensor_type(flat.type))


def _lists(flat: Any, shape: tuple[int, ...]) -> Column:
    flat = _from_arrow(flat).values
    if 0 in shape:
        raise BadInput("its arrays are empty")
    lists = pa.FixedSizeListArray.from_arrays(flat, math.prod(shape))
    return Column(lists, shape, _tensor_type(flat.type))


def _tensor_type(kind: Any) -> str:
    dtype = "int64" if pa.types.is_integer(kind) else "float32"
    return {pa.bool_(): "bool", pa.uint8(): "uint8", pa.int32(): "int32"}.get(kind, dtype)
