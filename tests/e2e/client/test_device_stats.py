"""Device stats in every stage: as events, in the logs, in Prometheus and in `muster workers`."""

import json
import os
import pty
import subprocess

import pandas as pd
import pytest
from boards import scalars
from harness import command, csv_text, endless_job, line_job, mock_nvml, muster, wait_for, write_job

HELD_OUT = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.2}}
GPU_FIELDS = {"gpu_percent": 87, "gpu_memory_bytes": 6e9, "gpu_total_memory_bytes": 8e10}


@pytest.fixture
def doubling(tmp_path):
    """A job on y = 2x."""
    (tmp_path / "rows.csv").write_text(csv_text(["x", "y"], [(x, 2 * x) for x in range(10_000)]))
    data = {"train": "rows.csv", "validation": "rows.csv", "test": "rows.csv", "target": "y"}
    train = {"batch_size": 1000, "optimizer": {"type": "sgd", "lr": 0.2}}
    return write_job(tmp_path, data=data, model={"type": "linear"}, train=train)


def stages(run):
    return {event["stage"] for event in run.events("device")}


def test_a_line_is_learned_with_stats_in_all_four_stages(doubling, tmp_path):
    out, predictions = tmp_path / "out", tmp_path / "predictions.csv"
    run = muster("run", doubling, "--out", out, "--json")
    applied = muster(
        "predict", out, "--data", tmp_path / "rows.csv", "--out", predictions, "--json"
    )
    assert list(pd.read_csv(predictions)["prediction"]) == pytest.approx(
        range(0, 20_000, 2), abs=0.05
    )
    assert (stages(run), stages(applied)) == ({"fit", "validate", "test"}, {"predict"})
    for event in run.events("device") + applied.events("device"):
        assert event["cpu_percent"] > 0
        assert event["memory_bytes"] > 10**7
        assert event["worker"]
        assert "gpu_percent" not in event
    logged = pd.read_csv(out / "devices.csv", float_precision="round_trip")
    names = ["stage", "worker", "cpu_percent", "memory_bytes"]
    assert logged[names].to_dict("records") == [
        {n: e[n] for n in names} for e in run.events("device")
    ]


def test_an_untrained_evaluation_has_test_stats_in_tensorboard(doubling, tmp_path):
    run = muster("evaluate", doubling, "--out", tmp_path / "out", "--json")
    board = scalars(tmp_path / "out")
    assert stages(run) == {"test"}
    for name in ("cpu_percent", "memory_bytes"):
        tag = f"device/test/{name}/{run.events('device')[0]['worker']}"
        assert list(board[tag].values()) == pytest.approx(
            [e[name] for e in run.events("device")], rel=1e-6
        )
    assert board["test/mae"] == {0: pytest.approx(run.finished["test"]["mae"], rel=1e-6)}
    assert list(pd.read_csv(tmp_path / "out/scores.csv")["stage"]) == ["test"]


def test_each_worker_reports_each_stage_even_with_nothing_to_do(pool, tmp_path):
    run = pool.submit(line_job(tmp_path, 10, data=HELD_OUT, resources={"workers": 4}))
    members = run.events("started")[0]["members"]
    expected = {(stage, worker) for stage in ("fit", "validate", "test") for worker in members}
    assert {(event["stage"], event["worker"]) for event in run.events("device")} == expected
    metrics = pool.coordinator.metrics()
    for event in run.events("device")[-3:]:
        labels = (event["job_id"], event["stage"], event["worker"])
        assert metrics["muster_device_memory_bytes", *labels] == event["memory_bytes"]
        assert metrics["muster_device_cpu_ratio", *labels] == pytest.approx(
            event["cpu_percent"] / 100
        )
    assert metrics["muster_step_seconds_total", "all_reduce"] > 0


