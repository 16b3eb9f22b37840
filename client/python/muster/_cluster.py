"""A user's cluster, and a private one."""

import json
import os
import subprocess
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc

from muster._connection import Connection
from muster._errors import Unreachable
from muster._feeder import Feeder
from muster._job import Job
from muster._programs import find_program
from muster._submission import Submission
from muster._transport import Endpoint

_Path = str | os.PathLike[str]

_private: list["Cluster"] = []  # Of the `local` blocks that are open, innermost last.


class Cluster:
    """A coordinator. The arguments, and the environment's defaults, are those of `muster`."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        token_file: _Path | None = None,
        tls_ca: _Path | None = None,
        tls_cert: _Path | None = None,
        tls_key: _Path | None = None,
        insecure: bool = False,
        reconnect: float = 60,
    ) -> None:
        self.address = address or os.environ.get("MUSTER_ADDRESS") or "127.0.0.1:7470"
        if not token and not token_file:
            token, token_file = os.environ.get("MUSTER_TOKEN"), os.environ.get("MUSTER_TOKEN_FILE")
        if not token and token_file:
            token = Path(token_file).read_text()
        pems = [Path(path).read_bytes() if path else None for path in (tls_ca, tls_key, tls_cert)]
        credentials = grpc.ssl_channel_credentials(*pems) if any(pems) else None
        insecure |= os.environ.get("MUSTER_INSECURE", "").lower() in ("1", "true", "yes", "on")
        endpoint = Endpoint(self.address, token and token.strip(), credentials, insecure)
        self._connection = Connection(endpoint, reconnect)
        self._jobs: weakref.WeakSet[Job] = weakref.WeakSet()

    def submit(
        self,
        *,
        train: Any,
        model: Any = None,
        target: str | None = None,
        batched: bool | None = None,
        **keys: Any,
    ) -> Job:
        """Queues a job.

        A `train` that can be read again, and is not a table in memory, is read for each pass while
        the caller waits for the job. Any other is read to its end now. `read` overrides that.

        Args:
            train: An iterable of rows or batches, a function that returns one, a DataFrame, an
                Arrow table, or a Torch dataset or loader.
            model: A torch.nn.Module, the path of a model's file, or a job file's `model` as a dict.
            target: The column to predict. It names a tuple's last part, if that has no name.
            batched: Whether the sources' items are batches. They usually show it.
            keys: A job file's keys without their section, such as `epochs`, `lr` or `workers`.
                `validation` and `test` take a source, a fraction, or a split as a dict.
        """
        keys = {"train": train, "target": target, **keys}
        return self._track(*Submission(self._connection, model, keys, batched).submit())

    def job(self, job_id: str) -> Job:
        """An earlier job, by its id or a unique prefix of that."""
        return self._track(self._connection.call("GetJob", job_id=job_id).job.job_id)

    def _track(self, job_id: str, feeder: Feeder | None = None) -> Job:
        job = Job(self._connection, job_id, feeder)
        self._jobs.add(job)
        return job


def submit(
    *,
    train: Any,
    model: Any = None,
    target: str | None = None,
    batched: bool | None = None,
    **keys: Any,
) -> Job:
    """Cluster.submit, on the cluster of the enclosing `local` block, or else on MUSTER_ADDRESS."""
    cluster = _private[-1] if _private else Cluster()
    return cluster.submit(train=train, model=model, target=target, batched=batched, **keys)


@contextmanager
def local(
    workers: int | None = None, *, threads: int | None = None, program: _Path = "muster"
) -> Iterator[Cluster]:
    """A private cluster on this machine, which ends with the block, or with this process.

    A job that has succeeded by then keeps its `state_dict`. `program` is the `muster` command.
    """
    found = find_program(program, "a private cluster")
    flags = [
        f"--{name}={value}"
        for name, value in (("workers", workers), ("threads", threads))
        if value is not None
    ]
    # In a session of its own, it is spared the interrupt that stops a notebook's cell.
    process = subprocess.Popen(
        [found, "local", "--json", *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        line = process.stdout.readline() if process.stdout else ""
        if not line:
            raise Unreachable(process.communicate()[1].strip())
        cluster = Cluster(json.loads(line)["address"], reconnect=0)
        _private.append(cluster)
        try:
            yield cluster
        finally:
            _private.remove(cluster)
            for job in list(cluster._jobs):
                job._keep_weights()
            cluster._connection.close()
    finally:
        with suppress(ValueError):  # It has ended already.
            process.communicate("\n")
