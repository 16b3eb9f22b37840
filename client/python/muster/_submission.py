"""Takes a job to the coordinator's queue, finding each kind of mistake before slower work."""

import itertools
import os
import sys
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from muster._columns import Column
from muster._connection import CHUNK_BYTES, Connection
from muster._errors import BadInput
from muster._keys import fill, set_key
from muster._sources import Chunk, Reader

# Iterators that failed half-way. A second try must not train on what is left of one.
_spoiled: deque[Any] = deque(maxlen=16)


class Submission:
    def __init__(self, connection: Connection, model: Any, keys: Mapping[str, Any]) -> None:
        self._connection = connection
        self._spec = connection.messages["JobSpec"]()
        self._module = None
        self._sources: dict[str, Any] = {}
        self._arrays: Chunk = {}  # The training source's columns of arrays.
        self._features: list[str] = []
        self._tensor_types: dict[str, str | None] = {}  # Of the training source's other columns.
        self._notices: list[str] = []
        self._take_model(model)
        for key, value in keys.items():
            if key in ("train", "validation", "test"):
                self._take_part(key, value)
            else:
                set_key(self._spec, key, value)
        if self._spec.train.HasField("init_from"):
            raise BadInput("train.init_from: in Python, load those weights into the model first")

    def submit(self, batched: bool | None) -> str:
        """Returns the job's id."""
        self._connection.call("CheckJob", spec=self._spec)
        self._spec.data.train.reading.SetInParent()  # It has no options, and no habits to find.
        started = time.monotonic()
        for name, source in self._sources.items():
            if any(source is spoiled for spoiled in _spoiled):
                raise BadInput(f"{name}: an earlier try has read a part of it; make a new iterator")
            try:
                self._send_data(name, source, batched)
            except BaseException:
                if hasattr(source, "execute"):  # A cursor, which a new query would make whole.
                    source.close()
                elif isinstance(source, Iterator):
                    _spoiled.append(source)
                raise
        seconds = time.monotonic() - started
        request = {"kind": "JOB_KIND_TRAIN", "spec": self._spec}
        with tempfile.TemporaryDirectory() as folder:
            if self._spec.model.HasField("path"):
                self._send_model(request, Path(folder))
        answer = self._connection.call(
            "SubmitJob",
            request_id=uuid.uuid4().hex,
            ingest_seconds=seconds,
            notices=self._notices,
            **request,
        )
        return str(answer.job.job_id)

    def _take_model(self, model: Any) -> None:
        if isinstance(model, os.PathLike) or (isinstance(model, str) and Path(model).suffix):
            model = {"path": model}
        if model is None or isinstance(model, str | Mapping):
            fill(self._spec, {"model": model}, "")
            for key in ("path", "eval_path"):
                if (path := getattr(self._spec.model, key)) and not Path(path).is_file():
                    raise BadInput(f"model.{key}: there is no file {path}")
            return
        if "torch" in sys.modules:
            from muster._export import is_model

            if is_model(model):
                self._module = model
                self._spec.name = self._spec.model.path = type(model).__name__
                return
        raise BadInput(f"model: expected a torch.nn.Module, a file or a dict, not {model!r:.80}")

    def _take_part(self, name: str, value: Any) -> None:
        if isinstance(value, float):
            value = {"fraction": value}
        split = isinstance(value, Mapping) and all(
            isinstance(item, str) or not isinstance(item, Iterable) for item in value.values()
        )
        if value is not None:
            fill(self._spec.data, {name: value if split else {"dataset": ""}}, "data")
            if not split:
                self._sources[name] = value

    def _send_data(self, name: str, source: Any, batched: bool | None) -> None:
        data = self._spec.data
        target = data.target if data.HasField("target") else None
        reader = Reader(name, target, self._spec.train.loss == "model", batched)
        chunks = reader.chunks(source)
        first = next(chunks)
        if name == "train":
            checked = self._connection.call("CheckJob", spec=self._spec, columns=list(first))
            self._features = list(checked.features)
            if reader.batch_size and not self._spec.train.HasField("batch_size"):
                self._spec.train.batch_size = reader.batch_size
        requests = self._requests(name, itertools.chain([first], chunks))
        getattr(data, name).dataset = self._connection.ingest(requests).dataset

    def _requests(self, name: str, chunks: Iterable[Chunk]) -> Iterator[Any]:
        """Each chunk is a stream of its own, so that its columns may differ in type."""
        request = self._connection.messages["IngestRequest"]
        data = self._spec.data
        used = {*self._features, data.target, data.weight, data.validation.by, data.test.by}
        for index, chunk in enumerate(chunks):
            self._note_arrays(name, chunk)
            # A column that the job does not use may be of any type.
            columns = {
                key: column.arrow(needed=True)
                if key in used or self._is_for_series(key, column)
                else pa.nulls(len(column.values))
                for key, column in chunk.items()
            }
            if data.HasField("series") or (name == "train" and self._split_time()):
                columns["@offset"] = self._offsets(chunk)
            batch = pa.record_batch(columns)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            stream = sink.getvalue()
            for start in range(0, len(stream), CHUNK_BYTES):
                yield request(
                    arrow_ipc=stream[start : start + CHUNK_BYTES].to_pybytes(),
                    new_stream=index > 0 and start == 0,
                    categorical=self._features if name == "train" and index == 0 else [],
                )
        yield request(complete=True)

    def _is_for_series(self, key: str, column: Column) -> bool:
        data, series = self._spec.data, self._spec.data.series
        if not data.HasField("series") or key in data.ignore:
            return False
        named = key in (series.id, series.time, *series.id_columns, *series.time_columns)
        may_be_time = pa.types.is_timestamp(column.values.type)
        return named or may_be_time or series.layout in ("rows", "columns")

    def _split_time(self) -> str | None:
        """The first column that a split by time names."""
        data = self._spec.data
        return next((part.by for part in (data.test, data.validation) if part.after), None)

    def _offsets(self, chunk: Chunk) -> Any:
        """Of the zone of each row's time."""
        series = self._spec.data.series
        time = series.time or next(iter(series.time_columns), None) or self._split_time()
        for key, column in chunk.items():
            is_time = key == time if time else key not in self._features
            if is_time and (offsets := column.offsets()) is not None:
                return offsets
        return pa.nulls(len(next(iter(chunk.values())).values))

    def _note_arrays(self, name: str, chunk: Chunk) -> None:
        for key, column in chunk.items():
            known = self._arrays.get(key)
            if known and column.shape and column.shape != known.shape:
                raise BadInput(
                    f'{name}: column "{key}" has the shape {column.shape}, and had {known.shape}'
                )
            # Python's whole numbers may be followed by fractions.
            if name == "train" and column.shape and (not known or column.dtype == "float32"):
                self._arrays[key] = column
            if name == "train" and self._tensor_types.get(key) != "float32":
                self._tensor_types[key] = column.tensor_type()

    def _describe_inputs(self) -> None:
        """Features that the model names, or that are all arrays, are a tensor each."""
        model, data = self._spec.model, self._spec.data
        takes_target = self._spec.train.loss == "model" and data.HasField("target")
        columns = None if model.inputs else self._named_features(takes_target)
        if columns is None and not model.inputs and self._arrays.keys() >= set(self._features):
            columns = self._features
        if columns is not None:
            target = [data.target] if takes_target and data.target in self._arrays else []
            inputs = [{"column": name, "dtype": self._tensor_types[name]} for name in columns]
            fill(model, {"inputs": [*inputs, *target]}, "model")
            del data.features[:], data.ignore[:]
        for each in model.inputs:
            if column := self._arrays.get(each.column):
                each.shape[:] = list(each.shape or column.shape)
                each.dtype = each.dtype or column.dtype

    def _named_features(self, takes_target: bool) -> list[str] | None:
        if self._module is None or self._spec.data.categorical:
            return None
        from muster._arguments import Signature

        chosen = Signature.of(self._module).choose(self._features, set(self._arrays), takes_target)
        if chosen is not None and (unused := [n for n in self._features if n not in chosen]):
            self._notices.append(f"left out {', '.join(unused)}, which forward does not name")
        return chosen

    def _send_model(self, request: dict[str, Any], folder: Path) -> None:
        model = self._spec.model
        self._describe_inputs()
        if self._module is None:
            files = [Path(path) for path in (model.path, model.eval_path) if path]
        else:
            from muster._export import save

            planned = self._connection.call("SubmitJob", dry_run=True, **request)
            files = save(self._module, self._spec, planned, folder)
        for prefix, file in zip(("", "eval_"), files, strict=False):
            setattr(model, f"{prefix}path", file.name)
            setattr(model, f"{prefix}program", self._connection.put_blob(file))
