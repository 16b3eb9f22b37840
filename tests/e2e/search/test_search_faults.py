"""A search gives the same result through faults, and a model from wherever it is stopped."""

import json
import signal
import subprocess

import pytest
from harness import TIMEOUT, Outcome, command, muster, next_event, wait_for
from search_jobs import RATES, search_job, standings

TRIALS = 24


def long_search(folder, **search):
    train = {"epochs": 100, "optimizer": {"lr": RATES}}
    search = {"trials": TRIALS, "ensemble": True, "folds": 2} | search
    return search_job(folder, rows=2000, train=train, search=search)


@pytest.fixture(scope="module")
def expected(pool, tmp_path_factory):
    job = long_search(tmp_path_factory.mktemp("alone"))
    rows, members, weights = standings(pool.submit(job, {"resources.workers": 1}))
    assert {state for _, state, _, _ in rows} == {"complete", "pruned"}
    assert len(members) > 1
    return rows, members, weights


def wait_for_trial(cluster, job_id, number):
    wait_for(lambda: cluster.status(job_id)["step"] >= number, f"trial {number}")


def test_three_workers_give_the_result_of_one(pool, tmp_path, expected):
    run = pool.submit(long_search(tmp_path), {"resources.workers": 3})
    assert len({trial["worker"] for trial in run.events("trial")}) == 3
    assert standings(run) == expected


def test_a_killed_worker_and_a_restarted_coordinator_change_nothing(cluster, tmp_path, expected):
    cluster.add_workers(2, threads=2)
    job_id = cluster.detach(long_search(tmp_path))
    wait_for_trial(cluster, job_id, 1)
    cluster.workers[0].child().kill()
    wait_for_trial(cluster, job_id, 4)
    cluster.coordinator.process.kill()
    cluster.coordinator.process.wait()
    cluster.start_coordinator()
    cluster.coordinator.logged("recovered")
    run = cluster.muster("logs", job_id, "--follow", "--json")
    assert any("was lost" in event["reason"] for event in run.events("regrouped"))
    assert len(run.events("trial")) == TRIALS
    assert standings(run) == expected


def test_a_cancelled_search_has_a_model_and_resumes_to_the_same_result(pool, tmp_path, expected):
    job_id = pool.detach(long_search(tmp_path), {"resources.workers": 2})
    wait_for_trial(pool, job_id, 2)
    (cancelled,) = pool.muster("cancel", job_id, "--json").lines
    assert (cancelled["state"], cancelled["step"] < TRIALS) == ("cancelled", True)
    scored = pool.muster("evaluate", job_id, "--data", tmp_path / "rows.csv", "--json")
    assert scored.finished["test"]["r2"] > 0.5
    pool.muster("resume", job_id, "--out", tmp_path / "out")
    assert standings(pool.muster("logs", job_id, "--json")) == expected
    assert (tmp_path / "out/trials.csv").read_text().count("\n") == 1 + TRIALS


def test_a_search_is_extended_to_what_a_longer_one_gives(pool, tmp_path, expected):
    job_id = pool.submit(long_search(tmp_path, trials=7)).finished["job_id"]
    assert "--set search.trials=N" in pool.muster("resume", job_id, code=2).stderr
    assert (
        "cannot change" in pool.muster("resume", job_id, "--set", "train.epochs=9", code=2).stderr
    )
    pool.muster("resume", job_id, "--set", f"search.trials={TRIALS}")
    assert standings(pool.muster("logs", job_id, "--json")) == expected


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_goes_on_from_its_folder(tmp_path, expected, stop):
    job, out = long_search(tmp_path), tmp_path / "out"
    flags = ["--set", "train.checkpoint.steps=2", "--set", "resources.threads=1"]
    arguments = command("run", job, "--json", "--out", out, *flags)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as client:
        wait_for((out / "checkpoint.bin").exists, "a checkpoint")
        client.send_signal(stop)
        first = Outcome(0, client.communicate(timeout=TIMEOUT)[0], "")
    if stop == signal.SIGINT:
        assert (client.returncode, first.finished["state"]) == (4, "cancelled")
        muster("predict", out, "--data", tmp_path / "rows.csv", "--out", "-")
    resumed = muster("run", job, "--json", "--out", out, "--resume")
    assert 2 <= resumed.events("resumed")[0]["step"] < TRIALS
    assert standings(resumed) == expected
    changed = muster("run", job, "--out", out, "--resume", "--set", "train.epochs=9", code=2)
    assert "differs from this one in train.epochs" in changed.stderr


def test_a_trial_that_outlasts_the_budget_is_cut_and_gives_the_model(pool, tmp_path):
    train = {"epochs": 10**6, "optimizer": {"lr": {"log": [1e-3, 1e-2]}}}
    run = pool.submit(
        search_job(tmp_path, train=train, search={"time": 2}), {"resources.workers": 2}
    )
    assert [trial["state"] for trial in run.events("trial")] == ["cut"] * 2
    assert run.finished["state"] == "succeeded"
    assert run.finished["validation"]["loss"] == min(t["score"] for t in run.events("trial"))


def test_a_search_that_has_used_its_time_resumes_only_with_more(pool, tmp_path):
    job, flags = search_job(tmp_path, search={"time": 1}), ["--out", tmp_path / "out"]
    trials = pool.submit(job, {}, *flags).finished["search"]["trials"]
    assert "has used its budget" in pool.submit(job, {}, *flags, "--resume", code=2).stderr
    assert (
        pool.submit(job, {"search.time": 3}, *flags, "--resume").finished["search"]["trials"]
        > trials
    )


def test_a_search_that_starts_from_a_model_resumes_from_its_folder(pool, tmp_path):
    job, flags = search_job(tmp_path, search={"trials": 2}), ["--out", tmp_path / "out"]
    pool.submit(job, {}, "--out", tmp_path / "first")
    pool.submit(job, {"train.init_from": tmp_path / "first"}, *flags)
    longer = {"train.init_from": tmp_path / "first", "search.trials": 4}
    resumed = pool.submit(job, longer, *flags, "--resume")
    assert standings(resumed) == standings(pool.submit(job, longer))


def test_auto_gives_a_model_from_an_interrupt_in_its_first_trial(tmp_path):
    job = search_job(tmp_path, model="auto", train={"epochs": 10**6})
    arguments = command("run", job, "--json", "--out", tmp_path / "out")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as client:
        next_event(client, "device")
        client.send_signal(signal.SIGINT)
        finished = json.loads(client.communicate(timeout=TIMEOUT)[0].splitlines()[-1])
    assert (client.returncode, finished["validation"]["r2"] > 0.5) == (4, True)
    assert (tmp_path / "out/model.onnx").exists()


def test_a_sample_that_a_trial_misses_fails_the_search(cluster, tmp_path):
    cluster.add_workers(fault="drop 540 3")
    error = cluster.submit(search_job(tmp_path), code=1).finished["error"]
    assert error.startswith("trial 1: ledger mismatch")
