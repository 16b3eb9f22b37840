"""Makes one reading of whatever a user gives as a source, in bounded memory."""

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from muster._columns import Column, column_of, image_bytes, unwrap
from muster._errors import BadInput

Chunk = dict[str, Column]

_CHUNK_VALUES = 1 << 18
_CHUNK_IMAGES = 64
_TABLE_BYTES = 8 << 20


@dataclass(frozen=True)
class _Repeated:
    """Stands in for the values of a name that several columns have."""

    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice) -> "_Repeated":
        return _Repeated(len(range(self.rows)[rows]))


@dataclass
class Reader:
    """Reads one source. `batched` says whether its items are batches, or is None to find out."""

    key: str
    target: str | None
    own_loss: bool  # The model takes its target, so nothing tells what a sample's shape is.
    batched: bool | None
    live: bool = False  # The source will be read again, or is a stream.
    array_target: bool = False  # The target may well be an array.
    ragged: bool = False  # A column's arrays may differ in one side.
    images: Collection[str] = ()  # The columns that hold images.
    pause_at: int = sys.maxsize  # A chunk of rows ends when this many have been read.
    rows: int = 0
    sized: bool = False  # The source has a length, and so an end.
    notices: set[str] = field(default_factory=set)
    loader: bool = False
    batch_size: int | None = None  # Of a loader.

    @property
    def own_batches(self) -> bool:
        """Whether each chunk is one of a loader's batches. The first chunk shows it."""
        return self.loader and bool(self.batched)

    def chunks(self, source: Any) -> Iterator[Chunk]:
        """None is empty, and all have the first one's columns."""
        names: list[str] = []
        self.sized = isinstance(source, Sized)
        for columns in self._gather(source):
            lengths = {len(values) for values in columns.values()}
            if len(lengths) > 1:
                raise self._refuse(f"a batch's columns have the lengths {sorted(lengths)}")
            if not (count := max(lengths, default=0)):
                continue
            names = names or list(columns)
            if late := columns.keys() - names:
                raise self._refuse(f'the column "{min(late)}" is not in the first rows')
            # A table may only name its images' files, so its own size says nothing of theirs.
            step = _CHUNK_IMAGES if self.images and not self.own_batches else count
            for start in range(0, count, step):
                rows = slice(start, start + step)
                chunk = {
                    name: self._convert(name, columns.get(name, [None] * count)[rows])
                    for name in names
                }
                self.rows += min(step, count - start)
                yield chunk
        if not self.rows:
            raise self._refuse(
                "there are no rows. An iterator can be read only once"
                + (', so it needs read="once".' if self.live else ".")
            )

    def _convert(self, name: str, values: Any) -> Column:
        nulls = pa.nulls(len(values))
        if isinstance(values, _Repeated):
            return Column(nulls, problem=self._refuse(f'two columns are named "{name}"'))
        try:
            if name in self.images:
                items = values.to_pylist() if isinstance(values, pa.Array) else list(values)
                return Column(pa.array(image_bytes(items), pa.large_binary()))
            return column_of(values, self.rows + 1, ragged=self.ragged)
        except (BadInput, pa.ArrowException, OverflowError) as error:
            return Column(nulls, problem=self._refuse(f'column "{name}": {error}'))

    def _gather(self, source: Any) -> Iterator[dict[str, Any]]:
        """Each item maps names to a value for each of some rows."""
        rows: list[dict[str, Any]] = []
        values = 0
        description = getattr(source, "description", None)
        names = (
            [column[0] for column in description] if isinstance(description, tuple | list) else []
        )
        for item in self._items(source):
            if (tables := _tables(item, self.images)) is None:
                named = self._name(item, names)
                if self.batched is None:
                    self.batched = self._is_batch(named)
                if not self.batched:
                    rows.append(named)
                    values += sum(map(_count_values, named.values()))
                    if values >= _CHUNK_VALUES or self.rows + len(rows) == self.pause_at:
                        yield _transpose(rows)
                        rows, values = [], 0
                    continue
                if not all(isinstance(value, np.ndarray) for value in named.values()):
                    raise self._refuse("a row comes where a batch is expected")
            yield _transpose(rows)
            rows, values = [], 0
            yield from [named] if tables is None else tables
        yield _transpose(rows)

    def _items(self, source: Any) -> Iterable[Any]:
        if isinstance(source, str | bytes | os.PathLike):
            raise self._refuse("is a path. Read it with pandas or pyarrow, or use `muster submit`.")
        if is_table(source):
            return [source]
        if hasattr(source, "shape") and len(source.shape) > 1 and self.target is None:
            source = (source,)
        arrays = isinstance(source, tuple) and all(hasattr(part, "shape") for part in source)
        if arrays or isinstance(source, Mapping):
            self.batched = True
            return [source]
        data = sys.modules.get("torch.utils.data")
        if data and isinstance(source, data.Dataset | data.DataLoader):
            return self._torch_items(source, data)
        if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
            raise self._refuse(f"cannot iterate over the type {type(source).__name__}")
        return self._flatten(source)

    def _torch_items(self, source: Any, data: Any) -> Iterable[Any]:
        if isinstance(source, data.IterableDataset):
            return self._flatten(source)
        loader = self.loader = isinstance(source, data.DataLoader)
        if self.batched is None and (not loader or source.batch_sampler is not None):
            self.batched = loader
        if loader:
            self._check_loader(
                source if source.batch_sampler is None else source.batch_sampler, data
            )
            self.batch_size = getattr(source.batch_sampler, "batch_size", None)
        return source if loader else (source[index] for index in range(len(source)))

    def _flatten(self, items: Iterable[Any]) -> Iterator[Any]:
        """A list of rows, as from fetchmany, gives its rows."""
        for item in items:
            parts = item if isinstance(item, list) else [None]
            if all(isinstance(part, tuple) or hasattr(part, "keys") for part in parts):
                yield from parts
            elif all(isinstance(part, list) for part in parts) and self.batched is not False:
                raise self._refuse("a list of lists may be rows or columns; make each row a tuple")
            else:
                yield item

    def _check_loader(self, batcher: Any, data: Any) -> None:
        sampler = getattr(batcher, "sampler", None)
        if self.live and isinstance(sampler, data.DistributedSampler) and sampler.num_replicas > 1:
            raise self._refuse(
                "its DistributedSampler gives just one process's share of the rows. Remove it; "
                "Muster divides each batch among the workers."
            )
        if self.live:
            return
        if getattr(batcher, "drop_last", False):
            raise self._refuse("drop_last would lose the same rows in every epoch; turn it off")
        partial = isinstance(sampler, data.WeightedRandomSampler | data.DistributedSampler)
        if partial or getattr(sampler, "replacement", False):
            raise self._refuse(
                "its sampler would lose the same rows in every epoch. Give the dataset itself, "
                "with weight= or class_weights= if need be."
            )

    def _name(self, item: Any, names: list[str]) -> dict[str, Any]:
        """A tuple's parts are c1, c2 and so on, but the last is the target if no other is."""
        if hasattr(item, "_asdict"):
            item = item._asdict()
        if hasattr(item, "keys"):
            return {str(name): self._unwrap(name, item[name]) for name in item.keys()}  # noqa: SIM118
        if not isinstance(item, tuple | list):
            item = unwrap(item)
            item = tuple(item.T) if self.target and np.ndim(item) in (1, 2) else (item,)
        named: dict[str, Any] = {}
        for place, part in enumerate(item):
            name = names[place] if place < len(names) else f"c{place + 1}"
            if isinstance(part, Mapping) and name not in self.images:
                named |= self._name(part, [])
            else:
                named[name] = self._unwrap(name, part)
        last = f"c{len(item)}"
        if self.target and self.target not in named and last in named and not names:
            named[self.target] = named.pop(last)
            if (
                len(named) > 2
                and not self.rows
                and not any(np.ndim(each) for each in named.values())
            ):
                self.notices.add(
                    f"{self.key}: its rows have no names, so the last of their {len(named)} values "
                    f'is taken as the target, "{self.target}"'
                )
        return named

    def _unwrap(self, name: str, value: Any) -> Any:
        return image_bytes(value) if name in self.images else unwrap(value)

    def _is_batch(self, named: dict[str, Any]) -> bool:
        lengths = {len(value) if np.ndim(value) else None for value in named.values()}
        if None in lengths or len(lengths) != 1:
            return False
        alike = len({np.ndim(value) for value in named.values()}) == 1
        if self.own_loss or (self.array_target and alike):
            raise self._refuse("its items may be rows or batches; pass batched=False or True")
        return True

    def _refuse(self, why: str) -> BadInput:
        return BadInput(f"{self.key}: {why}")


