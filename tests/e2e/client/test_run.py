"""`muster run` and its private cluster, and what it shows."""

import os
import pty
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from harness import TIMEOUT, command, endless_job, is_gone, line_job, muster, next_event, wait_for


@pytest.fixture
def scratch(monkeypatch):
    """Where the private cluster puts its folder. The path is short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def survivors(scratch):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(scratch) in " ".join(process.info["cmdline"] or [])
    ]


def test_prints_plain_lines_saves_results_and_leaves_nothing(tmp_path, scratch):
    job = line_job(tmp_path, train={"epochs": 3}, resources={"workers": 2})
    run = muster("run", job, cwd=tmp_path)
    assert survivors(scratch) == list(scratch.iterdir()) == []
    assert len(re.findall(r"^epoch \d/3 .* samples 20 .* ledger ok$", run.stdout, re.M)) == 3
    assert not re.search(r"[\r\x1b]|Gloo", run.stdout + run.stderr)
    job_id = re.match(r"job (\w+) submitted", run.stdout)[1]
    assert (tmp_path / "muster-results" / job_id / "model.pt").exists()


def test_bad_data_found_after_the_workers_started_leaves_nothing(tmp_path, scratch):
    job = line_job(tmp_path, 200_000)
    with (tmp_path / "line.csv").open("a") as rows:
        rows.write("1,2,3\n")
    assert "line.csv:200002: " in muster("run", job, "--out", tmp_path / "out", code=2).stderr
    assert survivors(scratch) == list(scratch.iterdir()) == []
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("blow", "code"), [(signal.SIGINT, 4), (signal.SIGTERM, 4), (signal.SIGKILL, -9)]
)
def test_a_signal_leaves_no_process_behind(tmp_path, scratch, blow, code):
    arguments = command("run", endless_job(tmp_path, workers=2), "--json", "--out", tmp_path)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as client:
        try:
            next_event(client, "epoch")
            family = psutil.Process(client.pid).children(recursive=True)
            assert len(family) == len(survivors(scratch)) == 5
            client.send_signal(blow)
            client.communicate(timeout=TIMEOUT)
        finally:
            client.kill()
    assert client.returncode == code
    wait_for(lambda: all(map(is_gone, family)), "the cluster to end")
    assert list(scratch.iterdir()) == []
    if code == 4:
        assert '"state":"cancelled"' in (tmp_path / "events.jsonl").read_text()


def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left(tmp_path):
    # A single epoch, so the bar must move without any epoch's record.
    job = line_job(tmp_path, train={"epochs": 1, "steps_per_epoch": 10**7})
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command("run", job, "--out", tmp_path), stdout=terminal, env=env
    ) as client:
        os.close(terminal)
        try:
            shown = b""
            while not re.search(rb"\r.*\[[#-]+\] +\d+%  epoch 1/1  \S+ steps/s  .+ left", shown):
                shown += os.read(screen, 4096)
        finally:
            client.terminate()
    os.close(screen)
    assert client.returncode == 4
