"""Splits, labels and weights."""

import numpy as np
import pandas as pd
import pytest
from harness import write_job


@pytest.fixture
def submit(pool, tmp_path):
    def run(table, *flags, code=0, train=None, **data):
        pd.DataFrame(table).to_csv(tmp_path / "rows.csv", index=False)
        data = {"train": "rows.csv", "target": "y", **data}
        job = write_job(tmp_path, data=data, model="linear", train=train or {"epochs": 1})
        return pool.submit(job, {}, "--out", tmp_path / "out", *flags, code=code)

    return run


def notices(run):
    return "\n".join(event["message"] for event in run.events("notice"))


def class_sizes(scores):
    return dict(zip(scores["classes"], map(sum, scores["confusion"]), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_a_fraction_takes_its_share_of_each_class(submit, seed):
    table = {"x": 0.5, "y": ["a"] * 900 + ["b"] * 90 + ["c"] * 10}
    run = submit(table, test={"fraction": 0.2}, validation={"fraction": 0.1}, train={"seed": seed})
    assert class_sizes(run.finished["test"]) == {"a": 180, "b": 18, "c": 2}
    assert class_sizes(run.finished["validation"]) == {"a": 90, "b": 9, "c": 1}
    assert run.epochs[0]["num_samples"] == 700


def test_a_split_by_group_keeps_each_group_whole(submit):
    # Each patient is a class, so the confusion matrix shows where their rows went.
    patients = [f"p{n % 20}" for n in range(200)]
    table = {"x": 0.5, "patient": patients, "y": patients}
    run = submit(table, classes=sorted(set(patients)), test={"fraction": 0.25, "by": "patient"})
    assert sorted(class_sizes(run.finished["test"]).values()) == [0] * 15 + [10] * 5
    assert run.events("started")[0]["features"] == 1


def test_a_split_by_time_takes_what_is_after_the_whole_period(submit):
    table = {"x": 0.5, "at": pd.date_range("2024-01-01", "2024-03-31 23:00", freq="h"), "y": 1.5}
    run = submit(
        table, validation={"after": "2024-01", "by": "at"}, test={"after": "2024-03-21", "by": "at"}
    )
    assert run.epochs[0]["num_samples"] == 31 * 24
    assert run.finished["validation"]["num_samples"] == (29 + 21) * 24
    assert run.finished["test"]["num_samples"] == 10 * 24
    assert "no row is after 2025" in submit(table, test={"after": 2025, "by": "at"}, code=2).stderr


@pytest.mark.parametrize(
    ("weights", "share"),
    [
        ({}, 0.2),
        ({"class_weights": "balanced"}, 0.5),
        ({"class_weights": {"b": 12}}, 0.75),
        ({"weight": "w"}, 0.6),
        ({"weight": "w", "class_weights": {"a": 6}}, 0.2),
    ],
    ids=str,
)
def test_weights_set_the_odds_that_a_model_without_evidence_learns(
    submit, pool, tmp_path, weights, share
):
    table = {"x": 3, "w": [1] * 8 + [6] * 2, "y": ["a"] * 8 + ["b"] * 2}
    train = {"epochs": 200, "optimizer": {"type": "sgd", "lr": 1}}
    job_id = submit(table, features=["x"], train=train, **weights).finished["job_id"]
    text = pool.muster("predict", job_id, "--data", "-", "--out", "-", stdin="x\n1000\n").stdout
    assert float(text.split(",")[-1]) == pytest.approx(share, abs=1e-4)


def test_rows_without_a_target_are_left_out_and_counted(submit):
    run = submit({"x": 0.5, "y": [1.5, None, 2.5, None, 3.5]}, test="rows.csv")
    assert (
        "the training data: left out 2 of 5 rows for having no target; the first is row 2"
        in notices(run)
    )
    assert (run.epochs[0]["num_samples"], run.finished["test"]["num_samples"]) == (3, 3)


def test_timestamps_too_close_for_float32_still_tell_rows_apart(submit):
    ticks = np.random.default_rng(0).integers(0, 100, 500)
    table = {"at": 1_700_000_000_000 + ticks, "y": ticks / 10}
    run = submit(table, test={"fraction": 0.2}, train={"optimizer": {"type": "sgd", "lr": 0.1}})
    assert run.finished["test"]["r2"] > 0.999


def test_an_id_and_an_unseen_category_get_a_notice(submit, tmp_path):
    (tmp_path / "test.csv").write_text("row,colour,y\n1,green,0.5\n")
    run = submit({"row": range(100), "colour": ["red", "blue"] * 50, "y": 0.5}, test="test.csv")
    assert 'column "row" looks like an id' in notices(run)
    assert 'column "colour" has a category that training never saw, such as "green"' in notices(run)
