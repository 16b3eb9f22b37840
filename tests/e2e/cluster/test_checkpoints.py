"""Checkpoints, the ways to go on from them, and training that gives the same bits."""

import csv
import json
import random
import resource
import signal
import subprocess

import pytest
from harness import (
    TIMEOUT,
    command,
    csv_text,
    line_job,
    muster,
    next_event,
    sets,
    wait_for,
    write_job,
)
from safetensors.numpy import load_file

ENDLESS = {"train.epochs": 10**6}


@pytest.fixture
def job(tmp_path):
    """A reproducible job with every kind of state. A pass is 5 steps, and an epoch 7."""
    rng = random.Random(1)
    rows = [(rng.gauss(5, 2), rng.choice("pqr"), rng.choice(["no", "yes"])) for _ in range(100)]
    (tmp_path / "rows.csv").write_text(csv_text(["a", "b", "y"], rows))
    train = {"epochs": 20, "steps_per_epoch": 7, "batch_size": 18, "reproducible": True}
    return write_job(
        tmp_path,
        data={"train": "rows.csv", "target": "y", "validation": {"fraction": 0.2}},
        model={"hidden": [16], "dropout": 0.2},
        train=train | {"scheduler": {"type": "plateau", "patience": 2, "gamma": 0.99}},
    )


def weights(run):
    return run.finished["weights_sha256"]


def metric_epochs(folder):
    with (folder / "metrics.csv").open() as rows:
        return [int(row["epoch"]) for row in csv.DictReader(rows)]


def damage(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_reproducible_weights_do_not_depend_on_workers_or_threads(pool, job, tmp_path, engine):
    large = {"model.hidden": [300, 300], "train.batch_size": 80, "resources.engine": engine}
    runs = [pool.submit(job, large | {"resources.workers": count}) for count in (1, 2, 3, 4)]
    flags = sets(large | {"resources.threads": 3})
    runs.append(muster("run", job, "--json", "--out", tmp_path / "out", *flags))
    assert len({weights(run) for run in runs}) == 1
    assert len({str([(e["train_loss"], e["val_loss"]) for e in r.epochs]) for r in runs}) == 1

    usual = pool.submit(job, large | {"train.reproducible": "false", "train.epochs": 2})
    for got, want in zip(runs[0].epochs, usual.epochs, strict=False):
        assert got["train_loss"] == pytest.approx(want["train_loss"], rel=1e-3)


def test_a_cancelled_job_resumes_on_other_workers_to_the_same_weights(pool, job, tmp_path):
    job_id = pool.detach(job, ENDLESS | {"resources.workers": 3})
    pool.wait_until_training(job_id)
    assert "is still running" in pool.muster("resume", job_id, code=2).stderr
    pool.muster("cancel", job_id)
    stopped = pool.status(job_id)
    assert stopped["checkpoints"][-1]["step"] >= stopped["step"] - 1

    epochs = {"train.epochs": stopped["epoch"] + 5}
    flags = [*sets(epochs | {"resources.workers": 2}), "--json", "--out", tmp_path / "out"]
    resumed = pool.muster("resume", job_id, *flags)
    assert resumed.lines[0]["event"] == "resumed"
    assert (resumed.finished["job_id"], resumed.finished["workers"]) == (job_id, 2)
    assert weights(resumed) == weights(pool.submit(job, epochs))
    assert metric_epochs(tmp_path / "out") == list(range(1, stopped["epoch"] + 6))
    assert pool.muster("wait", job_id, "--json").finished["state"] == "succeeded"


@pytest.mark.parametrize(
    "short",
    [
        {"train.epochs": 4},
        {"train.max_steps": 31},
        {"train.max_steps": 31, "train.early_stopping.patience": 50},
        {"train.epochs": 4, "train.early_stopping.patience": 50},
        {"train.early_stopping.patience": 1, "train.early_stopping.min_delta": 9},
    ],
    ids=["epochs", "mid_epoch", "best_mid_epoch", "best_weights", "stopped_early"],
)
def test_a_finished_job_is_extended_as_if_it_had_never_stopped(pool, job, short):
    job_id = pool.submit(job, short).finished["job_id"]
    assert "--set train." in pool.muster("resume", job_id, code=2).stderr
    longer = {"train.epochs": 20, "train.max_steps": "null"}
    if "train.early_stopping.patience" in short:
        longer["train.early_stopping.patience"] = 50
    extended = pool.muster("resume", job_id, "--json", *sets(longer))
    whole = pool.submit(job, short | longer)
    assert weights(extended) == weights(whole)
    assert extended.finished["validation"] == whole.finished["validation"]
    history = pool.muster("logs", job_id, "--json").standing_epochs
    assert [e["train_loss"] for e in history] == [e["train_loss"] for e in whole.epochs]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("train.batch_size=5", "--set train.batch_size: cannot change when a job is resumed"),
        ("data.shuffle=false", "a resumed job keeps its data"),
        ("train.epochs=2", "train.epochs: gives 14 steps, and the checkpoint has made 140"),
        ("train.epochs=0", "train.epochs: must be at least 1"),
    ],
)
def test_resume_refuses_a_change_that_the_state_would_not_fit(pool, job, change, error):
    job_id = pool.submit(job).finished["job_id"]
    assert error in pool.muster("resume", job_id, "--set", change, code=2).stderr
    assert pool.status(job_id)["state"] == "succeeded"


