"""Seeded schedules of faults on real processes. `./dev chaos` runs it."""

import argparse
import csv
import functools
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
from harness import (
    TIMEOUT,
    Cluster,
    Outcome,
    command,
    csv_text,
    is_gone,
    muster,
    wait_for,
    write_job,
)

# A fault is one of the blows, struck while some worker is held at one of the moments.
MOMENTS = ["step", "evaluation", "checkpoint", "regroup", "handover"]
BLOWS = ["kill", "kill_machine", "kill_all", "pause", "freeze", "terminate", "join", "kill_head"]
MOST_WORKERS = 4

TABLE = {
    "data": {
        "train": "rows.csv",
        "target": "y",
        "validation": {"fraction": 0.2},
        "test": {"fraction": 0.1},
    },
    "model": {"hidden": [24, 24], "dropout": 0.1},
    "train": {"batch_size": 32, "epochs": 160},
}
STEERED = {
    "scheduler": {"type": "plateau", "patience": 3},
    "early_stopping": {"patience": 130},
    "optimizer": {"type": "sgd", "lr": 0.2, "momentum": 0.9},
}
HELD_OUT = {"target": "y", "validation": "rows.csv", "test": "rows.csv"}
# A row without a target makes each reading a new dataset, and leaves the training as it is.
EACH_PASS = {"train": {"command": "cat rows.csv; echo $RANDOM$RANDOM,p,"}, "read": "each_pass"}
ENDLESS = "head -1 rows.csv; while tail -n +2 rows.csv | sed p\\;p\\;p\\;p\\;p\\;p; do :; done"
STREAM = {"train": {"command": ENDLESS}, "read": "stream", "segment_rows": 300}
JOBS = {
    "mlp": TABLE,
    "steered": TABLE | {"train": TABLE["train"] | STEERED},
    "torch": TABLE | {"resources": {"engine": "torch"}},
    "deepar": {
        "data": {
            "train": "rows.csv",
            "target": "a",
            "series": {"time": "none"},
            "validation": {"last": 12},
            "test": {"last": 12},
        },
        "model": {"type": "deepar", "prediction_length": 4, "hidden": 8, "paths": 10},
        "train": {"batch_size": 24, "epochs": 200, "steps_per_epoch": 4},
    },
    "each_pass": TABLE | {"data": HELD_OUT | EACH_PASS},
    "stream": TABLE | {"data": HELD_OUT | STREAM, "train": TABLE["train"] | {"steps_per_epoch": 5}},
}
# A job that is not reproducible takes each of these in turn. A rank of 1 suits these small layers.
EXCHANGES = ["exact", {"type": "low_rank", "rank": 1, "warmup": 3}, "bf16"]


def write_inputs(folder, kind, reproducible, exchange="exact"):
    rng = random.Random(0)
    rows = [(rng.gauss(0, 1), rng.choice("pqr"), rng.choice(["no", "yes"])) for _ in range(200)]
    (folder / "rows.csv").write_text(csv_text(["a", "b", "y"], rows))
    job = JOBS[kind]
    train = job["train"] | {"reproducible": reproducible, "checkpoint": {"steps": 7}}
    train["exchange"] = exchange
    return write_job(folder, **job | {"train": train})


REFERENCE_LOCK = threading.Lock()


@functools.cache
def undisturbed(kind):
    """The reproducible job on one worker."""
    with tempfile.TemporaryDirectory() as folder:
        return muster("run", write_inputs(Path(folder), kind, True), "--json", "--out", folder)


def registration(worker):
    """The name under which a worker last registered, and its process then."""
    found = re.findall(r"worker=(\S+) registered .* process (\d+)", worker.log.read_text())
    return (found[-1][0], int(found[-1][1])) if found else (None, None)


def release(held):
    with suppress(psutil.NoSuchProcess):
        held.resume()


