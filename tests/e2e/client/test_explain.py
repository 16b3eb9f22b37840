"""The time account, and the findings. Each problem is caused for real, and must come first."""

import os
import re
import subprocess
import sys
from contextlib import closing

import pytest
from harness import (
    ROOT,
    TIMEOUT,
    Cluster,
    command,
    endless_job,
    line_job,
    line_rows,
    mock_nvml,
    muster,
    slow_storage,
    wait_for,
    write_job,
)
from narrow_link import NarrowLink
from network import Network
from series import hourly, series_job

pytestmark = pytest.mark.serial

# A step of these takes some milliseconds, nearly all of it in matrix products.
HEAVY = {"model": {"hidden": [512, 512]}, "train": {"batch_size": 2000, "epochs": 100}}
GPU = {"devices": "cuda:0", "flags": ["--device", "cuda"]}


def explain(cluster, job_id):
    (explained,) = cluster.muster("explain", job_id, "--json").lines
    return explained


def first_finding(cluster, run):
    """It is also the one that the command ended with."""
    explained = explain(cluster, run.finished["job_id"])
    assert explained["findings"], explained
    finding = explained["findings"][0]
    assert finding["evidence"] in run.stderr
    return finding


def wait_until_spent(cluster, job_id, stage, seconds):
    wait_for(lambda: explain(cluster, job_id)["seconds"].get(stage, 0) > seconds, stage)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"resources.workers": 2},
        {"resources.workers": 2, "train.reproducible": "true"},
        {"resources.workers": 2, "resources.engine": "torch"},
    ],
    ids=str,
)
def test_the_parts_add_up_to_the_whole(pool, tmp_path, overrides):
    held_out = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.2}}
    job = line_job(
        tmp_path, 2000, data=held_out, model={"hidden": [128, 128]}, train={"epochs": 30}
    )
    run = pool.submit(job, {"resources.workers": 1, "train.checkpoint.steps": 50} | overrides)
    finished = run.finished
    assert len(finished["accounts"]) == finished["workers"]
    assert sum(account["samples"] for account in finished["accounts"]) == sum(
        e["num_samples"] for e in run.epochs
    )
    for account in finished["accounts"]:
        parts = account["parts"]
        assert account["steps"] == finished["steps"]
        assert sum(parts.values()) == pytest.approx(account["seconds"])
        assert min(parts[name] for name in ("batching", "forward", "backward", "optimizer")) > 0
        assert (parts["all_reduce"] > 0) == (finished["workers"] > 1)
    # `fit` has a clock of its own, which is that of the member that saves the checkpoints.
    (leader,) = (account for account in finished["accounts"] if account["parts"]["checkpoint"] > 0)
    assert leader["seconds"] == pytest.approx(finished["seconds"]["fit"], rel=0.01, abs=0.01)

    explained = explain(pool, finished["job_id"])
    assert explained["accounts"] == finished["accounts"]
    assert sum(explained["seconds"].values()) == pytest.approx(finished["total_seconds"])
    on_cluster = finished["time"] - run.lines[0]["time"]
    before = finished["seconds"]["ingest"] + finished["seconds"]["prepare"]
    assert on_cluster - 0.05 < finished["total_seconds"] < on_cluster + before + 0.05


def test_a_forecaster_has_its_passes_apart(pool, tmp_path):
    (account,) = pool.submit(series_job(tmp_path, hourly()), {"resources.workers": 1}).finished[
        "accounts"
    ]
    assert min(account["parts"]["forward"], account["parts"]["backward"]) > 0


@pytest.mark.parametrize("example", ["ionosphere", "covertype", "digits", "air_passengers"])
@pytest.mark.unsanitized
def test_a_healthy_job_gets_no_advice(data, tmp_path, example):
    run = muster("run", ROOT / f"examples/{example}.yaml", "--out", tmp_path)
    assert "explain" not in run.stderr
    assert muster("explain", tmp_path, "--json").lines[0]["findings"] == []
    text = muster("explain", tmp_path).stdout
    assert text.endswith("No findings.\n")
    assert all(f"\n{word} " in text for word in ("fit", "forward", "backward", "optimizer"))