def test_a_long_stage_reports_as_it_goes_and_a_waiting_worker_uses_no_cpu(cluster, tmp_path):
    cluster.add_workers(fault="dawdle 20 2")
    run = cluster.submit(line_job(tmp_path))
    readings = run.events("device")
    assert len(readings) >= 3
    assert sum(event["seconds"] for event in readings) == pytest.approx(
        run.finished["seconds"]["fit"], rel=0.05
    )
    assert min(event["cpu_percent"] for event in readings) < 20


def test_a_failed_job_has_its_stats(pool, tmp_path):
    job = line_job(tmp_path, train={"epochs": 100, "optimizer": {"type": "sgd", "lr": 1e6}})
    run = pool.submit(job, code=1)
    assert stages(run) == {"fit"}
    assert run.finished["accounts"][0]["steps"] > 0


def test_each_gpu_is_read_through_nvml(cluster, tmp_path):
    for device in ("cuda:0", "cuda:1"):
        cluster.add_workers(devices="cuda:0 cuda:1", flags=["--device", device], prefix=mock_nvml())
    first, second = cluster.workers
    job = line_job(tmp_path, data=HELD_OUT, resources={"device": "cuda", "workers": 2})
    run = cluster.submit(job, {}, "--out", tmp_path / "out")
    assert stages(run) == {"fit", "validate", "test"}
    for event in run.events("device"):
        assert GPU_FIELDS.items() <= event.items()
        own = (100.5, 61) if event["worker"] == first.name else (101.5, None)
        assert (event["gpu_power_watts"], event.get("gpu_temperature_celsius")) == own
    job_id = run.finished["job_id"]
    assert (
        cluster.coordinator.metrics()["muster_device_gpu_ratio", job_id, "test", first.name] == 0.87
    )
    assert second.metrics()["muster_worker_gpu_power_watts",] == 101.5
    assert set(scalars(tmp_path / "out")[f"device/test/gpu_percent/{second.name}"].values()) == {87}
    assert "61 °C" in cluster.muster("workers").stdout
    assert "61 °C" in cluster.muster("explain", job_id).stdout

    on_cpu = cluster.submit(job, {"resources.device": "cpu"})
    assert not any("gpu_percent" in event for event in on_cpu.events("device"))


def test_a_gpu_without_nvml_still_trains(cluster, tmp_path):
    worker = cluster.add_workers(devices="cuda:0", flags=["--device", "cuda"])
    run = cluster.submit(line_job(tmp_path, resources={"device": "cuda"}))
    assert stages(run) == {"fit"}
    assert worker.logged("there will be no GPU stats: (.*)")


def test_watching_shows_a_job_come_and_go(cluster, tmp_path):
    cluster.add_workers()
    watch = cluster.start_client("workers", "--watch")

    def look():
        return json.loads(watch.stdout.readline())

    assert look()["state"] == "idle"
    job_id = cluster.detach(endless_job(tmp_path))
    busy = wait_for(
        lambda: (seen := look()).get("step") and seen["usage"]["cpu_percent"] > 20 and seen, "work"
    )
    assert busy["job_id"] == job_id
    assert look()["step"] > busy["step"]

    screen, terminal = pty.openpty()
    arguments = command("workers", "--watch", "--address", cluster.address)
    cluster.clients.append(
        subprocess.Popen(arguments, stdout=terminal, env=os.environ | {"TERM": "xterm"})
    )
    shown = b""
    while shown.count(b"\x1b[J") < 2:
        shown += os.read(screen, 4096)
    header, row = shown.decode().split("\x1b[H")[2].replace("\x1b[K", "").splitlines()[1:3]
    assert dict(zip(header.split(), row.split(), strict=False))["JOB"] == job_id
    assert (header.split()[-1], row.split()[-1][0].isdigit()) == ("STEPS/S", True)
    for end in (screen, terminal):
        os.close(end)

    cluster.muster("cancel", job_id)
    wait_for(lambda: look()["state"] == "idle", "the worker to be free")