def test_with_no_survivor_a_damaged_checkpoint_falls_back_to_the_one_before(cluster, job):
    worker = cluster.add_workers()
    job_id = cluster.detach(job, ENDLESS | {"train.checkpoint.steps": 500})
    wait_for(lambda: len(cluster.status(job_id).get("checkpoints", [])) == 2, "two checkpoints")
    worker.process.kill()
    wait_for(lambda: cluster.status(job_id)["state"] == "queued", "the loss")
    before, last = cluster.status(job_id)["checkpoints"]
    damage(cluster.folder / "state/blobs" / last["digest"])
    cluster.add_workers()
    (rewound,) = wait_for(
        lambda: cluster.muster("logs", job_id, "--json").events("rewound"), "the rewind"
    )
    assert (rewound["step"], rewound["epoch"]) == (before["step"], before["epoch"])
    assert f"the checkpoint of step {last['step']} is damaged" in rewound["reason"]
    cluster.muster("cancel", job_id)
    epochs = {"train.epochs": cluster.status(job_id)["epoch"] + 2}
    resumed = cluster.muster("resume", job_id, "--json", *sets(epochs))
    assert weights(resumed) == weights(cluster.submit(job, epochs))
    assert len(list((cluster.folder / "state/blobs").iterdir())) < 16, "old checkpoints are deleted"


def test_a_checkpoint_that_cannot_be_stored_is_reported_and_the_next_is_kept(cluster, job):
    cluster.add_workers()
    coordinator = cluster.coordinator.process.pid
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (8_000_000, resource.RLIM_INFINITY))
    large = {"model.hidden": [1000, 1000], "train.steps_per_epoch": 10**6}
    client = cluster.start_client("submit", job, *sets(large | {"train.checkpoint.seconds": 0.2}))
    while not next_event(client, "notice")["message"].startswith("a checkpoint was not saved: "):
        pass
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert next_event(client, "checkpoint")["step"] > 0


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["ctrl_c", "killed"])
def test_an_interrupted_run_resumes_from_its_folder(job, tmp_path, blow):
    out = tmp_path / "out"
    flags = sets(ENDLESS | ({"train.checkpoint.seconds": 0.05} if blow == signal.SIGKILL else {}))
    arguments = command("run", job, "--json", "--out", out, *flags)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as client:
        try:
            next_event(client, "epoch")
            while blow == signal.SIGKILL and not (out / "checkpoint-before.bin").exists():
                next_event(client, "checkpoint")
            client.send_signal(blow)
            client.communicate(timeout=TIMEOUT)
        finally:
            client.kill()
    epochs = sets({"train.epochs": metric_epochs(out)[-1] + 30})
    resumed = muster("run", job, "--json", "--out", out, "--resume", *epochs)
    whole = muster("run", job, "--json", "--out", tmp_path / "whole", *epochs)
    assert resumed.epochs[0]["epoch"] == resumed.events("resumed")[0]["epoch"] + 1 > 1
    assert weights(resumed) == weights(whole)
    assert metric_epochs(out) == metric_epochs(tmp_path / "whole")