@pytest.mark.unsanitized
def test_input_bound(cluster, large_job):
    with closing(NarrowLink(cluster.address, rate=20e6)) as link:
        worker = cluster.add_workers(via=link.address)
        brief = {"data.test": "null", "data.shuffle": "false", "train.max_steps": 600}
        run = cluster.submit(large_job, brief)
    finding = first_finding(cluster, run)
    assert (finding["kind"], finding["worker"]) == ("input_bound", worker.name)
    assert finding["seconds"] == pytest.approx(run.finished["data_wait_seconds"])


@pytest.mark.unsanitized
def test_all_reduce_bound(pool, tmp_path):
    job = line_job(tmp_path, train={"epochs": 3, "steps_per_epoch": 4000}, resources={"workers": 2})
    finding = first_finding(pool, pool.submit(job))
    assert finding["kind"] == "all_reduce_bound"
    assert "train.exchange" not in finding["advice"], "so few bytes take no time"


@pytest.mark.unsanitized
def test_a_slow_network_gets_the_advice_to_compress_and_auto_then_takes_both_hosts(tmp_path):
    train = {"epochs": 1, "steps_per_epoch": 12, "batch_size": 1000}
    job = line_job(tmp_path, 1000, model={"hidden": [1024, 1024]}, train=train)
    with (
        closing(Network(2)) as network,
        closing(Cluster(tmp_path, host=network.address(0), prefix=network.on(0))) as cluster,
    ):
        for host in range(2):
            network.limit(host, "200mbit")
            cluster.add_workers(prefix=network.on(host))
        advice = first_finding(cluster, cluster.submit(job, {"resources.workers": 2}))["advice"]
        assert re.search(r"low_rank, which should make training [\d.]+ times as fast", advice)
        rough = {"train.exchange": "{type: low_rank, warmup: 20}", "train.steps_per_epoch": 150}
        run = cluster.submit(job, rough)
    assert run.events("regrouped")[0]["step"] > 20


@pytest.mark.unsanitized
def test_one_slow_worker_is_named(cluster, tmp_path):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("NEEDS TWO CORES")
    cluster.add_workers(prefix=["taskset", "-c", cores[0]])
    crowded = ["taskset", "-c", str(cores[1])]
    slow = cluster.add_workers(prefix=crowded)
    for _ in range(3):
        cluster.clients.append(
            subprocess.Popen([*crowded, sys.executable, "-c", "while True: pass"])
        )
    job = line_job(tmp_path, 8000, **HEAVY, resources={"workers": 2})
    finding = first_finding(
        cluster, cluster.submit(job, {"train.batch_size": 8000, "train.epochs": 25})
    )
    assert (finding["kind"], finding["worker"]) == ("slow_worker", slow.name)
    assert slow.name in finding["evidence"]


@pytest.mark.unsanitized
def test_a_model_that_is_faster_on_the_cpu_is_too_small_for_the_device(cluster, tmp_path):
    cluster.add_workers(**GPU)
    job = line_job(tmp_path, train={"steps_per_epoch": 1500}, resources={"device": "cuda"})
    finding = first_finding(cluster, cluster.submit(job))
    assert finding["kind"] == "small_model"
    assert "on the cpu" in finding["evidence"]


@pytest.mark.parametrize(("percent", "kinds"), [(9, ["small_model"]), (95, [])])
@pytest.mark.unsanitized
def test_a_gpu_that_idles_has_too_small_a_model(cluster, tmp_path, percent, kinds):
    cluster.add_workers(**GPU, prefix=mock_nvml(percent))
    # With this engine, the trial finds the CPU no faster.
    job = line_job(tmp_path, 2000, **HEAVY, resources={"device": "cuda", "engine": "torch"})
    job_id = cluster.detach(job, {"train.epochs": 10**6})
    wait_until_spent(cluster, job_id, "fit", 3.5)
    assert [finding["kind"] for finding in explain(cluster, job_id)["findings"]] == kinds


