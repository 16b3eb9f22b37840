"""A private cluster on this machine, and the choice of the cluster that `submit` uses."""

import atexit
import json
import os
import subprocess
import sys
import weakref
from contextlib import suppress
from types import TracebackType
from typing import Any

from muster._cluster import Cluster
from muster._errors import Unreachable
from muster._job import Job
from muster._programs import Program

_open: "list[weakref.ref[LocalCluster]]" = []  # Oldest first.
_newest: "list[LocalCluster]" = []  # It stays, though its user may hold no reference to it.


class LocalCluster(Cluster):
    """What `local` returns. It ends when it is closed, or when it and its jobs are dropped."""

    def __init__(
        self, workers: int | None, threads: int | None, program: str | os.PathLike[str]
    ) -> None:
        sizes = {"workers": workers, "threads": threads}
        flags = [f"--{name}={value}" for name, value in sizes.items() if value is not None]
        process = Program(program).start(
            "a private cluster", "local", "--json", *flags, stdin=subprocess.PIPE
        )
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line:
                raise Unreachable(process.communicate()[1].strip())
        except BaseException:
            _end(process)
            raise
        super().__init__(json.loads(line)["address"], reconnect=0, program=program)
        self._process = process
        # At exit, jobs are fed and saved first.
        weakref.finalize(self._connection, _end, process).atexit = False  # type: ignore[misc]
        _open.append(weakref.ref(self))
        _newest[:] = [self]

    def __enter__(self) -> "LocalCluster":
        self._in_block = True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if kind is not KeyboardInterrupt or not self._jobs:
            self.close()
            return
        # The cluster stays for as long as its jobs do, so that a notebook can resume them.
        self._withdraw()
        for job in list(self._jobs):
            job._stop_for_interrupt()

    def close(self) -> None:
        """Stops the cluster's jobs with a checkpoint, and ends it. They keep what they trained."""
        self._withdraw()
        try:
            for job in list(self._jobs) if self._process.poll() is None else ():
                job._outlast_cluster()
        finally:
            self._saving.clear()
            self._connection.close()
            _end(self._process)

    def _withdraw(self) -> None:
        """Ends its time as the cluster that `submit` uses."""
        self._in_block = False
        _open[:] = [each for each in _open if each() not in (self, None)]
        _newest[:] = [each for each in _newest if each is not self]


def local(
    workers: int | None = None,
    *,
    threads: int | None = None,
    program: str | os.PathLike[str] = "muster",
) -> LocalCluster:
    """Starts a private cluster on this machine, which `submit` then uses.

    It ends with its `with` block, with `close`, or with this process.
    `program` is the `muster` command.
    """
    return LocalCluster(workers, threads, program)


def submit(*, train: Any, model: Any = None, target: Any = None, **keys: Any) -> Job:
    """Cluster.submit, on the newest `local` cluster that is open, or else on MUSTER_ADDRESS."""
    cluster = next(filter(None, (each() for each in reversed(_open))), None) or Cluster()
    return cluster.submit(train=train, model=model, target=target, **keys)


def _end(process: "subprocess.Popen[str]") -> None:
    with suppress(ValueError):  # It has ended already.
        process.communicate("\n")


@atexit.register
def _close_all() -> None:
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for cluster in filter(None, [each() for each in _open]):
        for job in list(cluster._jobs) if interrupted else cluster._saving:
            job._stop_for_interrupt()
        _end(cluster._process)
