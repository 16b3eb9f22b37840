"""What a killed, a frozen and a new worker cost a job, in Muster and under torchrun."""

import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.cluster import Cluster, free_address, records, running, wait_for
from bench.race import Ratio

BLOWS = {"SIGKILL": signal.SIGKILL, "freeze": signal.SIGSTOP}
TARGETS = {"SIGKILL": 0.5, "join": 0.5, "freeze": 6.0}


@dataclass(frozen=True)
class Cost:
    seconds: float  # Between the last step before the fault and the first after it.
    steps: int  # That were finished, and had to be made again.


def muster(fault: str) -> Cost:
    with Cluster(1 if fault == "join" else 2) as cluster:
        log = cluster.folder / "events.jsonl"

        def events(kind: str) -> list[Any]:
            return [event for event in records(log) if event["event"] == kind]

        flags = ["--set=train.epochs=10000", "--set=resources.workers={min: 1}"]
        submit = [*cluster.client, "submit", "examples/covertype.yaml", *flags]
        cluster.enter_context(running(*submit, out=log))
        wait_for(lambda: len(events("epoch")) > 2)
        if fault == "join":
            cluster.add_worker()
        else:
            cluster.workers[0].children()[0].send_signal(BLOWS[fault])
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
