"""A source that comes after the training source is read as that was, and never leaks into it."""

import numpy as np
import pandas as pd
import pytest
from series import notices
from tables import (
    line_table,
    predicted_numbers,
    predictions,
    sorted_coin_flips,
    table_job,
    weights,
)

import muster

LINEAR = {"type": "linear"}


@pytest.mark.parametrize("options", [{"decimal": ","}, {}], ids=["set", "detected"])
def test_a_row_is_predicted_alike_whatever_its_neighbours(pool, tmp_path, options):
    table = line_table() * 1000 + 0.5
    table.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    trained = pool.submit(
        table_job(tmp_path, {"path": "rows.csv"} | options, model=LINEAR, fit={"epochs": 100})
    )
    found = []
    for text in ("x\n2500\n", "x\n2.500\n", "x\n2.500\n1,5\n", "x\n2.500\n3.000\n"):
        (tmp_path / "new.csv").write_text(text)
        found.append(predicted_numbers(pool, trained, tmp_path / "new.csv")[0])
    assert found == pytest.approx([found[0]] * 4)
    assert found[0] == pytest.approx(6000, rel=0.05)


def test_the_options_of_training_hold_for_every_later_source(pool, tmp_path):
    days = pd.date_range("2024-01-01", periods=12).repeat(20)
    shade = np.tile(["светлый", "тёмный"], 120)
    table = pd.DataFrame({"day": days, "shade": shade, "y": days.day + 10.5 * (shade == "тёмный")})
    table.to_csv(tmp_path / "clean.csv", index=False)
    form = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "encoding": "koi8-r"}
    table.to_csv(tmp_path / "rows.csv", index=False, **form)
    source = {"path": "rows.csv", "decimal": ",", "date_format": "%d/%m/%Y", "encoding": "KOI8-R"}
    clean = pool.submit(table_job(tmp_path, "clean.csv", test="clean.csv", validation="clean.csv"))
    trained = pool.submit(table_job(tmp_path, source, test="rows.csv", validation="rows.csv"))
    for split in ("validation", "test"):
        assert trained.finished[split] == clean.finished[split]
        assert f"the {split} data has the training data's rows" in notices(trained)
    job_id = trained.finished["job_id"]
    scored = pool.muster("evaluate", job_id, "--data", tmp_path / "rows.csv", "--json")
    assert scored.finished["test"]["r2"] == pytest.approx(clean.finished["test"]["r2"])
    assert scored.finished["test"]["r2"] > 0.99

    want = predicted_numbers(pool, clean, tmp_path / "clean.csv")
    assert predicted_numbers(pool, trained, tmp_path / "rows.csv") == want
    table.to_parquet(tmp_path / "rows.parquet")
    assert predicted_numbers(pool, trained, tmp_path / "rows.parquet") == want
    own = {"path": tmp_path / "month.csv", "date_format": "%m/%d/%Y"}
    table.to_csv(own["path"], index=False, date_format=own["date_format"])
    assert predicted_numbers(pool, trained, own) == want


def test_the_order_of_days_that_training_showed_decides_a_doubtful_date(pool, tmp_path):
    days = pd.date_range("2024-01-01", periods=300)
    table = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "y": days.dayofyear + 0.5})
    table.to_csv(tmp_path / "rows.csv", index=False)
    trained = pool.submit(table_job(tmp_path, model=LINEAR, fit={"epochs": 100}))
    (tmp_path / "new.csv").write_text("day\n01/09/2024\n")
    assert predicted_numbers(pool, trained, tmp_path / "new.csv") == pytest.approx([245.5], abs=5)


@pytest.mark.parametrize("test", ["data/test.csv", "data/te*.csv", "link.csv"])
def test_a_glob_leaves_out_the_files_of_another_split(pool, tmp_path, test):
    (tmp_path / "data").mkdir()
    for name, rows in {"a": 100, "b": 60, "test": 40, "valid": 20}.items():
        line_table(rows, rows).to_csv(tmp_path / f"data/{name}.csv", index=False)
    (tmp_path / "link.csv").symlink_to("data/test.csv")
    run = pool.submit(table_job(tmp_path, "data/*.csv", test=test, validation="data/valid.csv"))
    assert run.epochs[0]["num_samples"] == 160
    assert [run.finished[split]["num_samples"] for split in ("validation", "test")] == [20, 40]


