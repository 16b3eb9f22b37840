"""Every sample once: how epochs are filled, and what happens when a worker gets it wrong."""

import pytest
from harness import line_job, line_rows, write_job


def counts(run):
    return [(e["num_samples"], e["batch_count"], e["ledger"]) for e in run.epochs]


def test_a_source_that_can_be_read_once_fills_every_epoch(pool, tmp_path):
    job = write_job(tmp_path, data={"train": "-", "target": "y"}, train={"epochs": 3})
    assert counts(pool.submit(job, stdin=line_rows(10))) == [(10, 1, "ok")] * 3


@pytest.mark.parametrize("rows", [9, 2])
def test_four_workers_with_too_few_rows_learn_what_one_does(pool, tmp_path, rows):
    job = line_job(tmp_path, rows, data={"test": "line.csv"}, train={"batch_size": 4})
    one, four = (pool.submit(job, {"resources.workers": count}) for count in (1, 4))
    assert counts(four) == counts(one) == [(rows, (rows + 3) // 4, "ok")] * 10
    assert four.finished["test"] == pytest.approx(one.finished["test"], rel=1e-4)


def test_the_ledger_is_open_until_a_pass_or_the_job_ends(pool, tmp_path):
    job = line_job(tmp_path, 10, train={"batch_size": 2, "steps_per_epoch": 2, "epochs": 4})
    run = pool.submit(job, {"resources.workers": 2})
    assert counts(run) == [(4, 2, "open"), (4, 2, "open"), (4, 2, "ok"), (4, 2, "ok")]
    assert [e["passes_completed"] for e in run.epochs] == [0, 0, 1, 1]


def test_without_repeat_there_is_one_pass(pool, tmp_path):
    job = line_job(tmp_path, 10, data={"repeat": False}, train={"batch_size": 2})
    assert counts(pool.submit(job)) == [(10, 5, "ok")]
    run = pool.submit(job, {"train.steps_per_epoch": 2, "train.epochs": 3})
    assert counts(run) == [(4, 2, "open"), (4, 2, "open"), (2, 1, "ok")]
    assert "the last epoch has only 1" in run.events("notice")[0]["message"]


@pytest.mark.parametrize(
    ("train", "fills"), [({"epochs": 2}, 1), ({"epochs": 4, "steps_per_epoch": 2}, 3)]
)
def test_more_epochs_than_one_pass_fills_are_refused_with_the_fix(pool, tmp_path, train, fills):
    job = line_job(tmp_path, 10, data={"repeat": False}, train={"batch_size": 2, **train})
    refused = pool.submit(job, code=2)
    assert f"Set data.repeat: true, or train.epochs: {fills}." in refused.stderr
    assert refused.stdout == ""


def test_held_out_fractions_and_the_training_rows_add_up(pool, tmp_path):
    parts = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.1}}
    job = line_job(tmp_path, 101, data=parts, train={"max_steps": 3}, resources={"workers": 3})
    run = pool.submit(job)
    assert counts(run) == [(71, 2, "ok"), (64, 1, "ok")]
    assert run.finished["validation"]["num_samples"] == 20
    assert run.finished["test"]["num_samples"] == 10


@pytest.mark.parametrize(
    ("fault", "published", "error"),
    [
        ("drop 40 7", 1, "pass 2, in epoch 2, used 39 samples instead of 40"),
        ("repeat 40 7", 1, "pass 2, in epoch 2, used 41 samples instead of 40"),
        ("swap 40 7", 1, "pass 2, in epoch 2, used 40 samples, but not each of its own once"),
        ("swap 40 12", 2, "the unfinished pass 3, in epoch 3, used 16 samples, but not each"),
        ("repeat 6 1", 0, "the validation of epoch 1 used 7 samples instead of 6"),
        ("drop 4 1", 3, "the test used 3 samples instead of 4"),
    ],
)
def test_a_worker_that_drops_or_repeats_a_sample_fails_the_job(
    cluster, tmp_path, fault, published, error
):
    cluster.add_workers()
    faulty = cluster.add_workers(fault=fault)
    parts = {"validation": {"fraction": 0.12}, "test": {"fraction": 0.08}}
    train = {"batch_size": 8, "epochs": 3, "max_steps": 12}
    job = line_job(tmp_path, 50, data=parts, train=train, resources={"workers": 2})
    run = cluster.submit(job, {}, "--out", tmp_path / "out", code=1)
    assert "fault fired" in faulty.log.read_text()
    assert run.finished["error"].startswith("ledger mismatch: " + error)
    assert len(run.epochs) == published
    assert not (tmp_path / "out/model.pt").exists()


@pytest.mark.parametrize(
    ("data", "train", "published", "error"),
    [
        ({"read": "each_pass"}, {"epochs": 3}, 1, "pass 2, in epoch 2,"),
        ({"read": "stream"}, {"steps_per_epoch": 4}, 2, "the unfinished pass 1, in epoch 3,"),
        ({"read": "stream"}, {"checkpoint": {"steps": 9}}, 0, "the unfinished pass 1, at step 9,"),
    ],
)
def test_a_live_sources_samples_are_audited_too(cluster, tmp_path, data, train, published, error):
    cluster.add_workers(fault="swap 0 9")  # A live source has no size.
    data = data | ({"segment_rows": 30} if data["read"] == "stream" else {})
    job = line_job(
        tmp_path,
        2000 if "segment_rows" in data else 50,
        data=data,
        train={"batch_size": 8, **train},
    )
    run = cluster.submit(job, code=1)
    assert run.finished["error"].startswith("ledger mismatch: " + error)
    assert len(run.epochs) == published