def is_function(source: Any) -> bool:
    """Whether the source is to be called for each reading."""
    return callable(source) and (
        isinstance(source, type)
        or not (isinstance(source, Iterable) or hasattr(source, "__getitem__"))
    )


def _count_values(value: Any) -> int:
    if isinstance(value, bytes):
        return len(value) // 8
    return value.size if isinstance(value, np.ndarray) else 1


def _transpose(rows: list[dict[str, Any]]) -> dict[str, Any]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _is_frame(item: Any) -> bool:
    return "pandas" in sys.modules and isinstance(item, sys.modules["pandas"].DataFrame)


def is_table(item: Any) -> bool:
    whole = hasattr(item, "__arrow_c_stream__") and not hasattr(item, "dtype")  # Not a Series.
    return whole or _is_frame(item)


def _tables(item: Any, images: Collection[str]) -> Iterator[dict[str, Any]] | None:
    """A DataFrame or an Arrow table in pieces, and None for anything else."""
    if not is_table(item):
        return None
    return _frame_pieces(item, images) if _is_frame(item) else _arrow_pieces(item)


def _frame_pieces(frame: Any, images: Collection[str]) -> Iterator[dict[str, Any]]:
    sample = frame.iloc[:: 1 + len(frame) // 16].drop(columns=list(images), errors="ignore")
    lists = sample.select_dtypes(include=object, exclude="string")
    values = frame.shape[1] + sum(
        _count_values(unwrap(value)) - 1 for value in lists.to_numpy().flat
    ) // max(1, len(sample))
    step = max(1, 4 * _CHUNK_VALUES // max(1, values))
    for start in range(0, len(frame), step):
        piece = frame.iloc[start : start + step]
        columns = [
            list(column) if name in images else _from_series(column)
            for name, column in piece.items()
        ]
        yield _by_name([str(name) for name in frame.columns], columns)


def _from_series(column: Any) -> Any:
    if column.dtype == object:
        return [unwrap(value) for value in column]
    if str(column.dtype).startswith("period["):
        column = column.dt.start_time
    return _whole(pa.array(column, from_pandas=True))


def _arrow_pieces(table: Any) -> Iterator[dict[str, Any]]:
    own = isinstance(table, pa.RecordBatchReader)
    for batch in table if own else pa.RecordBatchReader.from_stream(table):
        step = max(1, len(batch) * _TABLE_BYTES // max(1, batch.nbytes))
        for start in range(0, len(batch), step):
            yield _by_name(batch.schema.names, batch.slice(start, step).columns)


def _whole(values: Any) -> Any:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _by_name(names: list[str], columns: list[Any]) -> dict[str, Any]:
    counts = Counter(names)
    return {
        name: values if counts[name] == 1 else _Repeated(len(values))
        for name, values in zip(names, columns, strict=True)
    }
