"""A training source that is read while its job trains: once for each pass, or as a stream."""

import copy
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from muster._errors import BadInput, Unreachable
from muster._sources import Chunk, is_function, is_table
from muster._upload import Uploader, count_rows

# As client/submit/stream_cutter.cc cuts a stream.
_FIRST_SEGMENT_ROWS = 8192
_MOST_SEGMENT_ROWS = 262_144
_MOST_SEGMENT_BYTES = 64 << 20


def is_read_each_pass(source: Any) -> bool:
    """Whether a source can be iterated again, and is not a table in memory."""
    data = sys.modules.get("torch.utils.data")
    while data and type(source) is data.Subset:
        source = source.dataset
    if type(source).__module__.startswith("tqdm"):
        return is_read_each_pass(source.iterable)
    in_memory = (
        type(source) in (list, tuple, set, range, deque)
        or isinstance(source, Mapping | str | bytes)
        or (data is not None and type(source) is data.TensorDataset)
        or (hasattr(source, "__array__") and hasattr(source, "shape"))
        or is_table(source)
    )
    iterable = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    one_shot = isinstance(source, Iterator) or hasattr(source, "fetchone")
    return is_function(source) or (iterable and not in_memory and not one_shot)


@dataclass(frozen=True)
class Sent:
    """An uploaded segment. It has no dataset if there were no rows."""

    dataset: str
    first_row: int
    ends: bool


