"""Step records, and the logs that the client writes."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from boards import scalars
from harness import line_job, muster, sets, wait_for
from series import hourly, series_job

HELD_OUT = {"validation": "line.csv", "test": "line.csv"}


def steps(run, stage):
    return [event for event in run.events("step") if event["stage"] == stage]


def by_step(events, name):
    return {event["step"]: float(np.float32(event[name])) for event in events}


def logged_epochs(out):
    path = out / "metrics.csv"
    return max(0, path.read_text().count("\n") - 1) if path.exists() else 0


@pytest.mark.parametrize("workers", [1, 2])
def test_steps_are_logged_in_every_stage_and_add_up_to_their_scores(pool, tmp_path, workers):
    job = line_job(
        tmp_path,
        5000,
        data=HELD_OUT,
        train={"epochs": 2, "batch_size": 600},
        log={"every_n_steps": 1},
    )
    run = pool.submit(job, {"resources.workers": workers})

    def mean_loss(events):
        assert sum(event["num_samples"] for event in events) == 5000
        return sum(event["loss"] * event["num_samples"] for event in events) / 5000

    assert [event["step"] for event in steps(run, "fit")] == list(range(1, 19))
    for epoch in run.epochs:
        own = {
            stage: [e for e in steps(run, stage) if e["epoch"] == epoch["epoch"]]
            for stage in ("fit", "validate")
        }
        assert mean_loss(own["fit"]) == pytest.approx(epoch["train_loss"])
        assert mean_loss(own["validate"]) == pytest.approx(epoch["val_loss"])
        assert own["fit"][-1]["seq"] < epoch["seq"]
    assert mean_loss(steps(run, "test")) == pytest.approx(run.finished["test"]["loss"])
    assert len({event["worker"] for event in steps(run, "test")}) == workers

    flags = ["--data", tmp_path / "line.csv", "--out", tmp_path / "p.csv", "--json"]
    applied = pool.muster(
        "predict", run.finished["job_id"], *flags, *sets({"log.every_n_steps": 2})
    )
    assert [event["step"] for event in steps(applied, "predict")] == [2, 4]


def test_a_stage_shorter_than_the_interval_logs_its_last_step(pool, tmp_path):
    job = series_job(tmp_path, hourly(), validation={"last": 12}, test={"last": 12})
    assert pool.submit(job).events("step") == []
    run = pool.submit(job, {"log.every_n_steps": 1000, "resources.workers": 1})
    assert sorted(event["stage"] for event in run.events("step")) == ["fit", "test", "validate"]
    assert steps(run, "fit")[0]["step"] == run.finished["steps"]
    assert "fit step 10  loss" in pool.muster("logs", run.finished["job_id"]).stdout


@pytest.mark.parametrize("value", [0, -1, 1.5, "often"])
def test_a_bad_interval_is_refused(pool, tmp_path, value):
    assert (
        "log.every_n_steps"
        in pool.submit(line_job(tmp_path), {"log.every_n_steps": value}, code=2).stderr
    )


def test_tensorboard_and_csv_have_the_values_of_the_events(pool, tmp_path):
    out = tmp_path / "out"
    train = {"epochs": 40, "batch_size": 8, "scheduler": {"type": "cosine"}}
    run = pool.submit(
        line_job(tmp_path, data=HELD_OUT, train=train, log={"every_n_steps": 7}), {}, "--out", out
    )
    board = scalars(out)
    for name in ("epoch", "train_loss", "val_loss", "lr", "num_samples"):
        assert board[f"epoch/{name}"] == by_step(run.epochs, name)
    assert list(board["step/fit/loss"]) == list(range(7, 121, 7))
    assert board["step/fit/loss"] == by_step(steps(run, "fit"), "loss")
    assert board["test/rmse"] == {120: np.float32(run.finished["test"]["rmse"])}
    assert board["seconds/fit"] == {120: np.float32(run.finished["seconds"]["fit"])}
    table = pd.read_csv(out / "steps.csv", float_precision="round_trip")
    assert table[["stage", "step", "loss"]].values.tolist() == [
        [e["stage"], e["step"], e["loss"]] for e in run.events("step")
    ]

    pool.muster("logs", run.finished["job_id"], "--out", tmp_path / "again")
    pool.muster("logs", run.finished["job_id"], "--out", tmp_path / "again")
    assert scalars(tmp_path / "again") == board
    for name in ("events.jsonl", "metrics.csv", "steps.csv", "devices.csv", "scores.csv"):
        assert (tmp_path / "again" / name).read_text() == (out / name).read_text()


def test_the_logs_grow_while_the_job_runs_and_follow_a_rewind(cluster, tmp_path):
    (tmp_path / "slow").touch()
    worker = cluster.add_workers(traps=tmp_path)
    out = tmp_path / "out"
    job = line_job(
        tmp_path, train={"epochs": 400, "checkpoint": {"steps": 1000}}, log={"every_n_steps": 1}
    )
    job_id = cluster.detach(job)
    client = cluster.start_client("logs", job_id, "--follow", "--out", out)
    wait_for(lambda: logged_epochs(out) > 5 and "epoch/lr" in scalars(out), "live logs")
    assert client.poll() is None
    worker.child().kill()
    (tmp_path / "slow").unlink()
    assert '"rewound"' in client.communicate()[0]
    everything = list(range(1, 401))
    assert list(pd.read_csv(out / "metrics.csv")["epoch"]) == everything
    assert list(pd.read_csv(out / "steps.csv")["step"]) == everything
    assert (
        list(scalars(out)["epoch/train_loss"]) == list(scalars(out)["step/fit/loss"]) == everything
    )
    assert "<td>1 to 400</td>" in (out / "report.html").read_text()


def test_a_resumed_folder_keeps_its_curves_and_a_new_job_starts_afresh(pool, tmp_path):
    out, job = tmp_path / "out", line_job(tmp_path)
    first = pool.submit(job, {}, "--out", out)
    (out / "tensorboard/notes.txt").write_text("mine")
    second = pool.submit(job, {"train.epochs": 15}, "--out", out, "--resume")
    assert scalars(out)["epoch/train_loss"] == by_step(first.epochs + second.epochs, "train_loss")
    assert second.finished["seconds"]["fit"] == pytest.approx(
        second.finished["accounts"][0]["seconds"], abs=0.01
    )
    pool.submit(job, {"train.epochs": 2}, "--out", out)
    assert list(scalars(out)["epoch/train_loss"]) == [1, 2]
    assert len(scalars(out / "previous" / second.finished["job_id"])["epoch/train_loss"]) == 15
    assert (out / "tensorboard/notes.txt").exists()


def test_a_log_that_fails_for_a_while_loses_nothing(cluster, tmp_path):
    (tmp_path / "slow").touch()
    cluster.add_workers(traps=tmp_path)
    out = tmp_path / "out"
    out.mkdir()
    (out / "tensorboard").write_text("in the way")
    client = cluster.start_client("submit", line_job(tmp_path, train={"epochs": 200}), "--out", out)
    assert "the job goes on" in client.stderr.readline()
    wait_for(lambda: logged_epochs(out) > 5, "the other logs")
    (out / "tensorboard").unlink()
    assert "being saved again" in client.stderr.readline()
    (tmp_path / "slow").unlink()
    client.communicate()
    assert client.returncode == 0
    assert list(scalars(out)["epoch/train_loss"]) == list(range(1, 201))


def test_a_folder_that_is_deleted_meanwhile_is_written_again(cluster, tmp_path):
    (tmp_path / "slow").touch()
    cluster.add_workers(traps=tmp_path)
    out = tmp_path / "out"
    client = cluster.start_client("submit", line_job(tmp_path, train={"epochs": 200}), "--out", out)
    wait_for(lambda: logged_epochs(out) > 5, "the logs")
    shutil.rmtree(out.rename(tmp_path / "gone"))
    (tmp_path / "slow").unlink()
    client.communicate()
    assert client.returncode == 0
    assert logged_epochs(out) == 200
    assert list(scalars(out)["epoch/train_loss"]) == list(range(1, 201))
    assert muster("explain", out, "--json").lines[0]["state"] == "succeeded"


def test_results_that_cannot_be_saved_are_not_lost(pool, tmp_path):
    out, job = tmp_path / "out", line_job(tmp_path)
    out.mkdir()
    (out / "tensorboard").write_text("in the way")
    shared = pool.submit(job, {}, "--out", out, code=2)
    assert f"muster download {shared.finished['job_id']}" in shared.stderr

    private = muster("run", job, "--out", out, "--json", code=2)
    spare = Path(re.search(r"whole results are in (\S+) instead", private.stderr)[1])
    assert (
        (spare / "events.jsonl").read_text() == (out / "events.jsonl").read_text() == private.stdout
    )
    assert len(scalars(spare)["epoch/train_loss"]) == 10
    assert (spare / "model.safetensors").exists()
    shutil.rmtree(spare)


@pytest.mark.unsanitized
def test_step_records_that_find_no_room_are_dropped_and_counted(cluster, tmp_path):
    worker = cluster.add_workers()
    train = {"epochs": 10**6, "steps_per_epoch": 50_000}
    job = line_job(tmp_path, model={"type": "linear"}, train=train, log={"every_n_steps": 20})
    job_id = cluster.detach(job)
    cluster.wait_until_training(job_id)

    def made():
        return worker.metrics()["muster_worker_steps_total",]

    coordinator = psutil.Process(cluster.coordinator.process.pid)
    coordinator.suspend()
    before = made()
    wait_for(lambda: made() > before + 20 * 50_000, "training to go on")
    coordinator.resume()
    cluster.muster("cancel", job_id)
    run = cluster.muster("logs", job_id, "--json")
    lines, finished = run.lines, run.finished
    assert finished["dropped_records"] > 0
    assert (
        finished["dropped_records"] + sum(e["event"] == "step" for e in lines)
        == finished["steps"] // 20
    )
    assert [e["epoch"] for e in lines if e["event"] == "epoch"] == list(
        range(1, finished["steps"] // 50_000 + 1)
    )
    assert "No epoch is missing" in run.events("notice")[-1]["message"]