@pytest.mark.unsanitized
def test_validation_that_takes_most_of_the_time(pool, tmp_path):
    job = line_job(
        tmp_path,
        20_000,
        data={"validation": {"fraction": 0.9}},
        model={"hidden": [256, 256]},
        train={"epochs": 150, "steps_per_epoch": 2},
        resources={"workers": 1},
    )
    finding = first_finding(pool, pool.submit(job))
    assert finding["kind"] == "validation"
    assert "18000 samples after each of 150 epochs" in finding["evidence"]


@pytest.mark.unsanitized
def test_checkpoints_that_hold_training_up(pool, tmp_path):
    train = {"batch_size": 1, "epochs": 1, "steps_per_epoch": 400, "checkpoint": {"steps": 1}}
    job = line_job(tmp_path, model={"hidden": [2048, 2048]}, train=train, resources={"workers": 1})
    assert first_finding(pool, pool.submit(job))["kind"] == "checkpoints"


@pytest.mark.unsanitized
def test_a_long_queue_while_it_lasts_and_afterwards(cluster, tmp_path):
    cluster.add_workers()
    hog = cluster.detach(endless_job(tmp_path))
    job_id = cluster.detach(line_job(tmp_path))
    wait_until_spent(cluster, job_id, "queue", 2.1)
    reason = cluster.status(job_id)["reason"]
    waiting = explain(cluster, job_id)
    cluster.muster("cancel", hog)
    cluster.muster("wait", job_id)
    for explained, state in [(waiting, "queued"), (explain(cluster, job_id), "succeeded")]:
        assert (explained["state"], explained["findings"][0]["kind"]) == (state, "queue")
        assert reason in explained["findings"][0]["evidence"]
    cancelled = explain(cluster, hog)
    assert cancelled["accounts"][0]["steps"] == cluster.status(hog)["step"]


@pytest.mark.unsanitized
def test_a_slow_source(pool, tmp_path):
    job = write_job(tmp_path, data={"train": "-", "target": "y"})
    # The source is slow only once it has begun to give rows.
    (tmp_path / "rows.csv").write_text(line_rows(400_000))
    trickle = "cat rows.csv; sleep 7; tail -n 5 rows.csv"
    client = command("submit", job, "--set", "train.max_steps=1", "--address", pool.address)
    with subprocess.Popen(["sh", "-c", trickle], cwd=tmp_path, stdout=subprocess.PIPE) as source:
        done = subprocess.run(
            client, stdin=source.stdout, capture_output=True, text=True, timeout=TIMEOUT
        )
    assert explain(pool, done.stdout.split()[1])["findings"][0]["kind"] == "ingest"
    assert "Reading the sources took" in done.stderr


@pytest.mark.unsanitized
def test_a_frozen_worker_is_a_fault_and_no_slow_exchange(cluster, tmp_path):
    frozen = cluster.add_workers(2).child()
    job_id = cluster.detach(
        line_job(tmp_path, 2000, **HEAVY), {"resources.workers": 2, "train.epochs": 10**6}
    )
    cluster.wait_until_training(job_id)
    frozen.suspend()
    findings = wait_for(lambda: explain(cluster, job_id)["findings"], "a finding")
    frozen.kill()
    assert findings[0]["kind"] == "faults"