class Schedule:
    def __init__(self, seed, folder, kinds=tuple(JOBS)):
        self.seed, self.folder = seed, folder
        self.rng = rng = random.Random(seed)
        self.kind = kinds[seed % len(kinds)]
        self.reproducible = (seed + seed // 6) % 3 != 2
        self.exchange = "exact" if self.reproducible else EXCHANGES[(seed // 3 + seed // 18) % 3]
        self.faults = [(rng.choice(MOMENTS), rng.choice(BLOWS)) for _ in range(rng.randint(2, 4))]
        if "read" in JOBS[self.kind]["data"] and rng.random() < 0.75:
            blow = rng.choice(["kill_feeder", "replace_feeder"])
            self.faults.insert(rng.randint(0, len(self.faults)), (rng.choice(MOMENTS), blow))
        if rng.random() < 0.25:
            self.faults.append(("result", rng.choice(["kill", "kill_all", "freeze", "kill_head"])))

    def __str__(self):
        faults = ", ".join(f"{blow} at {moment}" for moment, blow in self.faults)
        sums = "reproducible" if self.reproducible else self.exchange
        return f"seed {self.seed}: {self.kind}, {sums}: {faults}"

    def run(self):
        self.traps = self.folder / "traps"
        self.traps.mkdir()
        self.leaving = []  # The workers that were told to go, to make room for newcomers.
        (self.traps / "slow").touch()  # So that the job outlasts its faults.
        # An address of its own, so that nobody takes the port while the coordinator is away.
        host = f"127.1.{self.seed // 250 % 250}.{self.seed % 250 + 1}"
        with closing(Cluster(self.folder, "--worker-timeout", 1, host=host)) as self.cluster:
            self.add_workers(self.rng.randint(2, 3))
            self.submit()
            for moment, blow in self.faults:
                self.log_start = len(self.cluster.coordinator.log.read_text())
                self.moment, held = moment, self.hold_a_worker_at(moment)
                assert self.client.poll() is None, "the job ended before its faults"
                getattr(self, blow)(held)
                release(held)
            if self.faults[-1][0] != "result":
                self.hurry()
            assert self.client.wait(TIMEOUT) == 0
            self.check()

    def submit(self):
        self.job = write_inputs(self.folder, self.kind, self.reproducible, self.exchange)
        self.start_client("submit", self.job, "--set", "resources.workers={min: 1}")
        submitted = wait_for(lambda: self.cluster.muster("list", "--json").lines, "the job")
        self.job_id = submitted[0]["job_id"]

    def start_client(self, *arguments):
        flags = ["--json", "--out", self.folder / "out", "--address", self.cluster.address]
        with (self.folder / "client.log").open("w") as log:
            self.client = subprocess.Popen(command(*arguments, *flags), stdout=log, stderr=log)
        self.cluster.clients.append(self.client)

    def add_workers(self, count=1):
        threads = self.rng.randint(1, 2)
        return self.cluster.add_workers(count, traps=self.traps, threads=threads)

    def live(self):
        return [worker for worker in self.cluster.workers if worker.process.poll() is None]

    def members(self):
        return self.cluster.status(self.job_id).get("workers", [])

    def hurry(self):
        """Lets the job finish, on replicas that the coordinator can compare."""
        if len(self.live()) < 2:
            self.add_workers(2 - len(self.live()))
        wait_for(lambda: len(self.members()) > 1, "two members")
        (self.traps / "slow").unlink()

    def hold_a_worker_at(self, moment):
        if not self.live():
            self.add_workers()
        if moment in ("regroup", "handover"):  # These need state that a newcomer lacks.
            step = self.cluster.status(self.job_id)["step"]
            wait_for(lambda: self.cluster.status(self.job_id)["step"] > step, "a step")
        (self.traps / moment).touch()
        if moment == "result":
            self.hurry()
        elif moment in ("regroup", "handover"):
            if len(self.live()) >= MOST_WORKERS:
                self.leaving.append(self.live()[-1])
                self.leaving[-1].process.terminate()
            self.cluster.start_worker(traps=self.traps)
        (sprung,) = wait_for(lambda: list(self.traps.glob(moment + ".*")), f"a worker at {moment}")
        sprung.unlink()
        held = psutil.Process(int(sprung.suffix[1:]))
        wait_for(lambda: held.status() == psutil.STATUS_STOPPED, "it to stop")
        return held

    def owner(self, child):
        return next(worker for worker in self.live() if worker.process.pid == child.ppid())

    def victim(self, held):
        """The worker that is held, rank 0, or any member."""
        members = self.members()
        name = self.rng.choice([None, *members[:1], self.rng.choice(members or [None])])
        for worker in self.live():
            last_name, pid = registration(worker)
            if name and last_name == name and psutil.pid_exists(pid):
                return worker
        return self.owner(held)

    def expect_logged(self, name, words):
        """Waits for the coordinator to have said `words` of a worker, since this fault began."""
        log = self.cluster.coordinator.log
        pattern = rf"worker={re.escape(name)} {words}"
        wait_for(lambda: re.search(pattern, log.read_text()[self.log_start :]), pattern)

    # Each blow asserts what the cluster made of it, and so fails if it has missed.

    def kill(self, held):
        victim = self.victim(held)
        name, _ = registration(victim)
        self.kill_children([victim], held)
        self.expect_logged(name, "lost: ")

    def kill_all(self, held):
        name, _ = registration(self.owner(held))
        attempt = self.cluster.status(self.job_id)["attempt"]
        self.kill_children(self.live(), held)
        self.expect_logged(name, "lost: ")
        if self.moment != "result":  # There, the other members may have ended the job already.
            wait_for(
                lambda: self.cluster.status(self.job_id)["attempt"] > attempt,
                "the job to go back to a checkpoint",
            )

    def kill_children(self, workers, held):
        children = {child: worker for worker in workers for child in worker.children()}
        for blow in (signal.SIGSTOP, signal.SIGKILL):  # So that none sees another die.
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.send_signal(blow)
        assert children
        release(held)
        for child, worker in children.items():
            # One that was leaving anyway is not replaced.
            replaced = rf"child process {child.pid} was killed by signal 9.*; replacing"
            wait_for(
                lambda w=worker, said=replaced: (
                    re.search(said, w.log.read_text())
                    or (w in self.leaving and w not in self.live())
                ),
                replaced,
            )

    def kill_machine(self, held):
        victim = self.victim(held)
        name, _ = registration(victim)
        victim.process.kill()
        assert victim.process.wait(TIMEOUT) == -signal.SIGKILL
        release(held)
        self.expect_logged(name, "(lost: |left)" if victim in self.leaving else "lost: ")

    def terminate(self, held):
        victim = self.victim(held)
        name, _ = registration(victim)
        victim.process.terminate()
        held.resume()
        assert victim.process.wait(TIMEOUT) == 0
        # A worker that was held for too long is dropped before it can say that it leaves.
        self.expect_logged(name, "(left|lost: it was silent)")

    def pause(self, held):
        victim = self.victim(held)
        child = victim.child()
        child.suspend()
        wait_for(lambda: child.status() == psutil.STATUS_STOPPED, "it to stop")
        time.sleep(self.rng.uniform(0.05, 1.3))  # Either side of the coordinator's patience.
        assert child.status() == psutil.STATUS_STOPPED
        child.resume()
        wait_for(lambda: is_gone(child) or child.status() != psutil.STATUS_STOPPED, "it to wake")

    def freeze(self, held):
        victim = self.victim(held)
        child = victim.child()
        child.suspend()
        name, _ = registration(victim)
        if child != held:
            held.resume()
        self.expect_logged(
            name, "(lost: |left)" if victim in self.leaving else "lost: it was silent"
        )
        time.sleep(self.rng.uniform(0, 0.4))  # It wakes during the regroup, or after it.
        child.resume()

    def join(self, held):
        newcomer = self.add_workers()
        held.resume()
        newcomer.logged("taking part as rank")

    def kill_head(self, held):
        self.cluster.coordinator.process.kill()
        assert self.cluster.coordinator.process.wait(TIMEOUT) == -signal.SIGKILL
        held.resume()
        time.sleep(self.rng.uniform(0, 0.5))
        self.cluster.start_coordinator("--worker-timeout", 1)
        self.cluster.coordinator.logged(f"job={self.job_id} recovered")

    def kill_feeder(self, held):
        """The job fails for want of rows, and is then resumed."""
        self.client.kill()
        release(held)
        assert "has gone" in self.cluster.muster("wait", self.job_id, code=1).stdout
        self.replace_feeder(held)

    def replace_feeder(self, held):
        """Another client comes at once, and may find the job still running."""
        self.client.kill()
        assert self.client.wait(TIMEOUT) == -signal.SIGKILL
        release(held)

        def feeds():
            # It is refused until the coordinator has missed the last, and while the job saves.
            if self.client.poll() is not None:
                self.start_client("resume", self.job_id, "--job", self.job)
            return '{"event"' in (self.folder / "client.log").read_text()

        wait_for(feeds, "a new client")

    def check(self):
        printed = (self.folder / "client.log").read_text().splitlines(keepends=True)
        last_client = Outcome(0, "".join(line for line in printed if line[0] == "{"), "")
        run = self.cluster.muster("logs", self.job_id, "--json")
        resumes = run.events("resumed")
        assert last_client.lines == run.lines[resumes[-1]["seq"] - 1 if resumes else 0 :]
        assert [line["seq"] for line in run.lines] == list(range(1, len(run.lines) + 1))
        finished = last_client.finished
        self.events = Counter(line["event"] for line in run.lines)

        epochs, count = run.standing_epochs, finished["epochs"]
        assert [epoch["epoch"] for epoch in epochs] == list(range(1, count + 1))
        with (self.folder / "out/metrics.csv").open() as rows:
            assert [int(row["epoch"]) for row in csv.DictReader(rows)] == list(range(1, count + 1))
        with REFERENCE_LOCK:
            reference = undisturbed(self.kind)
        names = ["num_samples", "batch_count", "passes_completed"]
        names += ["train_loss", "lr", "ledger"] * self.reproducible
        for got, want in zip(epochs, reference.epochs, strict=self.reproducible):
            assert {n: got[n] for n in names} == {n: want[n] for n in names}, got
        assert epochs[-1]["ledger"] == "ok"
        assert finished["test"]["num_samples"] == reference.finished["test"]["num_samples"]
        if self.reproducible:
            assert finished["weights_sha256"] == reference.finished["weights_sha256"]
        # The coordinator fails a job whose members end with different weights.
        self.replicas = finished["workers"]
        for worker in self.cluster.workers:
            ends = re.findall(r"child process \d+ (.*); replacing", worker.log.read_text())
            assert all("signal 9" in end for end in ends), f"{worker.log.name}: {ends}"


def attempt(kinds, seed):
    """Keeps the folder of a schedule that fails."""
    schedule = Schedule(seed, Path(tempfile.mkdtemp(prefix=f"muster-chaos-{seed}-")), kinds)
    try:
        schedule.run()
    except Exception:
        print(
            f"FAILED {schedule}\n{traceback.format_exc()}logs are in {schedule.folder}", flush=True
        )
        return None
    print(f"ok     {schedule}", flush=True)
    shutil.rmtree(schedule.folder)
    return schedule


def main():
    parser = argparse.ArgumentParser(prog="./dev chaos", description=__doc__)
    parser.add_argument("--schedules", type=int, default=200, help="default: 200")
    parser.add_argument("--seed", type=int, default=0, help="of the first schedule (default: 0)")
    parser.add_argument("--jobs", type=int, default=2, help="schedules at once (default: 2)")
    parser.add_argument(
        "--kinds", nargs="+", choices=list(JOBS), default=list(JOBS), help="of job (default: all)"
    )
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        seeds = range(arguments.seed, arguments.seed + arguments.schedules)
        passed = list(filter(None, pool.map(functools.partial(attempt, arguments.kinds), seeds)))
    events = sum((schedule.events for schedule in passed), Counter())
    print(
        f"{len(passed)} of {len(seeds)} schedules passed, {sum(s.reproducible for s in passed)} of "
        f"them reproducible; {sum(not s.reproducible and s.replicas > 1 for s in passed)} others "
        f"ended on several replicas, and {sum(s.exchange != 'exact' for s in passed)} had a "
        f"compressed exchange. {sum(len(s.faults) for s in passed)} faults had their "
        f"effects, with {events['regrouped']} regroups, {events['rewound']} rewinds and "
        f"{events['resumed']} resumes."
    )
    sys.exit(len(passed) != len(seeds))


if __name__ == "__main__":
    main()