def test_a_glob_from_the_environment_leaves_them_out_too(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAIN", "*.csv")
    for name, rows in {"a": 100, "test": 40}.items():
        line_table(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    run = pool.submit(table_job(tmp_path, "${TRAIN}", test="test.csv"))
    assert run.epochs[0]["num_samples"] == 100


def test_bytes_that_would_pass_for_utf8_keep_the_encoding_of_training(pool, tmp_path):
    table = pd.DataFrame({"sex": ["男", "女"] * 50, "y": [0.5, 9.5] * 50})
    table.to_csv(tmp_path / "rows.csv", index=False, encoding="gbk")
    trained = pool.submit(table_job(tmp_path, {"path": "rows.csv", "encoding": "GBK"}))
    for encoding in ("gbk", "utf-8"):
        (tmp_path / "new.csv").write_text("sex\n女\n", encoding=encoding)
        found = predicted_numbers(pool, trained, tmp_path / "new.csv")
        assert found == pytest.approx([9.5], abs=0.2)


def test_predict_skips_no_bad_row_unless_it_is_told_to(pool, tmp_path):
    line_table().to_csv(tmp_path / "rows.csv", index=False)
    trained = pool.submit(table_job(tmp_path, {"path": "rows.csv", "on_bad_row": "skip"}))
    (tmp_path / "new.csv").write_text("x,n\n1,1\nabc,2\n3,3\n")
    flags = ["--data", tmp_path / "new.csv", "--out", "-"]
    refused = pool.muster("predict", trained.finished["job_id"], *flags, code=2)
    assert "new.csv:3" in refused.stderr


@pytest.mark.parametrize(
    ("train", "target", "new"),
    [
        ("kind,y\n" + "Total,1.5\nPart,0.5\n" * 20, "y", "kind\nPart\nTotal\n"),
        ("1,2,0.5\n2,1,1.5\n" * 20, "c3", ",,\n1,2,\n"),
    ],
    ids=["one column", "no header"],
)
def test_first_and_last_rows_get_their_predictions(pool, tmp_path, train, target, new):
    (tmp_path / "rows.csv").write_text(train)
    (tmp_path / "new.csv").write_text(new)
    trained = pool.submit(table_job(tmp_path, target=target))
    assert len(predictions(pool, trained, tmp_path / "new.csv")) == 2


def write_with_index(table, folder, form):
    if form == "parquet":
        table.set_axis(np.arange(len(table)) ** 2).to_parquet(folder / "rows")
    elif form == "csv":
        table.to_csv(folder / "rows")
    elif form == "csv twice":
        table.reset_index(names="Unnamed: 0").to_csv(folder / "rows")
    elif form == "R":
        table.to_csv(folder / "rows", index_label=False)
    else:
        table.set_axis(table.index * 3 + 100).to_csv(folder / "rows", index_label=form)


@pytest.mark.parametrize(
    "form", ["parquet", "csv", "csv twice", "R", "index", "rownames", "PassengerId"]
)
def test_an_index_or_an_id_is_no_feature(pool, tmp_path, form):
    table = sorted_coin_flips()
    table.to_csv(tmp_path / "rows.csv", index=False)
    plain = pool.submit(table_job(tmp_path, test={"fraction": 0.3}))
    write_with_index(table, tmp_path, form)
    run = pool.submit(table_job(tmp_path, "rows", test={"fraction": 0.3}))
    assert weights(run) == weights(plain)
    assert run.finished["test"]["accuracy"] < 0.65
    assert len(predictions(pool, run, tmp_path / "rows.csv")) == len(table)


def test_text_that_each_row_has_to_itself_is_no_feature_unless_it_is_listed(pool, tmp_path):
    line_table().assign(key=[f"k{n}" for n in range(400)]).to_csv(
        tmp_path / "rows.csv", index=False
    )
    run = pool.submit(table_job(tmp_path))
    assert run.events("started")[0]["features"] == 1
    assert 'left out 1 column ("key") as an id' in notices(run)
    listed = pool.submit(table_job(tmp_path, features=["x", "key"]))
    assert listed.events("started")[0]["features"] == 2


def test_each_row_with_the_shape_of_one_gets_a_prediction(pool, tmp_path):
    table = line_table().assign(kind=["Total", "Part"] * 200, z=1.5)[["kind", "x", "z", "y"]]
    table.iloc[:-1].to_csv(tmp_path / "rows.csv", index=False)
    trained = pool.submit(table_job(tmp_path))
    assert trained.epochs[0]["num_samples"] == 399
    (tmp_path / "new.csv").write_text("kind,x,z\nPart,1,1.5\n,,\nPart,5,1.5\nTotal,9,1.5\n")
    found = predicted_numbers(pool, trained, tmp_path / "new.csv")
    assert found[:1] + found[2:] == pytest.approx([3, 11, 19], abs=1)


def test_a_linked_partition_that_is_renamed_is_read_anew(pool, tmp_path):
    for folder in ("stored", "sales/year=2020"):
        (tmp_path / folder).mkdir(parents=True)
        line_table().to_parquet(tmp_path / folder / "0.parquet")
    (tmp_path / "sales/year=2024").symlink_to(tmp_path / "stored")
    job = table_job(tmp_path, "sales/*/*.parquet", test={"after": 2025, "by": "year"})
    assert "no row is after 2025" in pool.submit(job, code=2).stderr
    (tmp_path / "sales/year=2024").rename(tmp_path / "sales/year=2030")
    assert pool.submit(job).finished["test"]["num_samples"] == 400


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles"])
def test_a_split_by_time_ends_a_month_on_the_rows_own_clocks(pool, tmp_path, zone):
    times = pd.date_range("2024-09-29", periods=96, freq="h", tz=zone)
    table = line_table(96).assign(at=times)
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    split = {"after": "2024-09", "by": "at"}
    for name in ("rows.csv", "rows.parquet"):
        run = pool.submit(table_job(tmp_path, name, test=split))
        assert (run.finished["test"]["num_samples"], run.events("started")[0]["features"]) == (
            48,
            1,
        )
    job = muster.Cluster(pool.address).submit(train=table, target="y", test=split)
    assert job.wait()["test"]["num_samples"] == 48
    moment = "2024-09-30T23:30Z"
    run = pool.submit(table_job(tmp_path, test=split | {"after": moment}))
    assert run.finished["test"]["num_samples"] == (times > moment).sum()
