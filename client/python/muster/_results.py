"""Keeps a job's results folder up to date, through `muster logs --out`."""

import atexit
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from muster._errors import MusterError
from muster._feeder import feed_to_the_end
from muster._programs import Program, error_of

_LOG = logging.getLogger("muster")
_following: set["ResultsFolder"] = set()


class ResultsFolder:
    """The `out` of one job. A process writes it, so it grows while Python does other things."""

    def __init__(self, path: str | os.PathLike[str], program: Program) -> None:
        program.find("out")
        self.path = Path(path).absolute()
        self._program = program
        self._process: subprocess.Popen[str] | None = None

    def save(self, job_id: str) -> None:
        """Saves what the job has so far."""
        self._start(job_id)
        self.finish(quietly=True)

    def follow(self, job_id: str) -> None:
        """Goes on saving until the job ends. It raises now if the folder cannot be had."""
        self.finish()
        self.save(job_id)
        self._start(job_id, "--follow")
        _following.add(self)
        atexit.unregister(_finish_all)
        atexit.register(_finish_all)

    def finish(self, *, quietly: bool = False) -> None:
        """Waits until the folder is whole, which is once its job has ended."""
        if (process := self._process) is None:
            return
        process.wait()
        self._process = None
        _following.discard(self)
        with self._errors as errors:
            errors.seek(0)
            message = errors.read().strip().removeprefix("muster: ").removeprefix("--out: ")
        if process.returncode != 0:
            raise error_of(process.returncode, f"out: {message}")
        if message and not quietly:
            _LOG.warning("out: %s", message)

    def _start(self, job_id: str, *flags: str) -> None:
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        arguments = ["logs", job_id, "--json", f"--out={self.path}", *flags]
        self._process = self._program.start(
            "out", *arguments, stdout=subprocess.DEVNULL, stderr=self._errors
        )


def _finish_all() -> None:
    if hasattr(sys, "last_value"):  # The script has failed.
        return
    feed_to_the_end()
    for folder in list(_following):
        try:
            folder.finish()
        except MusterError as error:
            _LOG.error("%s", error)
