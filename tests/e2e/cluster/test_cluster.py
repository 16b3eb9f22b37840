"""The commands that manage a cluster, and the cluster's own behaviour."""

import json
import os
import signal
import subprocess

import psutil
import pytest
import yaml
from harness import (
    TIMEOUT,
    endless_job,
    is_gone,
    line_job,
    next_event,
    wait_for,
)


def states(cluster):
    return [job["state"] for job in cluster.muster("list", "--json").lines]


def test_a_job_that_waits_for_workers_says_so_and_starts_when_they_come(cluster, tmp_path):
    client = cluster.start_client("submit", line_job(tmp_path, resources={"workers": 2}))
    waiting = next_event(client, "waiting")
    assert waiting["reason"] == "it needs 2 workers, and the cluster has 0"
    for command in (["status", waiting["job_id"]], ["logs", waiting["job_id"]], ["list"]):
        assert waiting["reason"] in cluster.muster(*command).stdout
    cluster.add_workers(2)
    assert next_event(client, "finished")["state"] == "succeeded"
    assert client.wait(TIMEOUT) == 0


def test_jobs_run_side_by_side_and_queue_when_the_workers_are_busy(cluster, tmp_path):
    cluster.add_workers(3)
    pair = cluster.detach(endless_job(tmp_path, workers=2))
    single = cluster.detach(endless_job(tmp_path))
    queued = cluster.detach(line_job(tmp_path, resources={"workers": {"min": 1, "max": 3}}))
    cluster.wait_until_training(pair)
    cluster.wait_until_training(single)
    assert states(cluster) == ["running", "running", "queued"]
    assert [w["job_id"] for w in cluster.muster("workers", "--json").lines] == [pair, pair, single]
    assert "is still running" in cluster.muster("download", pair, "--out", tmp_path, code=2).stderr

    assert cluster.muster("cancel", pair).stdout == f"job {pair} cancelled\n"
    assert cluster.muster("wait", pair, "--json", code=4).finished["state"] == "cancelled"
    assert cluster.muster("wait", queued, "--json").finished["workers"] == 2
    assert states(cluster) == ["cancelled", "running", "succeeded"]
    assert "had already succeeded" in cluster.muster("cancel", queued).stdout
    assert all(w.metrics()["muster_worker_restarts_total",] == 0 for w in cluster.workers)


def test_logs_and_download_give_what_submit_did(pool, tmp_path):
    job = line_job(tmp_path, train={"epochs": 2500})
    followed = pool.submit(job, {}, "--out", tmp_path / "followed")
    job_id = followed.finished["job_id"]
    assert [line["seq"] for line in followed.lines] == list(range(1, len(followed.lines) + 1))
    assert pool.muster("logs", job_id[:5], "--json").stdout == followed.stdout
    pool.muster("download", job_id[:5], "--out", tmp_path / "downloaded")
    files = [
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*") if path.is_file()}
        for name in ("followed", "downloaded")
    ]
    assert files[0].keys() == files[1].keys()
    differing = {name for name in files[0] if files[0][name] != files[1][name]}
    assert differing <= {"storage.json", "report.html"}  # They tell how long their own folder took.
    assert len(files[0]) == 11


def test_a_dry_run_prints_the_resolved_job_and_queues_nothing(cluster, tmp_path):
    job = line_job(tmp_path, train={"optimizer": "adamw"})
    flags = ["--dry-run", "--set", "train.optimizer.lr=1e-2"]
    spec = yaml.safe_load(cluster.muster("submit", job, *flags).stdout)
    assert spec == cluster.submit(job, {}, *flags).lines[0]["spec"]
    assert spec["train"] == {
        "loss": "mse",
        "epochs": 10,
        "batch_size": 64,
        "optimizer": {"type": "adamw", "lr": 0.01, "weight_decay": 0.01},
        "seed": 0,
        "reproducible": False,
        "on_nonfinite": "fail",
        "precision": "float32",
        "checkpoint": {"seconds": 60},
    }
    assert spec["model"] == {"type": "mlp", "hidden": [64, 64], "activation": "relu", "dropout": 0}
    assert states(cluster) == []


