"""Turns a source's chunks into the requests of an upload, and notes what arrays they hold."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from muster._columns import Column, column_of, common_shape
from muster._connection import CHUNK_BYTES, Connection
from muster._errors import BadInput
from muster._sources import Chunk, Reader
from muster._targets import is_unnamed, may_find_target, target_columns

_LOG = logging.getLogger("muster")
_LONG_READING_SECONDS = 20
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class Uploader:
    """Reads and sends the sources of one job.

    Attributes:
        features: The training source's columns that the model may take.
        shapes: Of one sample, for each column of arrays. A side that varies is -1.
        sizes: For each column of arrays, the fewest and the most values of a sample.
        dtypes: The type of each column as a tensor, or None if it holds no numbers.
        hard_labels: Whether held-out labels were made one-hot, to suit training's probabilities.
        expects_arrays: Whether the target may well be an array.
        lone_target: Whether the source has each target as an array of one value.
    """

    def __init__(
        self,
        connection: Connection,
        spec: Any,
        batched: bool | None,
        on_columns: Callable[[Chunk], None] | None = None,
    ) -> None:
        """`on_columns` may change `spec` to suit the training source's first rows."""
        self.connection = connection
        self.spec = spec
        self.features: list[str] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.sizes: dict[str, tuple[int, int]] = {}
        self.dtypes: dict[str, str | None] = {}
        self.notices: set[str] = set()
        self.lone_target = False
        self._batched = batched
        self._on_columns = on_columns
        self._own_loss = spec.train.loss == "model"
        self.hard_labels = False
        self.expects_arrays = may_find_target(spec)
        # The spec of a job that is resumed has a target of arrays as the last of its inputs.
        last = spec.model.inputs[-1].column if spec.model.inputs else "c1"
        self._array_target = None if is_unnamed(last) or on_columns else last

    def reader(self, name: str, *, live: bool = False) -> Reader:
        model, targets = self.spec.model, target_columns(self.spec)
        target = targets[0] if len(targets) == 1 else None
        return Reader(
            name,
            target if targets else self._array_target,
            self._own_loss,
            self._batched,
            live=live,
            array_target=self.expects_arrays,
            ragged=model.HasField("path"),
            images={each.column for each in model.inputs if each.HasField("image")},
        )

    def check_columns(self, first: Chunk) -> None:
        """Has the coordinator check the spec against the training source's first rows."""
        if self._on_columns:
            self._on_columns(first)
        checked = self.connection.call("CheckJob", spec=self.spec, columns=list(first))
        self.features = list(checked.features)

    def requests(self, reader: Reader, chunks: Iterable[Chunk]) -> Iterator[Any]:
        """A new Arrow stream begins whenever a column changes its type."""
        request = self.connection.messages["IngestRequest"]
        yield request(categorical=self.features if reader.key == "train" else [])
        schema, waiting = None, bytearray()
        # An endless source that is read whole would look like a hang.
        first = reader.key == "train" and not self.spec.data.train.dataset
        patience = time.monotonic() + _LONG_READING_SECONDS if first and not reader.sized else None
        for number, chunk in enumerate(chunks):
            if patience and time.monotonic() > patience and self.spec.data.read != "stream":
                patience = None
                _LOG.warning(
                    "train has given %d rows, and training waits for its end. "
                    'If it has none, pass read="stream".',
                    reader.rows,
                )
            batch = self._record_batch(reader, chunk, number)
            if schema is None or not schema.equals(batch.schema):
                if schema is not None:
                    yield request(arrow_ipc=bytes(waiting) + _END_OF_STREAM)
                    waiting.clear()
                yield request(
                    arrow_ipc=bytes(batch.schema.serialize()), new_stream=schema is not None
                )
                schema = batch.schema
            waiting += batch.serialize()
            whole = len(waiting) - len(waiting) % CHUNK_BYTES
            for start in range(0, whole, CHUNK_BYTES):
                yield request(arrow_ipc=bytes(memoryview(waiting)[start : start + CHUNK_BYTES]))
            del waiting[:whole]
        self.notices |= reader.notices
        yield request(arrow_ipc=bytes(waiting) + _END_OF_STREAM, complete=True)

    def _record_batch(self, reader: Reader, chunk: Chunk, number: int) -> Any:
        data = self.spec.data
        if data.target in chunk and chunk[data.target].shape == (1,):
            chunk = chunk | {data.target: Column(chunk[data.target].values.flatten())}
            self.lone_target = True
        elif reader.key != "train" and self._needs_one_hot(chunk):
            chunk = chunk | {data.target: _one_hot(chunk[data.target], *self.shapes[data.target])}
            self.hard_labels = True
        used = {*self.features, *target_columns(self.spec), data.weight}
        used |= {data.validation.by, data.test.by}
        self._note_arrays(reader, {key: column for key, column in chunk.items() if key in used})
        rows = count_rows(chunk)
        # A column that the job does not use may be of any type.
        columns = {
            key: column.arrow(needed=True)
            if key in used or self._is_for_series(key, column)
            else pa.nulls(rows)
            for key, column in chunk.items()
        }
        if data.HasField("series") or (reader.key == "train" and self._split_time()):
            columns["@offset"] = self._offsets(chunk)
        if (
            reader.own_batches
            and (reader.live or reader.key != "train")
            and not data.HasField("series")
        ):
            columns["@batch"] = pa.array(np.full(rows, number, np.int32))
        return pa.record_batch(columns)

    def _needs_one_hot(self, chunk: Chunk) -> bool:
        """Whether it has plain labels where training has probabilities, as under mixup."""
        name = self.spec.data.target
        soft = len(self.shapes.get(name, ())) == 1 and self.dtypes[name] == "float32"
        hard = name in chunk and pa.types.is_integer(chunk[name].values.type)
        return soft and hard and self.spec.train.loss == "function"

    def _is_for_series(self, key: str, column: Column) -> bool:
        data, series = self.spec.data, self.spec.data.series
        if not data.HasField("series") or key in data.ignore:
            return False
        named = key in (series.id, series.time, *series.id_columns, *series.time_columns)
        may_be_time = pa.types.is_timestamp(column.values.type)
        return named or may_be_time or series.layout in ("rows", "columns")

    def _split_time(self) -> str | None:
        """The first column that a split by time names."""
        data = self.spec.data
        return next((part.by for part in (data.test, data.validation) if part.after), None)

    def _offsets(self, chunk: Chunk) -> Any:
        """Of the zone of each row's time."""
        series = self.spec.data.series
        time = series.time or next(iter(series.time_columns), None) or self._split_time()
        for key, column in chunk.items():
            is_time = key == time if time else key not in self.features
            if is_time and (offsets := column.offsets()) is not None:
                return offsets
        return pa.nulls(count_rows(chunk))

    def _note_arrays(self, reader: Reader, chunk: Chunk) -> None:
        for key, column in chunk.items():
            # Python's whole numbers may be followed by fractions.
            if reader.key == "train" and self.dtypes.get(key) != "float32" and column.sizes()[1]:
                self.dtypes[key] = column.tensor_type()
            if not column.shape or (reader.key != "train" and key not in self.shapes):
                continue
            known = self.shapes.get(key, column.shape)
            shape = common_shape([known, column.shape])
            if shape is None or (shape != known and not reader.ragged):
                raise BadInput(
                    f'{reader.key}: column "{key}" has the shape {column.shape}, and had {known}'
                )
            self.shapes[key] = shape
            sizes = (*column.sizes(), *self.sizes.get(key, ()))
            self.sizes[key] = min(sizes), max(sizes)


def _one_hot(labels: Column, classes: int) -> Column:
    rows = labels.values.to_numpy(False)[:, None] == np.arange(classes)
    if not rows.any(1).all():
        raise BadInput(f"target: a held-out label is none of training's {classes} classes")
    return column_of(rows.astype(np.float32), 1)


def count_rows(chunk: Chunk) -> int:
    return len(next(iter(chunk.values())).values)
