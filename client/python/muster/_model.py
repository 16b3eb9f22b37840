"""A trained model, which predicts through `muster predict`."""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from muster._columns import unwrap
from muster._errors import BadInput
from muster._feeder import feed_once
from muster._programs import Program, error_of
from muster._sources import Reader, is_function

if TYPE_CHECKING:
    import pandas

_LOG = logging.getLogger("muster")
_FEEDING_PAUSE_SECONDS = 0.01
_Path = str | os.PathLike[str]


class Predictor:
    """Applies the model that has the description `card`. `name` is its folder, or its job's id.

    Attributes:
        columns: The columns that it reads.
        classes: A classifier's classes, in the order of its probabilities. Otherwise empty.
    """

    def __init__(self, card: Any, name: str, program: Program) -> None:
        self.columns = list(dict.fromkeys(column["column"] for column in card["columns"]))
        self.classes: list[str] = card.get("classes", [])
        self._name = name
        self._program = program
        self._data = card["spec"]["data"]
        self._output = card.get("output", "") if card["spec"]["model"]["type"] == "torch" else None
        self._images = [column["column"] for column in card["columns"] if column["type"] == "image"]
        inputs = card["spec"]["model"].get("inputs") or [{}]
        self._sample_sides = 0 if self._images else len(inputs[0].get("shape", ()))
        self._reads_lists = any(column["type"] == "list" for column in card["columns"])

    def predict(
        self,
        rows: Any,
        *,
        history: Any = None,
        batched: bool | None = None,
        quantiles: list[float] | None = None,
        device: str | None = None,
        output: str | None = None,
    ) -> Any:
        """Gives the columns that `muster predict` writes, or a tensor for tensors.

        Args:
            rows: Any source that `submit` takes, an array, or the path of a file.
            history: For a forecaster, the earlier rows that `rows` continue.
            batched: As for `submit`.
            quantiles: For a forecaster, in place of those of its job.
            device: As a job file's `resources.device`.
            output: For a user's model, the name of any of its outputs, to take that as it is.

        Returns:
            For a table, a row for each of `rows`, under the same index if that is a DataFrame.
            For series, a row for each point of each forecast. For tensors, what a user's model
            returns, or a built-in model's probabilities or numbers.
        """
        import pandas

        tensors = _are_tensors(rows) and "series" not in self._data
        if tensors and output is None:
            output = self._output
        settings = {
            "model.quantiles": quantiles,
            "model.output": None if output is None else json.dumps(str(output)),
            "resources.device": device,
        }
        flags = [f"--set={key}={value}" for key, value in settings.items() if value is not None]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags += ["--data", self._source(rows, folder / "rows", batched)]
            if history is not None:
                flags += ["--history", self._source(history, folder / "history", batched)]
            self._run([*flags, "--out", str(folder / "out.parquet")], f"{folder}/")
            predictions = pandas.read_parquet(folder / "out.parquet")
        if "shape" in predictions:
            shapes = map(json.loads, predictions.pop("shape"))
            arrays = [
                np.reshape(*each) for each in zip(predictions["prediction"], shapes, strict=True)
            ]
            predictions["prediction"] = pandas.Series(arrays, dtype=object)
        if tensors:
            return _as_tensor(predictions, raw=output is not None)
        if isinstance(rows, pandas.DataFrame) and "series" not in self._data:
            predictions.index = rows.index
        elif isinstance(rows, pandas.DataFrame) and self._data["series"].get("time") in rows:
            predictions["time"] = _zoned_as(rows[self._data["series"]["time"]], predictions["time"])
        return predictions

    def _source(self, rows: Any, stem: Path, batched: bool | None) -> str:
        """Writes the rows as Arrow streams, which may differ in their types, and names those."""
        if isinstance(rows, str | os.PathLike):
            return os.fspath(rows)
        rows = rows() if is_function(rows) else rows
        if (
            isinstance(rows, list)
            and self._images == self.columns
            and not any(isinstance(row, Mapping) for row in rows)
        ):
            rows, batched = {self.columns[0]: rows}, True
        if hasattr(rows, "__array__") and not hasattr(rows, "columns") and hasattr(rows, "shape"):
            rows = self._name_array(unwrap(rows))
        series = self._data.get("series")
        reader = Reader(
            stem.name,
            self._data.get("target") if series else None,
            False,
            batched,
            ragged=True,
            images=self._images,
        )
        stem.mkdir()
        for number, chunk in enumerate(reader.chunks(rows)):
            used = chunk.keys() if series else set(self.columns) & chunk.keys() or chunk.keys()
            batch = pa.record_batch(
                {
                    name: column.arrow(needed=name in self.columns)
                    for name, column in chunk.items()
                    if name in used
                }
            )
            with pa.ipc.new_stream(str(stem / f"{number:09}"), batch.schema) as writer:
                writer.write_batch(batch)
        # What the training job did about bad rows in a file must not shift these.
        return json.dumps({"path": f"{stem}/*", "on_bad_row": "fail"})

    def _name_array(self, array: Any) -> dict[str, Any]:
        """An array is the model's one column, or has one of its own for each."""
        if not self._reads_lists and np.shape(array)[1:] == (len(self.columns),):
            return dict(zip(self.columns, array.T, strict=True))
        if len(self.columns) == 1 and np.ndim(array) == 1 == self._sample_sides:
            raise BadInput(
                f"rows: an array of the shape {np.shape(array)} lacks a side for the batch"
            )
        if len(self.columns) == 1:
            return {self.columns[0]: array}
        raise BadInput(
            f"rows: an array of the shape {np.shape(array)} does not give the columns "
            f"{', '.join(self.columns[:10])}. Pass a DataFrame or a dict."
        )

    def _run(self, flags: list[str], private: str) -> None:
        with self._program.start(
            "a prediction", "predict", self._name, "--json", *flags
        ) as process:
            try:
                events, errors = _communicate(process, self._name)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise

        def plain(message: str) -> str:
            return message.replace(private, "").replace("/000000000", "").replace("--data: ", "")

        for event in map(json.loads, events.splitlines()):
            if event["event"] == "notice":
                _LOG.warning("%s", plain(event["message"]))
        if process.returncode != 0:
            raise error_of(process.returncode, plain(errors))


