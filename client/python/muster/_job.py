"""A job that was submitted."""

import logging
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from muster._connection import Connection
from muster._errors import JobFailed, MusterError
from muster._feeder import Feeder, events_while_feeding, feed_once
from muster._keys import set_key
from muster._live import LiveSource
from muster._messages import to_plain
from muster._upload import Uploader

if TYPE_CHECKING:
    import torch

_LOG = logging.getLogger("muster")
_WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class EpochStats:
    """An `epoch` event. Losses are means over the samples."""

    epoch: int
    num_samples: int
    batch_count: int
    train_loss: float
    last_train_loss: float
    lr: float
    workers: int
    passes_completed: int
    ledger: str
    step: int
    seconds: float
    val_loss: float | None = None
    validation: dict[str, Any] | None = None
    skipped_steps: int | None = None


class Job:
    """A job on a cluster. Its notices go to the log "muster".

    If its source is live, the methods that wait for it, and `status`, read that source.
    """

    def __init__(self, connection: Connection, job_id: str, feeder: Feeder | None = None) -> None:
        self.id = job_id
        self._feeder = feeder
        self._connection = connection
        self._logged = 0  # The last event that the log has seen.
        self._kept: dict[str, bytes] = {}

    def __repr__(self) -> str:
        return f"<muster.Job {self.id}>"

    def events(self) -> Iterator[dict[str, Any]]:
        """Follows the job from its start to its end. Each event is as `muster --json` prints it."""
        for event in events_while_feeding(self._connection, self.id):
            kind = event.WhichOneof("event")
            plain = {"event": kind, "job_id": event.job_id, **to_plain(getattr(event, kind))}
            if event.seq > self._logged and kind in ("notice", "waiting", "regrouped", "rewound"):
                prefix = "" if kind == "notice" else f"{kind}: "
                _LOG.warning(
                    "job %s: %s%s", self.id, prefix, plain.get("message") or plain["reason"]
                )
            self._logged = max(self._logged, event.seq)
            yield plain | {"seq": event.seq, "time": event.time}

    def epochs(self) -> Iterator[EpochStats]:
        """Each epoch as it ends, and then JobFailed unless the job succeeded.

        If every worker was lost, the epochs after the last checkpoint come again.
        """
        names = [field.name for field in fields(EpochStats)]
        for event in self.events():
            if event["event"] == "epoch":
                yield EpochStats(**{name: event[name] for name in names if name in event})
        self._succeeded()

    def wait(self) -> dict[str, Any]:
        """Returns the fields of the `finished` event, or raises JobFailed."""
        for _ in self.events():
            pass
        return dict(self._succeeded()["result"])

    def status(self) -> dict[str, Any]:
        """As `muster status --json`."""
        feed_once(self.id)
        return self._status()

    def cancel(self) -> None:
        """Stops the job, with a checkpoint."""
        self._connection.call("CancelJob", job_id=self.id)

    def resume(self, *, train: Any = None, batched: bool | None = None, **keys: Any) -> "Job":
        """Goes on from the job's last checkpoint, and returns this job.

        Args:
            train: The source, for a job that reads its source while it trains.
            batched: As for `submit`.
            keys: Keys to change, as for `muster resume`, such as `epochs`.
        """
        changes = self._connection.messages["JobSpec"]()
        request_id = uuid.uuid4().hex
        answer = self._connection.call(
            "ResumeJob",
            job_id=self.id,
            request_id=request_id,
            keys=[set_key(changes, key, value) for key, value in keys.items()],
            changes=changes,
            feeds=train is not None,
        )
        if self._feeder:
            self._feeder.close()
        self._feeder, self._kept = None, {}
        if train is not None:
            uploader = Uploader(self._connection, answer.spec, batched)
            offer = {"job_id": self.id, "feeder": request_id, "offer": 1}
            live = LiveSource(train, uploader, answer.passes)
            self._feeder = Feeder(self._connection, live, offer, 0)
        return self

    def state_dict(self) -> "dict[str, torch.Tensor]":
        """Waits for the job, and returns its weights for the module's load_state_dict."""
        from safetensors.torch import load

        return dict(load(self._kept.get(_WEIGHTS) or self._files(only=_WEIGHTS)[_WEIGHTS]))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Waits for the job, and writes what `muster evaluate` and `muster predict` need."""
        files = {Path(folder, Path(name).name): bytes_ for name, bytes_ in self._files().items()}
        if taken := [str(path) for path in files if path.exists()]:
            raise FileExistsError(f"{folder} holds a model already: {', '.join(taken)}")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path in sorted(files, key=lambda path: path.name == "model.json"):
            path.write_bytes(files[path])

    def _status(self) -> dict[str, Any]:
        return dict(to_plain(self._connection.call("GetJob", job_id=self.id).job))

    def _keep_weights(self) -> None:
        """For a cluster that is about to end."""
        try:
            if self._status()["state"] == "succeeded":
                self._kept = self._files(only=_WEIGHTS)
        except MusterError as error:
            _LOG.warning("job %s: could not keep its weights: %s", self.id, error)

    def _files(self, only: str | None = None) -> dict[str, bytes]:
        self.wait()
        wanted = (file for file in self._status()["artifacts"] if only in (None, file["name"]))
        return {file["name"]: self._connection.get_blob(file["digest"]) for file in wanted}

    def _succeeded(self) -> dict[str, Any]:
        status = self._status()
        if status["state"] == "failed" and self._feeder and self._feeder.error:
            _LOG.warning("job %s failed: %s", self.id, status["result"]["error"])
            raise self._feeder.error
        if status["state"] == "failed":
            raise JobFailed(f"job {self.id} failed: {status['result']['error']}")
        if status["state"] != "succeeded":
            raise JobFailed(f"job {self.id} is {status['state']}")
        return status
