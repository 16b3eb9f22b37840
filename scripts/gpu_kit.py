"""Tests and times Muster on a GPU, and writes one report. It is the GPU kit's check.py."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

KIT = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
# How many times as fast as eager PyTorch each model's step is to be.
BUILT_IN = {"covertype": 5, "deepar": 5}
USERS = dict.fromkeys(["mlp", "cnn", "transformer", "lstm", "lstm_no_dropout", "resnet18"], 1)


@dataclass
class Ended:
    passed: bool
    output: str

    def seconds(self) -> dict[str, float]:
        """The times of steps that it printed, as lines of JSON, also if it failed later."""
        lines = [json.loads(line) for line in self.output.splitlines() if line.startswith('{"')]
        return {name: value for line in lines for name, value in line.items()}


class Check:
    """Runs the kit's commands until a deadline, and collects the report."""

    def __init__(self, device: str, minutes: float, report: Path) -> None:
        self.device = device
        self.deadline = time.monotonic() + 60 * minutes
        self.report = report
        self.failures: list[str] = []
        wheel = Path(torch.__file__).parent
        libraries = [wheel / "lib", wheel.parent / "nvidia/cu13/lib"]
        libraries += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        self.env = os.environ | {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "MUSTER_BUILD_DIR": str(KIT),
            "MUSTER_TEST_DEVICE": device,
            "PYTHONUNBUFFERED": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        name = "a rehearsal" if device == "cpu" else torch.cuda.get_device_name(device)
        report.write_text("")
        self.write(f"# Muster on {device}: {name}\n\nPyTorch {torch.__version__}, {CORES} cores.")

    def write(self, text: str) -> None:
        print(text, flush=True)
        with self.report.open("a") as report:
            report.write(text + "\n")

    def run(self, *command: object, share: float = 1) -> Ended:
        """The command may take `share` of the time that is left."""
        limit = share * (self.deadline - time.monotonic())
        if limit <= 0:
            return Ended(False, "There was no time left for it.")
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            line = list(map(str, command))
            process = subprocess.Popen(
                line, stdout=log, stderr=log, cwd=KIT, env=self.env, start_new_session=True
            )
            with suppress(subprocess.TimeoutExpired):
                process.wait(limit)
            late = process.poll() is None
            with suppress(subprocess.TimeoutExpired):
                process.send_signal(signal.SIGINT)  # So that pytest prints what has failed so far.
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            return Ended(process.wait() == 0, log.read() + "\nIt ran out of time." * late)

    def record(self, title: str, ended: Ended) -> None:
        self.failures += [] if ended.passed else [title]
        self.write(f"\n## {title}: {'passed' if ended.passed else 'FAILED'}\n")
        self.write(f"````\n{ended.output.strip()}\n````")

    def peer(self, model: str, share: float, *prefix: str) -> Ended:
        line = [*prefix, sys.executable, "-m", "bench.peers.eager_steps", self.device, model]
        return self.run(*line, share=share)

    def test(self) -> None:
        self.record("The engine", self.run(KIT / "bin/device-test", "--gtest_brief=1", share=0.2))
        marks = "not stand_in" + " and not accelerator" * (self.device == "cpu")
        flags = ["-m", marks, "-n", min(CORES, 8), "-v", "--tb=short", "--show-capture=no"]
        with tempfile.TemporaryDirectory() as folder:
            flags += ["--basetemp", folder]
            tests = self.run(sys.executable, "-m", "pytest", "tests/e2e/devices", *flags, share=0.6)
            # CUDA and NCCL give their causes only in the workers' logs.
            for log in [] if tests.passed else sorted(Path(folder).glob("*/*[0-9]/worker-*.log")):
                lines = log.read_text(errors="replace").splitlines()
                worst = [line for line in lines if re.search("warn|error|assert", line, re.I)]
                tests.output += "".join(f"\n{log.parent.name}: {line}" for line in worst[-8:])
        self.record("The programs", tests)

    def time_steps(self) -> None:
        built_in = self.run(KIT / "bin/muster-device-steps", self.device, share=0.2)
        users = self.run(sys.executable, "-m", "bench.device_jobs", self.device, *USERS, share=0.5)
        runs = {"built-in models": built_in, "users' models": users}
        self.write("\n## A step, in microseconds\n")
        self.write(
            "| Model | Muster | Eager | Compiled | Over eager | Target |\n" + "| --- " * 6 + "|"
        )
        targets = BUILT_IN | USERS
        for index, (model, target) in enumerate(targets.items()):
            # Each may take twice its share, which leaves time for the others.
            share = min(1, 2 / (len(targets) - index))
            runs[f"PyTorch's {model}"] = peer = self.peer(model, share)
            own = (built_in.seconds() | users.seconds()).get(model)
            eager, compiled = map(peer.seconds().get, ["eager", "compiled"])
            cells = [f"{1e6 * each:,.0f}" if each else "none" for each in (own, eager, compiled)]
            lead = eager / own if eager and own else 0
            verdict = "met" if lead >= target else "MISSED"
            cells += [f"{lead:.2f}", "a GPU's" if self.device == "cpu" else f"{target}: {verdict}"]
            if lead < target and self.device != "cpu":
                self.failures.append(f"the target of {model}")
            self.write(f"| {model} | {' | '.join(cells)} |")
        for title, ended in runs.items():
            if not ended.passed:
                self.record(f"Timing {title}", ended)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda:0", help="cuda:N, or cpu to rehearse")
    parser.add_argument("--minutes", type=float, default=9.5, help="when to stop")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    options = parser.parse_args()
    if not torch.__version__.startswith("2.11.0+cu"):
        parser.error(
            f"the kit needs pip's PyTorch 2.11.0 for CUDA, and this is {torch.__version__}"
        )
    if options.device not in ["cpu", *(f"cuda:{n}" for n in range(torch.cuda.device_count()))]:
        parser.error(f"there is no {options.device} here; cpu gives a rehearsal")

    check = Check(options.device, options.minutes, options.report)
    # Compiling takes minutes. With cores to spare, the peers fill their cache during the tests.
    with ThreadPoolExecutor(CORES) as pool:
        for model in BUILT_IN | USERS if CORES >= 8 else ():
            pool.submit(check.peer, model, 0.5, "nice")
        check.test()
    check.time_steps()
    check.write(f"\nFailed: {', '.join(check.failures)}." if check.failures else "\nAll passed.")
    sys.exit(bool(check.failures))


if __name__ == "__main__":
    main()
