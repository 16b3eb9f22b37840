"""A search over any job: its ranges, its trials and its results."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from harness import command, muster, write_job
from search_jobs import RATES, mixed_table, search_job, standings
from torch_files import tensor_job


@pytest.fixture(scope="module")
def searched(pool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    model = {"dropout": {"uniform": [0, 0.5]}, "hidden": {"choice": [[16], [32, 32]]}}
    train = {
        "batch_size": {"log": [16, 128]},
        "optimizer": {"lr": RATES, "betas": [0.9, {"choice": [0.95, 0.999]}]},
        "scheduler": {"choice": ["cosine", {"type": "step", "gamma": 0.9}, None]},
    }
    data = {"test": {"fraction": 0.2}}
    job = search_job(folder, data=data, model=model, train=train, search={"trials": 40})
    return folder / "out", pool.submit(job, {}, "--out", folder / "out")


def test_trials_cover_their_ranges_and_the_best_is_the_model(searched):
    out, run = searched
    trials = run.events("trial")
    assert [trial["trial"] for trial in trials] == list(range(1, 41))
    assert {trial["ledger"] for trial in trials} == {"ok"}
    settings = pd.DataFrame(trial["settings"] for trial in trials)
    assert set(settings["model.hidden"].map(tuple)) == {(16,), (32, 32)}
    assert set(settings["train.optimizer.betas.1"]) == {0.95, 0.999}
    assert settings["train.scheduler"].map(json.dumps).nunique() == 3
    assert settings["train.batch_size"].dtype == int
    assert 1e-4 <= settings["train.optimizer.lr"].min() < 1e-3 < 1e-2
    assert 1e-2 < settings["train.optimizer.lr"].max() <= 1e-1

    best = min((t for t in trials if t["state"] == "complete"), key=lambda t: t["score"])
    assert run.finished["search"]["best_trial"] == best["trial"]
    assert run.finished["validation"]["loss"] == best["score"]
    spec = json.loads((out / "model.json").read_text())["spec"]
    assert spec["train"]["optimizer"]["betas"] == [0.9, best["settings"]["train.optimizer.betas.1"]]
    assert run.finished["test"]["r2"] > 0.5  # A straight line gets about 0.3.


def test_poor_trials_stop_early(pool, tmp_path):
    job = search_job(tmp_path, search={"trials": 30}, resources={"workers": 1})
    trials = pd.DataFrame(pool.submit(job).events("trial"))
    assert set(trials[trials["state"] == "pruned"]["epochs"]) == {2, 5}
    assert trials["epochs"].sum() < 0.75 * 300
    whole = pool.submit(job, {"search.prune": "false"}).events("trial")
    assert {(trial["state"], trial["epochs"]) for trial in whole} == {("complete", 10)}


def test_best_yaml_trains_the_same_weights_from_any_folder(searched, tmp_path):
    out, run = searched
    again = muster("run", out / "best.yaml", "--json", cwd=tmp_path)
    assert again.finished["weights_sha256"] == run.finished["weights_sha256"]
    assert again.finished["test"] == run.finished["test"]


def test_best_yaml_keeps_a_password_to_itself(pool, postgres, tmp_path):
    url = postgres.url
    host = "${HOST_OF_SHOP}"
    password = re.search(r":([\w-]+)@", url)[1]
    source = {
        "postgres": url.replace("127.0.0.1", host),
        "query": "SELECT x, x * 2.5 AS y FROM generate_series(1, 50) x",
    }
    data, train = {"train": source, "target": "y"}, {"optimizer": {"lr": RATES}}
    job = write_job(tmp_path, data=data, train=train, search={"trials": 2})
    pool.submit(job, {}, "--out", tmp_path / "out", env=os.environ | {"HOST_OF_SHOP": "127.0.0.1"})
    text = (tmp_path / "out/best.yaml").read_text()
    assert yaml.safe_load(text)["data"]["train"]["query"] == source["query"]
    assert password not in text


def test_the_folder_has_the_trials_and_their_charts(searched):
    out, run = searched
    table = pd.read_csv(out / "trials.csv")
    trials = run.events("trial")
    assert list(table["state"]) == [trial["state"] for trial in trials]
    assert list(table["score"]) == pytest.approx([trial["score"] for trial in trials])
    assert list(table["model.dropout"]) == [t["settings"]["model.dropout"] for t in trials]
    report = (out / "report.html").read_text()
    for against in ["time", *trials[0]["settings"]]:
        assert f"<figcaption>loss by {against}" in report
    assert muster("explain", out, "--json").lines[0]["accounts"]


def test_a_search_is_one_job(pool, searched):
    job_id = searched[1].finished["job_id"]
    (listed,) = (job for job in pool.muster("list", "--json").lines if job["job_id"] == job_id)
    assert (listed["step"], listed["search"]["trials"]) == (40, 40)
    assert "trial 40/40" in pool.muster("status", job_id).stdout
    assert pool.muster("logs", job_id).stdout.count("\ntrial ") >= 40


def test_compare_shows_what_differs(pool, searched, tmp_path):
    out, run = searched
    other = pool.submit(out / "best.yaml", {"train.epochs": 3}).finished
    (shown,) = pool.muster("compare", out, other["job_id"], "--json").lines
    assert shown["keys"]["train.epochs"] == [10, 3]
    assert not [key for key in shown["keys"] if key.startswith(("model", "data"))]
    assert shown["scores"]["test.rmse"] == [run.finished["test"]["rmse"], other["test"]["rmse"]]
    assert re.search(r"train.epochs +10 +3\n", pool.muster("compare", out, other["job_id"]).stdout)
    assert "holds no job's results" in muster("compare", out, tmp_path, code=2).stderr


def test_a_grid_has_each_combination_once_before_any_repeats(pool, tmp_path):
    model = {"hidden": {"choice": [[4], [8], [16]]}, "activation": {"choice": ["relu", "tanh"]}}
    run = pool.submit(search_job(tmp_path, model=model, train={}, search={"trials": 8}))
    settings = [trial["settings"] for trial in run.events("trial")]
    assert len({json.dumps(each) for each in settings[:6]}) == 6
    assert settings[6] == settings[0] | {"train.seed": 1}


def test_the_metric_decides_which_way_is_better(pool, tmp_path):
    run = pool.submit(search_job(tmp_path, "label"), {"search.metric": "auc"})
    complete = [trial for trial in run.events("trial") if trial["state"] == "complete"]
    assert run.finished["validation"]["auc"] == max(trial["score"] for trial in complete)


def test_trials_that_diverge_or_make_no_job_are_rows_like_the_others(pool, tmp_path):
    optimizer = {"type": "sgd", "lr": {"choice": [0.05, 1e12, 0.01]}}
    scheduler = {"type": "cosine", "min_lr": {"choice": [0, 0.02]}}
    train = {"optimizer": optimizer, "scheduler": scheduler}
    run = pool.submit(search_job(tmp_path, train=train, search={"trials": 6, "prune": False}))
    states = sorted(trial["state"] for trial in run.events("trial"))
    assert states == ["complete"] * 3 + ["diverged"] * 2 + ["failed"]
    assert run.finished["validation"]["r2"] > 0


def test_a_search_without_a_good_trial_fails_with_the_cause(pool, tmp_path):
    train = {"optimizer": {"type": "sgd", "lr": {"log": [1e11, 1e12]}}}
    error = pool.submit(search_job(tmp_path, train=train), code=1).finished["error"]
    assert "no trial gave a model" in error
    assert "not finite" in error
    train = {"optimizer": {"lr": RATES, "groups": [{"match": "nothing"}]}}
    run = pool.submit(search_job(tmp_path, train=train, search={"time": "1h"}), code=1)
    assert "matches no trained parameter" in run.finished["error"]


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"search": "null"}, "search: needs a budget"),
        ({"search.time": "soon"}, "expected a duration"),
        ({"search.metric": "auc"}, "this job has no auc"),
        ({"train.optimizer.lr": 0.1}, "has nothing to vary"),
        ({"train.optimizer.lr": "{log: [0, 1]}"}, "a log range must be above 0"),
        ({"train.optimizer.lr": "{uniform: [1, 0]}"}, "the lower first"),
        ({"train.optimizer.lr": "{uniform: [1]}"}, "a range is one of"),
        ({"model.dropout": "{uniform: [0, 1]}"}, "must be at least 0 and below 1"),
        ({"model.activation": "{choice: [relu, rleu]}"}, 'did you mean "relu"'),
        ({"model.activation": "{uniform: [relu, tanh]}"}, "takes numbers; use choice"),
        ({"model.hidden": "{choice: [[{choice: [1, 2]}]]}"}, "a range cannot hold another"),
        ({"model.type": "{choice: [mlp, linear]}"}, "decides how the data is prepared"),
        ({"train.loss": "{choice: [mse, mae]}"}, "name another search.metric"),
        ({"data.read": "each_pass"}, "it must be once"),
        ({"search.folds": 5, "data.validation.fraction": 0.5}, "at most 1/5"),
        ({"model": "ensemble"}, "only a search makes an ensemble"),
    ],
)
def test_a_bad_search_is_refused(pool, tmp_path, overrides, said):
    assert said in pool.submit(search_job(tmp_path), overrides, code=2).stderr


def test_a_dry_run_shows_the_ranges_in_their_places(pool, tmp_path):
    (shown,) = pool.submit(search_job(tmp_path), {}, "--dry-run").lines
    assert shown["spec"]["train"]["optimizer"]["lr"] == RATES
    assert shown["spec"]["data"]["validation"] == {"fraction": 0.1}


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("train.optimizer.lr", "[1e-4, 1e-1]", "To search it, write {uniform: [LOW, HIGH]}"),
        ("train.optimizer.lr", "{loguniform: [1e-4, 1e-1]}", "To search it, write {uniform"),
        ("train.optimizer.lr", "{log: [-4, -1]}", "and not exponents"),
        ("train.lr", "0.1", 'did you mean "train.optimizer.lr"?'),
    ],
)
def test_another_tuners_habit_is_shown_the_way(pool, tmp_path, key, value, said):
    job = search_job(tmp_path, train={"epochs": 1})
    assert said in pool.submit(job, {key: value}, code=2).stderr


def test_a_forecaster_is_searched(pool, tmp_path):
    values = np.sin(np.arange(400) / 3)
    pd.DataFrame({"y": values}).to_csv(tmp_path / "wave.csv", index=False)
    held_out = {"validation": {"last": 40}, "test": {"last": 40}}
    data = {"train": "wave.csv", "target": "y", **held_out}
    model = {"type": "deepar", "prediction_length": 4, "hidden": {"choice": [8, 16]}}
    train = {"epochs": 5, "optimizer": {"lr": {"log": [1e-3, 5e-2]}}}
    job = write_job(tmp_path, data=data, model=model, train=train, search={"trials": 6})
    run = pool.submit(job, {}, "--out", tmp_path / "out")
    assert run.finished["test"]["nd"] < run.finished["test"]["naive"]["nd"]
    again = pool.submit(tmp_path / "out/best.yaml", {"resources.workers": 1})
    assert again.finished["weights_sha256"] == run.finished["weights_sha256"]
    refused = pool.submit(job, {"model.context_length": "{choice: [8, 16]}"}, code=2)
    assert "decides how the data is prepared" in refused.stderr


def users_search(folder):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.Dropout(0.2), torch.nn.Linear(16, 1))
    x = torch.randn(300, 3)
    train = {"optimizer": {"lr": RATES}}
    return tensor_job(folder, net, x, x.sum(1), train=train, search={"trials": 8})


def test_a_users_model_gets_a_process_for_each_core_and_the_same_result(pool, cluster, tmp_path):
    job = users_search(tmp_path)
    worker = cluster.add_workers(threads=2)
    client = cluster.start_client("submit", job, "--set", "search.trials=100000")
    names = set()
    while len(names) < 2:
        if (event := json.loads(client.stdout.readline()))["event"] == "trial":
            names.add(event["worker"])
    first, _ = worker.child().children()
    first.kill()
    worker.logged("the process of slot . was killed by signal 9")
    cluster.muster("cancel", event["job_id"])
    assert standings(cluster.submit(job)) == standings(pool.submit(job))


def test_a_terminal_shows_the_best_trials_as_they_come(tmp_path):
    job = search_job(tmp_path, train={"epochs": 300, "optimizer": {"lr": RATES}})
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    arguments = command("run", job, "--out", tmp_path / "out")
    with subprocess.Popen(arguments, stdout=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"sha256" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    assert len(re.findall(rb"trial +loss +time +settings", shown)) > 2
    assert b"\x1b[A" in shown
    assert b"the budget is 12 trials" in shown


def test_changing_the_labels_of_a_test_file_changes_no_weight_and_no_choice(pool, tmp_path):
    job = search_job(
        tmp_path, "label", data={"test": "test.csv"}, model="auto", search={"trials": 8}
    )
    test, runs = mixed_table(200, seed=1), []
    for labels in (test["label"], test["label"].map({"yes": "no", "no": "yes"})):
        test.assign(label=labels).to_csv(tmp_path / "test.csv", index=False)
        runs.append(pool.submit(job, {"train.epochs": 5}))
    assert standings(runs[0]) == standings(runs[1])
    assert runs[0].finished["importances"] == runs[1].finished["importances"]
    assert runs[0].finished["test"]["auc"] > 0.7 > 0.3 > runs[1].finished["test"]["auc"]
