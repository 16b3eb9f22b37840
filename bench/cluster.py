"""Processes that run while a benchmark does, and a cluster of them on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from bench.runs import BUILD, ENVIRONMENT, ROOT, free_port


def wait_for[T](condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + 180
    while not (value := condition()):
        if time.monotonic() > deadline:
            sys.exit("a process did not do what it should in three minutes")
        time.sleep(0.05)
    return value


def wait_for_workers(client: list[str], count: int) -> None:
    def ready() -> bool:
        done = subprocess.run([*client, "workers"], capture_output=True, env=ENVIRONMENT)
        return done.returncode == 0 and done.stdout.count(b"\n") == count

    wait_for(ready)


def free_address() -> str:
    return f"127.0.0.1:{free_port()}"


def records(log: Path) -> list[Any]:
    lines = log.read_text().splitlines(keepends=True) if log.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


@contextmanager
def running(*command: object, out: Path = Path(os.devnull)) -> Iterator[psutil.Process]:
    """It ends with all that it has started."""
    with out.open("w") as sink:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=ROOT,
            env=ENVIRONMENT,
            stdout=sink,
            stderr=subprocess.DEVNULL,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                member.kill()
        process.wait()


class Cluster(ExitStack):
    """A coordinator and one-thread workers. `client` starts a command line for it."""

    def __init__(
        self, workers: int, worker: Path = BUILD / "bin/muster-worker", flags: tuple[str, ...] = ()
    ) -> None:
        """`flags` are the coordinator's."""
        super().__init__()
        self.flags = flags
        self.size = workers
        self.worker = worker
        self.workers: list[psutil.Process] = []
        self.address = free_address()
        self.client = [str(BUILD / "bin/muster"), "--json", f"--address={self.address}"]

    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.start(
            BUILD / "bin/muster-coordinator",
            f"--listen={self.address}",
            f"--state-dir={self.folder}/state",
            *self.flags,
        )
        for _ in range(self.size):
            self.add_worker()
        wait_for_workers(self.client, self.size)
        return self

    def start(self, program: Path, *flags: str) -> psutil.Process:
        return self.enter_context(running(program, *flags, "--metrics-listen=off"))

    def add_worker(self) -> None:
        self.workers.append(self.start(self.worker, f"--coordinator={self.address}", "--threads=1"))