class Model(Predictor):
    """What `load` returns."""

    def __init__(self, folder: _Path, program: _Path = "muster") -> None:
        self.folder = Path(folder).absolute()
        try:
            card = json.loads((self.folder / "model.json").read_bytes())
            super().__init__(card, str(self.folder), Program(program))
        except (FileNotFoundError, NotADirectoryError):
            raise BadInput(f"{folder} has no model.json, so it holds no trained model") from None
        except (ValueError, KeyError, TypeError):
            raise BadInput(f"{folder}/model.json is not the description of a model") from None

    def __repr__(self) -> str:
        return f"<muster.Model {self.folder}>"


def _communicate(process: "subprocess.Popen[str]", job_id: str) -> tuple[str, str]:
    """Feeds this thread's jobs meanwhile, since a prediction may be waiting for their workers."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_FEEDING_PAUSE_SECONDS)
        feed_once(job_id)


def _are_tensors(rows: Any) -> bool:
    """Whether the rows are one of PyTorch's tensors, or a tuple or a dict of them."""
    parts = (
        rows.values() if isinstance(rows, Mapping) else rows if isinstance(rows, tuple) else [rows]
    )
    torch = sys.modules.get("torch")
    return torch is not None and all(isinstance(part, torch.Tensor) for part in parts)


def _as_tensor(predictions: "pandas.DataFrame", *, raw: bool) -> Any:
    import torch

    if raw:
        return torch.tensor(np.stack(list(predictions["prediction"])), dtype=torch.float32)
    columns = [name for name in predictions if name.startswith("p_")] or list(predictions)
    values = predictions["prediction" if columns == ["prediction"] else columns]
    return torch.tensor(values.to_numpy(np.float32))


def _zoned_as(given: "pandas.Series", times: "pandas.Series") -> "pandas.Series":
    """Pandas cannot join times that have a zone with those that have none."""
    if given.dtype.kind != "M" or times.dtype.kind != "M":
        return times
    if (given.dt.tz is None) == (times.dt.tz is None):
        return times
    summer = np.ones(len(times), bool)
    return times.dt.tz_localize(given.dt.tz, ambiguous=summer, nonexistent="shift_forward")


def load(folder: _Path, *, program: _Path = "muster") -> Model:
    """The model in a results folder, of any type. `program` is the `muster` command."""
    return Model(folder, program)
