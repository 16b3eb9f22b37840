"""Takes a job to the coordinator's queue, finding each kind of mistake before slower work."""

import itertools
import math
import os
import sys
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from muster._connection import Connection
from muster._errors import BadInput
from muster._feeder import Feeder
from muster._keys import fill, set_key
from muster._live import LiveSource, is_read_each_pass
from muster._sources import is_function
from muster._upload import Uploader

# Iterators that failed half-way. A second try must not train on what is left of one.
_spoiled: deque[Any] = deque(maxlen=16)


@contextmanager
def _spoiling(source: Any) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if hasattr(source, "execute"):  # A cursor, which a new query would make whole.
            source.close()
        elif isinstance(source, Iterator):
            _spoiled.append(source)
        raise


class Submission:
    def __init__(
        self, connection: Connection, model: Any, keys: Mapping[str, Any], batched: bool | None
    ) -> None:
        self._connection = connection
        self._spec = connection.messages["JobSpec"]()
        self._module = None
        self._sources: dict[str, Any] = {}
        self._uploader = Uploader(connection, self._spec, batched)
        self._notices: list[str] = []
        self._take_model(model)
        for key, value in keys.items():
            if key in ("train", "validation", "test"):
                self._take_part(key, value)
            else:
                set_key(self._spec, key, value)
        if self._spec.train.HasField("init_from"):
            raise BadInput("train.init_from: in Python, load those weights into the model first")

    def submit(self) -> tuple[str, Feeder | None]:
        """Returns the job's id, and its feeder if its source is live."""
        live = self._open_live()
        self._connection.call("CheckJob", spec=self._spec)
        self._spec.data.train.reading.SetInParent()  # It has no options, and no habits to find.
        for name, source in self._sources.items():
            if any(source is spoiled for spoiled in _spoiled):
                raise BadInput(f"{name}: an earlier try has read a part of it; make a new iterator")
        # A live source is left part-way for as long as this takes.
        with _spoiling(live and live.source):
            return self._send_and_queue(live)

    def _send_and_queue(self, live: LiveSource | None) -> tuple[str, Feeder | None]:
        request: dict[str, Any] = {"kind": "JOB_KIND_TRAIN", "spec": self._spec}
        started = time.monotonic()
        for name, source in self._sources.items():
            if live and name == "train":
                request["first_is_part"] = self._send_first_segment(live)
                continue
            with _spoiling(source):
                self._send_data(name, source)
        seconds = time.monotonic() - started
        with tempfile.TemporaryDirectory() as folder:
            if self._spec.model.HasField("path"):
                self._send_model(request, Path(folder))
        request_id = uuid.uuid4().hex
        answer = self._connection.call(
            "SubmitJob",
            request_id=request_id,
            ingest_seconds=seconds,
            notices=[*self._uploader.notices, *self._notices],
            **request,
        )
        offer = {"job_id": answer.job.job_id, "feeder": request_id, "offer": 2}
        feeder = Feeder(self._connection, live, offer, answer.next_row) if live else None
        return answer.job.job_id, feeder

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

    def _open_live(self) -> LiveSource | None:
        data, source = self._spec.data, self._sources.get("train")
        forecasts = data.HasField("series") or data.task == "forecast"
        if not data.HasField("read") and not forecasts and is_read_each_pass(source):
            data.read = "each_pass"
        if source is None or data.read not in ("each_pass", "stream"):
            return None
        live = LiveSource(source, self._uploader)
        live.describe()
        return live

    def _send_data(self, name: str, source: Any) -> None:
        reader = self._uploader.reader(name)
        chunks = reader.chunks(source() if is_function(source) else source)
        first = next(chunks)
        if name == "train":
            self._uploader.check_columns(first)
            if reader.batch_size and not self._spec.train.HasField("batch_size"):
                self._spec.train.batch_size = reader.batch_size
        requests = self._uploader.requests(reader, itertools.chain([first], chunks))
        getattr(self._spec.data, name).dataset = self._connection.ingest(requests).dataset

    def _send_first_segment(self, live: LiveSource) -> bool:
        """Returns whether the first reading goes on after it."""
        live.describe_batches()
        sent = live.send_next(0)
        self._spec.data.train.dataset = sent.dataset
        return not sent.ends

    def _describe_inputs(self) -> None:
        """Features that the model names, or that are all arrays, are a tensor each."""
        model, data = self._spec.model, self._spec.data
        takes_target = self._spec.train.loss == "model" and data.HasField("target")
        features, shapes = self._uploader.features, self._uploader.shapes
        columns = None if model.inputs else self._named_features(takes_target)
        if columns is None and not model.inputs and shapes.keys() >= set(features):
            columns = features
        if columns is not None:
            target = [data.target] if takes_target and data.target in shapes else []
            inputs = [{"column": name, "dtype": self._uploader.dtypes[name]} for name in columns]
            fill(model, {"inputs": [*inputs, *target]}, "model")
            del data.features[:], data.ignore[:]
        for each in model.inputs:
            if each.column not in shapes:
                continue
            shape = shapes[each.column]
            if each.HasField("pad") and -1 not in shape:
                shape = (-1, *shape[1:])
            each.shape[:] = list(each.shape or shape)
            each.dtype = each.dtype or self._uploader.dtypes[each.column]
            # A loader pads its own batches, so this only applies to rows from elsewhere.
            if -1 in each.shape and data.train.reading.own_batches and not each.HasField("pad"):
                labels = each.column == data.target or each.column.endswith("labels")
                each.pad = -100 if labels and each.dtype == "int64" else 0

    def _example_lengths(self) -> dict[str, int]:
        """For each input that has a side of any length, one that the data might have."""
        lengths = {}
        for each in self._spec.model.inputs:
            middle = sum(self._uploader.sizes.get(each.column, ())) // 2
            lengths[each.column] = max(2, middle // max(1, abs(math.prod(each.shape))))
        return lengths

    def _named_features(self, takes_target: bool) -> list[str] | None:
        if self._module is None or self._spec.data.categorical:
            return None
        from muster._arguments import Signature

        features, shapes = self._uploader.features, self._uploader.shapes
        signature = Signature.of(self._module)
        chosen = signature.choose(features, set(shapes), takes_target)
        if chosen is None:
            numeric = [name for name in features if self._uploader.dtypes.get(name)]
            ragged = any(-1 in shapes.get(name, ()) for name in features)
            chosen = signature.choose_instead_of_vector(numeric, ragged, takes_target)
        if chosen is not None and (unused := [name for name in features if name not in chosen]):
            self._notices.append(f"left out {', '.join(unused)}, which forward does not name")
        return chosen

    def _send_model(self, request: dict[str, Any], folder: Path) -> None:
        model = self._spec.model
        self._describe_inputs()
        if self._module is None:
            files = [Path(path) for path in (model.path, model.eval_path) if path]
        else:
            from muster._export import Planned, save

            planned = self._connection.call("SubmitJob", dry_run=True, **request)
            files = save(
                self._module, self._spec, Planned(planned, self._example_lengths()), folder
            )
        for prefix, file in zip(("", "eval_"), files, strict=False):
            setattr(model, f"{prefix}path", file.name)
            setattr(model, f"{prefix}program", self._connection.put_blob(file))