def test_a_client_that_lags_behind_its_job_still_saves_checkpoints(cluster, job, tmp_path):
    cluster.add_workers()
    out = tmp_path / "out"
    first = cluster.submit(job, {"train.epochs": 3000, "train.checkpoint.steps": 700})
    job_id = first.lines[0]["job_id"]
    client = cluster.start_client("logs", job_id, "--follow", "--out", out)
    next_event(client, "epoch")  # It now waits for its output to be read.
    wait_for(lambda: list(out.glob("checkpoint.bin*")), "a checkpoint or its draft")
    cluster.muster("resume", job_id, "--set", "train.epochs=6000")
    while next_event(client, "epoch")["epoch"] < 3000:
        pass
    wait_for((out / "checkpoint.bin").exists, "a checkpoint")
    assert metric_epochs(out)[-1] < 5900


def test_a_folder_keeps_its_inherited_epochs_however_it_goes_on(cluster, job, tmp_path):
    cluster.add_workers()
    out = tmp_path / "out"
    cluster.submit(job, {}, "--out", out)
    client = cluster.start_client("submit", job, "--out", out, "--resume", *sets(ENDLESS))
    killed = next_event(client, "submitted")["job_id"]
    next_event(client, "epoch")
    client.kill()  # Before its job has a checkpoint of its own.
    cluster.muster("cancel", killed)
    draft = out / "checkpoint.bin.1-1.part"
    draft.touch()
    again = cluster.submit(job, {"train.epochs": 30}, "--out", out, "--resume")
    assert (metric_epochs(out), draft.exists()) == (list(range(1, 31)), False)
    cluster.muster("resume", again.finished["job_id"], "--out", out, "--set", "train.epochs=40")
    assert metric_epochs(out) == list(range(1, 41))


def test_a_folder_is_resumed_only_by_its_own_job_and_from_a_sound_checkpoint(job, tmp_path):
    def run(*flags, code=0):
        flags += ("--out", tmp_path / "out", "--set=train.epochs=5000")
        return muster("run", job, "--json", *flags, code=code)

    assert "has no checkpoint.bin" in run("--resume", code=2).stderr
    whole = run("--set", "train.checkpoint.steps=9000")
    assert (
        "differs from this one in train.seed"
        in run("--resume", "--set=train.seed=1", code=2).stderr
    )
    damage(tmp_path / "out/checkpoint.bin")
    again = run("--resume")
    assert "checkpoint.bin: it is damaged" in again.stderr
    assert 0 < again.events("resumed")[0]["step"] < 35_000
    assert weights(again) == weights(whole)
    with (tmp_path / "rows.csv").open("a") as rows:
        rows.write("1,p,no\n")
    assert "differs from this one in the data in data.train" in run("--resume", code=2).stderr


def test_init_from_starts_with_another_jobs_weights_scalers_and_classes(pool, job, tmp_path):
    first = pool.submit(job, {}, "--out", tmp_path / "first")
    (tmp_path / "few.csv").write_text(
        csv_text(["y", "b", "a"], [("yes", "q", x) for x in range(9)])
    )
    for origin in ("first", first.finished["job_id"]):
        train = {"init_from": origin, "optimizer": {"lr": 0}}
        heir = write_job(tmp_path, data={"train": "few.csv", "target": "y"}, train=train)
        assert weights(pool.submit(heir, {}, "--out", tmp_path / "heir")) == weights(first)
        cards = [
            json.loads((tmp_path / name / "model.json").read_text()) for name in ("first", "heir")
        ]
        assert cards[0]["columns"] == cards[1]["columns"]
        assert cards[1]["classes"] == ["no", "yes"]
    assert weights(pool.submit(heir, {"train.optimizer.lr": 0.01})) != weights(first)
    for change, error in [
        ({"model.hidden": [8]}, "model.hidden: differs from that of train.init_from's model"),
        ({"data.ignore": "a"}, 'its model takes the column "a"'),
        ({"train.init_from": "no/such"}, "train.init_from: there is no results folder"),
    ]:
        assert error in pool.submit(heir, change, code=2).stderr