class LiveSource:
    """Uploads a source a segment at a time. Making one opens its first reading."""

    def __init__(self, source: Any, uploader: Uploader, passes: int = 0) -> None:
        """`passes` is the number of readings that the job has had before."""
        self.source = source
        self._passes = passes
        if getattr(source, "persistent_workers", False):
            # Such a loader has one iterator, which the user's own loop over it would restart.
            self.source = copy.copy(source)
            self.source._iterator = None
        self._uploader = uploader
        self._opened: Any = None
        self._chunks: Iterator[Chunk] | None = None
        self._rest: Chunk | None = None  # Rows that were read, and that no segment has yet.
        self._taken = 0
        self._read_before = False
        self._open()

    def describe(self) -> None:
        """Tells the spec what the source shows before it is read."""
        spec, opened = self._uploader.spec.data, self._opened
        data = sys.modules.get("torch.utils.data")
        # Anything else is read by its own __iter__, in any order that it likes.
        dataset = (
            data
            and isinstance(opened, data.Dataset)
            and not isinstance(opened, data.IterableDataset)
        )
        if (dataset or not isinstance(opened, Iterable)) and not is_function(self.source):
            spec.train.reading.indexed = True
        # Only a loader tells whether its length counts rows or batches, which a stream must know.
        loader = data and isinstance(opened, data.DataLoader)
        if loader or (spec.read == "each_pass" and not is_function(self.source)):
            with suppress(TypeError):  # It has no length.
                spec.train.reading.length = len(opened)

    def describe_batches(self) -> None:
        """Makes a loader's batches the job's steps. It reads the first."""
        spec, first = self._uploader.spec, self._peek()
        if first is None or not self._reader.own_batches:
            return
        spec.data.train.reading.own_batches = True
        own = self._reader.batch_size
        if spec.train.HasField("batch_size") and spec.train.batch_size != own:
            raise BadInput(
                f"batch_size: is {spec.train.batch_size}, but the job's steps are the loader's own "
                f"batches{f' of {own}' if own else ''}. Leave it out, or give the loader's dataset."
            )
        spec.train.batch_size = own or count_rows(first)

    def send_next(self, next_row: int) -> Sent:
        """Uploads the next segment that has rows from `next_row` on."""
        try:
            if self._chunks is None:
                self._open()
                next_row = 0
            if not self._uploader.features and (first := self._peek()):
                self._uploader.check_columns(first)
            whole = self._uploader.spec.data.read == "each_pass" and not self._own_batches()
            sent = self._send_reading() if whole else self._send_part(next_row)
        except BaseException:
            # What is left of an interrupted reading must not pass for its end.
            self.close()
            raise
        self._passes += sent.ends
        return sent

    def set_passes(self, passes: int) -> None:
        """For a job that turns out to have had readings before. Call it before any is read."""
        self._passes = passes
        _set_epoch(self._opened, passes)

    def again(self, passes: int) -> "LiveSource":
        """The same source, for a job that is resumed."""
        return LiveSource(self.source, self._uploader, passes)

    def close(self) -> None:
        """Ends the reading, which lets a generator and a loader's workers go."""
        self._opened = self._chunks = self._rest = None

    def _open(self) -> None:
        self._opened = self.source() if is_function(self.source) else self.source
        _set_epoch(self._opened, self._passes)
        self._reader = self._uploader.reader("train", live=True)
        self._chunks = self._reader.chunks(self._opened)
        self._taken = 0
        self._reader.pause_at = self._end_of_part()

    def _own_batches(self) -> bool:
        return bool(self._uploader.spec.data.train.reading.own_batches)

    def _peek(self) -> Chunk | None:
        try:
            self._rest = self._rest or next(self._chunks or iter(()), None)
        except Unreachable as error:  # The source's own, which no resend would mend.
            raise BadInput(str(error)) from error
        return self._rest

    def _send_reading(self) -> Sent:
        def attempt() -> str:
            if self._chunks is None:
                self._open()
            first, rest = self._peek() or {}, self._chunks or ()
            self.close()
            requests = self._uploader.requests(self._reader, itertools.chain([first], rest))
            return str(self._uploader.connection.ingest(requests).dataset)

        # Until one reading has been whole, the source may be one that would give only its rest.
        dataset = self._with_resends(attempt) if self._read_before else attempt()
        self._read_before = True
        return Sent(dataset, 0, ends=True)

    def _send_part(self, next_row: int) -> Sent:
        while True:
            first_row, rest = self._taken, self._cut()
            # A segment that is sure to be sent goes while the rest of it is read.
            chunks = list(rest if first_row < next_row else itertools.islice(rest, 1))
            if self._chunks is None or self._taken > next_row:
                break
        if not chunks or self._taken <= next_row:
            return Sent("", self._taken, ends=True)

        def all_chunks() -> Iterator[Chunk]:
            yield from chunks
            for chunk in rest:
                chunks.append(chunk)
                yield chunk

        def attempt() -> str:
            requests = self._uploader.requests(self._reader, all_chunks())
            return str(self._uploader.connection.ingest(requests).dataset)

        dataset = self._with_resends(attempt)
        return Sent(dataset, first_row, ends=self._chunks is None)

    def _end_of_part(self) -> int:
        data = self._uploader.spec.data
        # A loader that has no length may have no end either, and is cut as a stream is.
        if data.read != "stream" and (data.train.reading.length or not self._own_batches()):
            return sys.maxsize
        usual = min(max(self._taken, _FIRST_SEGMENT_ROWS), _MOST_SEGMENT_ROWS)
        return self._taken + int(data.segment_rows or usual)

    def _cut(self) -> Iterator[Chunk]:
        """The chunks of one segment. A loader's batches stay whole."""
        end = self._reader.pause_at = self._end_of_part()
        room = _MOST_SEGMENT_BYTES
        while self._taken < end and room > 0:
            if (chunk := self._peek()) is None:
                self.close()
                return
            sizes = np.cumsum(sum(column.row_bytes() for column in chunk.values()))
            rows = len(sizes)
            if not self._own_batches():
                rows = min(rows, end - self._taken, int(np.searchsorted(sizes, room)) + 1)
            room -= sizes[rows - 1]
            self._taken += rows
            self._rest = _slice(chunk, slice(rows, None)) if rows < len(sizes) else None
            yield _slice(chunk, slice(rows)) if self._rest else chunk

    def _with_resends(self, attempt: Callable[[], str]) -> str:
        """Tries an upload again that broke off, once the coordinator is back."""
        for _ in range(2):
            with suppress(Unreachable):
                return attempt()
            self._uploader.connection.call("ListWorkers")
        return attempt()


def _set_epoch(source: Any, number: int) -> None:
    """Tells a loader's sampler and dataset their pass, as a training loop is meant to."""
    batcher = getattr(source, "batch_sampler", None)
    sampler = getattr(source if batcher is None else batcher, "sampler", None)
    for part in (source, batcher, sampler, getattr(source, "dataset", None)):
        if not is_table(part) and callable(set_epoch := getattr(part, "set_epoch", None)):
            set_epoch(number)


def _slice(chunk: Chunk, rows: slice) -> Chunk:
    return {name: replace(column, values=column.values[rows]) for name, column in chunk.items()}