def test_a_client_that_stops_reading_holds_up_nothing_and_loses_nothing(cluster, tmp_path):
    cluster.add_workers()
    client = cluster.start_client("submit", line_job(tmp_path, train={"epochs": 20_000}))
    wait_for(lambda: states(cluster) == ["succeeded"], "the job to end", TIMEOUT)
    assert client.poll() is None, "it is stuck on its full pipe"
    events = map(json.loads, client.stdout)
    assert [e["epoch"] for e in events if e["event"] == "epoch"] == list(range(1, 20_001))


def test_ctrl_c_on_submit_leaves_the_job_running(cluster, tmp_path):
    cluster.add_workers()
    client = cluster.start_client("submit", endless_job(tmp_path))
    job_id = next_event(client, "epoch")["job_id"]
    client.send_signal(signal.SIGINT)
    assert f"muster logs {job_id} --follow" in client.communicate(timeout=TIMEOUT)[1]
    step = cluster.status(job_id)["step"]
    wait_for(lambda: cluster.status(job_id)["step"] > step, "more steps")


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_a_workers_child_ends_with_it(cluster, blow):
    worker = cluster.add_workers()
    child = psutil.Process(worker.child().pid)
    worker.process.send_signal(blow)
    assert worker.process.wait(TIMEOUT) == (0 if blow == signal.SIGTERM else -blow)
    wait_for(lambda: is_gone(child), "the child to end")
    wait_for(lambda: cluster.muster("workers").stdout == "no workers\n", "the worker to be dropped")


def test_metrics_and_logs_account_for_a_job(cluster, tmp_path):
    cluster.add_workers(2)
    run = cluster.submit(line_job(tmp_path, 21, resources={"workers": 2}))
    job_id = run.finished["job_id"]
    metrics = cluster.coordinator.metrics()
    assert metrics["muster_workers",] == 2
    assert (metrics["muster_jobs", "succeeded"], metrics["muster_jobs", "running"]) == (1, 0)
    assert metrics["muster_samples_total", job_id] == 210
    assert metrics["muster_train_loss", job_id] == pytest.approx(run.epochs[-1]["train_loss"])
    for stage, seconds in run.finished["seconds"].items():
        assert metrics["muster_stage_seconds_total", stage] >= seconds * 0.999
    shares = sorted(worker.metrics()["muster_worker_samples_total",] for worker in cluster.workers)
    assert shares == [100, 110]
    for worker in cluster.workers:
        for server in (worker, cluster.coordinator):
            assert f"job={job_id} worker={worker.name} " in server.log.read_text()
        assert "[Gloo]" not in worker.log.read_text()


def test_health_checks_and_reflection_answer_a_stock_client(pool):
    def grpcurl(verb, *flags):
        token = ["-H", f"authorization: Bearer {os.environ['MUSTER_TOKEN']}"]
        command = ["grpcurl", "-plaintext", *token, *flags, pool.address, verb]
        return subprocess.check_output(command, text=True, timeout=TIMEOUT)

    assert "muster.v1.ClientService" in grpcurl("list").split()
    assert len(json.loads(grpcurl("muster.v1.ClientService/ListWorkers"))["workers"]) == 4
    for service in ("", "muster.v1.WorkerService"):
        answer = grpcurl("grpc.health.v1.Health/Check", "-d", json.dumps({"service": service}))
        assert json.loads(answer) == {"status": "SERVING"}


def test_a_name_stays_text(pool, tmp_path):
    name = "a\x1b[31m\nb'); --"
    job_id = pool.submit(line_job(tmp_path, name=name)).finished["job_id"]
    assert pool.status(job_id)["name"] == name
    for command in (["list"], ["status", job_id], ["logs", job_id]):
        assert r"a\x1b[31m\x0ab'); --" in pool.muster(*command).stdout
