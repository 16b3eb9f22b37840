"""What the coordinator holds of a job. A copy of it can outlast a private cluster."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from muster._connection import Connection
from muster._messages import to_plain
from muster._weights import PROGRAM_FILE


class JobRecord:
    """A job's state, spec and files.

    Attributes:
        folder: Once `keep` has been called, a temporary results folder with the job's files.
    """

    def __init__(self, connection: Connection, job_id: str) -> None:
        self.folder: Path | None = None
        self._connection = connection
        self._job_id = job_id
        self._kept: Any = None
        self._files: dict[str, Path | bytes] = {}  # By digest.

    def job(self) -> Any:
        return (self._kept or self._connection.call("GetJob", job_id=self._job_id)).job

    def spec(self) -> Any:
        return (self._kept or self._read_all()).spec

    def is_over(self) -> bool:
        return to_plain(self.job())["state"] not in ("queued", "running")

    def artifacts(self) -> dict[str, str]:
        """The digest of each file of its model, by name."""
        return {Path(file.name).name: file.digest for file in self.job().artifacts}

    def blob(self, digest: str) -> bytes:
        kept = self._files.get(digest) or self._connection.get_blob(digest)
        return kept.read_bytes() if isinstance(kept, Path) else kept

    def keep(self) -> None:
        """Copies the job's model and last checkpoint to this machine. The job must have ended."""
        answer, digests = self._read_all(), self.artifacts()
        if answer.job.checkpoints:
            digests["checkpoint.bin"] = answer.job.checkpoints[-1].digest
            if answer.spec.model.HasField("program"):
                digests[PROGRAM_FILE] = answer.spec.model.program
        folder = Path(tempfile.mkdtemp(prefix="muster-job-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.folder, self._kept = folder, answer
        for name, digest in digests.items():
            self._files[digest] = blob = self.blob(digest)
            with suppress(OSError):  # What a full disk cannot take stays in memory.
                (folder / name).write_bytes(blob)
                self._files[digest] = folder / name

    def _read_all(self) -> Any:
        return self._connection.call("GetJob", job_id=self._job_id, with_spec=True)