@pytest.mark.unsanitized
def test_slow_storage_is_named_and_loses_no_epoch(pool, tmp_path):
    out = tmp_path / "slow"
    job = line_job(tmp_path, train={"epochs": 500})
    run = muster(
        "submit",
        job,
        "--json",
        "--out",
        out,
        "--address",
        pool.address,
        prefix=slow_storage(out, 1000),
    )
    finding = first_finding(pool, run)
    assert finding["kind"] == "slow_storage"
    assert str(out) in finding["evidence"]
    assert muster("explain", out, "--json").lines[0]["findings"] == [finding]
    assert (out / "events.jsonl").read_text() == run.stdout
    assert len((out / "metrics.csv").read_text().splitlines()) == 1 + 500
    assert finding["advice"] in (out / "report.html").read_text()


@pytest.mark.unsanitized
def test_a_slow_state_folder_is_named(tmp_path):
    slow = slow_storage(tmp_path / "state/muster.db-wal", 60)
    with closing(Cluster(tmp_path, prefix=slow)) as cluster:
        cluster.add_workers()
        finding = first_finding(cluster, cluster.submit(line_job(tmp_path)))
    assert finding["kind"] == "slow_storage"
    assert "--state-dir" in finding["advice"]


def test_a_folder_is_explained_as_far_as_its_log_goes(pool, tmp_path):
    out = tmp_path / "out"
    run = pool.submit(line_job(tmp_path), {}, "--out", out)
    assert muster("explain", out, "--json").lines[0] == explain(pool, run.finished["job_id"])
    events = out / "events.jsonl"
    events.write_text(events.read_text()[:-20])
    assert "as far as this folder knows" in muster("explain", out).stdout
    events.write_text(events.read_text().replace('"event":"started"', "", 1))
    assert "events.jsonl:2: this is not an event" in muster("explain", out, code=2).stderr


def test_advice_follows_a_job_while_it_runs_and_when_it_is_resumed(cluster, tmp_path):
    cluster.add_workers(2)
    out = tmp_path / "out"
    train = {"epochs": 10**6, "steps_per_epoch": 1000}
    job = line_job(tmp_path, train=train, resources={"workers": 2})
    client = cluster.start_client("submit", job, "--out", out)
    wait_for((out / "times.json").exists, "the times so far")
    wait_for(lambda: muster("explain", out, "--json").lines[0]["findings"], "a finding")
    (running,) = muster("explain", out, "--json").lines
    assert (running["state"], running["findings"][0]["kind"]) == (None, "all_reduce_bound")
    job_id = running["job_id"]
    cluster.muster("cancel", job_id)
    client.communicate()
    assert not (out / "times.json").exists()

    epochs = cluster.status(job_id)["epoch"] + 2
    changes = ["resources.workers=1", f"train.epochs={epochs}", "name=alone"]
    cluster.muster("resume", job_id, "--out", out, *(f"--set={change}" for change in changes))
    (resumed,) = muster("explain", out, "--json").lines
    assert (resumed["name"], resumed["findings"], len(resumed["accounts"])) == ("alone", [], 2)
    assert "only the time since it was resumed" in muster("explain", out).stdout
    assert (out / "metrics.csv").read_text().endswith(",alone\n")


def test_what_is_no_job_is_refused(pool, tmp_path):
    assert "holds no job's results" in muster("explain", tmp_path, code=2).stderr
    assert "is a file" in muster("explain", line_job(tmp_path), code=2).stderr
    assert "no results folder" in muster("explain", tmp_path / "none", code=2).stderr
    assert "there is no job" in pool.muster("explain", "zzzzzzz", code=2).stderr


def test_a_cancelled_job_has_every_workers_account(cluster, tmp_path):
    cluster.add_workers(2)
    # The other worker has only as long to report as the first takes to save.
    settings = {"resources.workers": 2, "model.hidden": [2048, 2048]}
    job_id = cluster.detach(endless_job(tmp_path), settings)
    wait_for(lambda: cluster.status(job_id)["step"] > 20, "some steps", TIMEOUT)
    cluster.muster("cancel", job_id)
    steps = [account["steps"] for account in explain(cluster, job_id)["accounts"]]
    assert steps == pytest.approx([cluster.status(job_id)["step"]] * 2, abs=1)
