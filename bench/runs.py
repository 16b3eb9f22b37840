"""One timed run of Muster or of a peer."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("MUSTER_BUILD_DIR", ROOT / "build"))
TOOLS = Path(os.environ.get("MUSTER_TOOLS_DIR", ROOT / ".tools"))
DATA = Path(os.environ.get("MUSTER_DATA_DIR", ROOT.parent / "shared/data")).resolve()
ENVIRONMENT = os.environ | {
    "MUSTER_DATA_DIR": str(DATA),
    "MUSTER_TOKEN": secrets.token_hex(),
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "CXX": str(TOOLS / "build/bin/x86_64-conda-linux-gnu-c++"),  # For torch.compile.
}


@dataclass(frozen=True)
class Job:
    dataset: str
    epochs: int
    batch_size: int
    settings: tuple[str, ...] = ()  # As KEY=VALUE. The peers do not get them.

    def sizes(self) -> tuple[str, int, int]:
        """A peer's arguments."""
        return self.dataset, self.epochs, self.batch_size

    def with_(self, *settings: str) -> "Job":
        return replace(self, settings=self.settings + settings)

    def arguments(self) -> list[str]:
        """For `muster run` or `muster submit`."""
        sizes = (f"train.epochs={self.epochs}", f"train.batch_size={self.batch_size}")
        return [f"examples/{self.dataset}.yaml", *(f"--set={s}" for s in sizes + self.settings)]


WIDE = Job("digits", 8, 256, ("model.hidden=[2048, 2048]", "data.test=null"))


@dataclass(frozen=True)
class Run:
    fit: float  # Seconds from the first step to the last.
    whole: float  # Seconds for the whole command.
    steps: int
    loss: float  # At the end, to show that it learned.
    flops: float = 0  # That Muster's matrix products did.


def json_lines(*command: object) -> tuple[list[Any], float]:
    """Returns the JSON that a command prints, and the seconds that it took."""
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines() if line[:1] == "{"], seconds


def run_job(job: dict[str, Any], folder: Path, *prefix: object) -> tuple[list[Any], float]:
    (folder / "job.yaml").write_text(json.dumps(job))
    command = ["run", folder / "job.yaml", "--json", "--out", folder / "results"]
    return json_lines(*prefix, BUILD / "bin/muster", *command)


def on_each_core[T](run: Callable[..., T], cases: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """Yields run(*case, core) for each case, in order. Each core runs one at a time."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put(core)

    def on_a_free_core(case: tuple[Any, ...]) -> T:
        core = free.get()
        try:
            return run(*case, core)
        finally:
            free.put(core)

    with ThreadPoolExecutor(free.qsize()) as pool:
        yield from pool.map(on_a_free_core, cases)


def on_cores(count: int) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def run_of(events: list[Any], whole: float) -> Run:
    *_, last_epoch = (event for event in events if event["event"] == "epoch")
    finished = events[-1]
    return Run(finished["seconds"]["fit"], whole, finished["steps"], last_epoch["train_loss"])


def run_example(name: str, settings: Mapping[str, object], out: str = "") -> tuple[Any, Run]:
    """Runs a job of examples/ on one thread. Returns its last event too."""
    flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as scratch:
        command = ["run", f"examples/{name}.yaml", "--json", "--out", out or scratch]
        events, whole = json_lines(
            BUILD / "bin/muster", *command, "--set=resources.threads=1", *flags
        )
    return events[-1], run_of(events, whole)


def flops_per_sample(card: dict[str, Any]) -> int:
    """Of a step's matrix products. One-hot inputs are only looked up, so count nothing."""
    numbers = sum("categories" not in column for column in card["columns"])
    first, *rest = widths = [*card["spec"]["model"]["hidden"], len(card["classes"])]
    later = sum(inputs * outputs for inputs, outputs in zip(widths, rest, strict=False))
    # Forward, the weights' gradient and, after the first layer, the inputs' gradient.
    return int(2 * (2 * numbers * first + 3 * later))


def muster(job: Job, workers: int = 1, threads: int = 1, reproducible: bool = False) -> Run:
    settings = {
        "train.reproducible": json.dumps(reproducible),
        "resources.workers": workers,
        "resources.threads": threads,
    }
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as out:
        events, whole = json_lines(
            BUILD / "bin/muster", "run", *job.arguments(), "--json", "--out", out, *flags
        )
        card = json.loads((Path(out) / "model.json").read_text())
    samples = sum(event["num_samples"] for event in events if event["event"] == "epoch")
    return replace(run_of(events, whole), flops=samples * flops_per_sample(card))


def side_by_side(job: Job) -> Run:
    """Two one-worker jobs at once, counted as one of half the time. They exchange nothing."""
    with ThreadPoolExecutor(2) as pool:
        slower = max(pool.map(muster, [job, job]), key=lambda run: run.fit)
    return replace(slower, fit=slower.fit / 2)


def peer(module: str, job: Job, processes: int = 1) -> Run:
    launcher: list[object] = []
    if processes > 1:
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return script(module, *job.sizes(), python=[sys.executable, *launcher])


def script(module: str, *arguments: object, python: Iterable[object] = (sys.executable,)) -> Run:
    """Runs a module of bench/peers, which prints its own figures."""
    (result,), whole = json_lines(*python, "-m", f"bench.peers.{module}", *arguments)
    return Run(result["fit"], whole, result["steps"], result["loss"])


def jax(module: str, *arguments: object) -> Run:
    """XLA has no setting for its threads, but counts the cores that it may use."""
    return script(module, *arguments, python=[*on_cores(1), TOOLS / "jax/bin/python"])


def bf16_gain() -> float | None:
    """What bf16 should gain over float32 on this processor, if anything."""
    described = Path("/proc/cpuinfo").read_text()
    if "amx_bf16" in described:
        return 2.5
    return 1.4 if "avx512_bf16" in described and "AuthenticAMD" in described else None


def fma_peak() -> tuple[str, float]:
    """The instruction set, and one core's peak in it, in floating-point operations a second."""
    (result,), _ = json_lines(BUILD / "tools/muster-fma-peak")
    return result["kernels"], result["flops"]
