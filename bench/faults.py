"""What a killed, a frozen and a new worker cost a job, in Muster and under torchrun."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from bench.race import Ratio
from bench.runs import BUILD, DATA, ROOT

BLOWS = {"SIGKILL": signal.SIGKILL, "freeze": signal.SIGSTOP}
TARGETS = {"SIGKILL": 0.5, "join": 0.5, "freeze": 6.0}


@dataclass(frozen=True)
class Cost:
    seconds: float  # Between the last step before the fault and the first after it.
    steps: int  # That were finished, and had to be made again.


def wait_for[T](condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + 180
    while not (value := condition()):
        if time.monotonic() > deadline:
            sys.exit("a job did not go on after its fault")
        time.sleep(0.05)
    return value


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def records(log: Path) -> list[Any]:
    lines = log.read_text().splitlines(keepends=True) if log.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


@contextmanager
def running(*command: object, out: Path = Path(os.devnull)) -> Iterator[psutil.Process]:
    """It ends with all that it has started."""
    settings = {"MUSTER_DATA_DIR": str(DATA), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with out.open("w") as sink:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=ROOT,
            env=os.environ | settings,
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


def muster(fault: str) -> Cost:
    address, programs = free_address(), BUILD / "bin"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        log = Path(folder) / "events.jsonl"

        def start(program: str, *flags: object) -> psutil.Process:
            command = [programs / program, *flags, "--metrics-listen=off"]
            return stack.enter_context(running(*command))

        def add_worker() -> psutil.Process:
            return start("muster-worker", f"--coordinator={address}", "--threads=1")

        def events(kind: str) -> list[Any]:
            return [event for event in records(log) if event["event"] == kind]

        start("muster-coordinator", f"--listen={address}", f"--state-dir={folder}/state")
        workers = [add_worker() for _ in range(1 if fault == "join" else 2)]
        client = [programs / "muster", "--json", f"--address={address}"]
        listing = [*map(str, client), "workers"]
        wait_for(
            lambda: subprocess.run(listing, capture_output=True).stdout.count(b"\n") == len(workers)
        )
        flags = ["--set=train.epochs=10000", "--set=resources.workers={min: 1}"]
        stack.enter_context(running(*client, "submit", "examples/covertype.yaml", *flags, out=log))
        wait_for(lambda: len(events("epoch")) > 2)
        if fault == "join":
            add_worker()
        else:
            workers[0].children()[0].send_signal(BLOWS[fault])
        regrouped = wait_for(lambda: events("regrouped"))[0]
        if events("rewound"):
            sys.exit(f"Muster lost its state: {events('rewound')}")
        return Cost(regrouped["paused_seconds"], 0)


def torchrun(fault: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        log = Path(folder) / "steps.jsonl"
        # With the store shared, as it is by default, the job does not restart when a node joins.
        command = ["env", f"ELASTIC_FOLDER={folder}", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
        command += [sys.executable, "-m", "torch.distributed.run", "--max-restarts=9"]
        command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={free_address()}", "--rdzv-id=bench"]
        command += ["--rdzv-conf=last_call_timeout=1", "--local-addr=127.0.0.1"]
        command += ["--nnodes=1:2"] if fault == "join" else ["--nproc-per-node=2"]
        command += ["-m", "bench.peers.elastic_loop", "covertype", "10000", "256"]
        agent = stack.enter_context(running(*command))
        wait_for(lambda: len(records(log)) > 586)  # Halfway through the second epoch.
        first = records(log)[0]["process"]
        if fault == "join":
            stack.enter_context(running(*command))
        else:
            (victim,) = (child for child in agent.children() if child.pid != first)
            victim.send_signal(BLOWS[fault])
        after = wait_for(lambda: [step for step in records(log) if step["process"] != first])[0]
        before = [step for step in records(log) if step["process"] == first][-1]
        return Cost(after["time"] - before["time"], before["step"] + 1 - after["step"])


def faults(rounds: int) -> Iterator[Ratio]:
    print("\nCovertype, batch 256, on two one-thread workers", flush=True)
    for fault, target in TARGETS.items():
        own, peer = zip(*[(muster(fault), torchrun(fault)) for _ in range(rounds)], strict=True)
        yield Ratio(f"{fault}: seconds paused", [cost.seconds for cost in own], at_most=target)
        yield Ratio("  steps made again", [cost.steps for cost in own])
        yield Ratio("  torchrun's seconds", [cost.seconds for cost in peer])
        yield Ratio("  torchrun's steps made again", [cost.steps for cost in peer])