def test_init_from_takes_a_checkpoint_and_its_heir_resumes_without_it(pool, job, tmp_path):
    job_id = pool.detach(job, ENDLESS)
    pool.wait_until_training(job_id)
    pool.muster("cancel", job_id)
    pool.muster("download", job_id, "--out", tmp_path / "cut", code=4)
    steps = pool.status(job_id)["checkpoints"][-1]["step"]
    want = weights(pool.submit(job, ENDLESS | {"train.max_steps": steps}))
    for origin in (job_id, tmp_path / "cut"):
        frozen = pool.submit(job, {"train.init_from": origin, "train.optimizer.lr": 0})
        assert weights(frozen) == want
        assert "starts from its checkpoint" in frozen.stderr

    heir = {"train.init_from": job_id, "train.batch_size": 9}
    whole = pool.submit(job, heir)
    pool.submit(job, heir | {"train.epochs": 5}, "--out", tmp_path / "heir")
    pool.muster("rm", job_id)
    resume = ["--out", tmp_path / "heir", "--resume"]
    assert "Keep that key" in pool.submit(job, {"train.batch_size": 9}, *resume, code=2).stderr
    assert weights(pool.submit(job, heir, *resume)) == weights(whole)


def test_init_from_carries_a_forecaster_on_to_later_data(pool, tmp_path):
    def months(name, years):
        rows = [(f"{y}-{m:02}", y - 1990 + m) for y in years for m in range(1, 13)]
        (tmp_path / name).write_text(csv_text(["month", "units"], rows))
        return {"train": name, "target": "units"}

    model = {"type": "deepar", "prediction_length": 3}
    early = write_job(
        tmp_path, data=months("a.csv", range(2000, 2008)) | {"series": {}}, model=model
    )
    first = pool.submit(early, {}, "--out", tmp_path / "first")
    train = {"init_from": "first", "optimizer": {"lr": 0}}
    later = write_job(tmp_path, data=months("b.csv", range(2008, 2011)), train=train)
    assert weights(pool.submit(later, {}, "--out", tmp_path / "later")) == weights(first)
    ends = [
        json.loads((tmp_path / name / "model.json").read_text())["series"]["trained_until"]
        for name in ("first", "later")
    ]
    assert ends[1] - ends[0] == 1096 * 86_400


@pytest.mark.parametrize("reproducible", [False, True])
def test_a_step_that_is_not_finite_fails_the_job_or_is_skipped(pool, tmp_path, reproducible):
    train = {"batch_size": 4, "epochs": 3, "reproducible": reproducible}
    data = {"scale": "none", "shuffle": False}
    job = line_job(tmp_path, 9, data=data, train=train, resources={"workers": 2})
    with (tmp_path / "line.csv").open("a") as rows:
        rows.write("1,1e30\n")
    failed = pool.submit(job, code=1).finished
    assert "is not finite at step 3" in failed["error"]

    flags = ["--json", "--set", "train.on_nonfinite=skip", "--out", tmp_path / "out"]
    run = pool.muster("resume", failed["job_id"], *flags)
    counts = [(e["skipped_steps"], e["num_samples"], e["ledger"]) for e in run.epochs]
    assert (counts, run.finished["skipped_steps"]) == ([(1, 10, "ok")] * 3, 3)
    # The same as if the third batch had never been there.
    line_job(tmp_path, 8, data=data, train=train, resources={"workers": 2})
    pool.submit(job, {}, "--out", tmp_path / "clean")
    skipped, clean = (load_file(tmp_path / name / "model.safetensors") for name in ("out", "clean"))
    assert all((skipped[name] == clean[name]).all() for name in clean)
