"""`model: auto`, the model `tabular`, importances and model.onnx."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from harness import ONE_WORKER, write_job
from search_jobs import mixed_table, search_job

SHORT = {"train.epochs": 8}


def auto_job(folder, target="y", rows=600, trials=3, **data):
    return search_job(folder, target, rows, data=data, model="auto", search={"trials": trials})


def predictions(pool, out, path):
    printed = pool.muster("predict", out, "--data", path, "--out", "-").stdout
    return pd.read_csv(io.StringIO(printed))


def test_a_small_table_is_scored_on_most_of_its_rows_and_trains_on_them_all(pool, tmp_path):
    run = pool.submit(auto_job(tmp_path), {}, "--out", tmp_path / "out")
    assert run.events("started")[0]["num_samples"] == 600
    assert run.finished["validation"]["num_samples"] == 480
    members = json.loads((tmp_path / "out/model.json").read_text())["spec"]["model"]["members"]
    assert len(members) == 8 * len(run.finished["search"]["members"])
    assert sum(member["weight"] for member in members) == pytest.approx(1)
    assert run.finished["validation"]["loss"] <= min(t["score"] for t in run.events("trial")) + 1e-6

    new = mixed_table(2000, seed=1)
    new.to_csv(tmp_path / "new.csv", index=False)
    errors = predictions(pool, tmp_path / "out", tmp_path / "new.csv")["prediction"] - new["y"]
    assert np.sqrt((errors**2).mean()) == pytest.approx(run.finished["validation"]["rmse"], rel=0.2)
    assert np.sqrt((errors**2).mean()) < 0.16
    importances = {each["column"]: each["loss_increase"] for each in run.finished["importances"]}
    assert list(importances) == ["x", "kind", "shop", "noise"]
    assert abs(importances["noise"]) < 0.01
    assert "Importance of the features" in (tmp_path / "out/report.html").read_text()
    job = write_job(tmp_path, data={"train": "rows.csv"}, train={"init_from": "out"})
    assert "Run its best.yaml" in pool.submit(job, code=2).stderr


def test_probabilities_are_calibrated(pool, tmp_path):
    # Smoothing makes each network too timid.
    settings = SHORT | {"train.label_smoothing": 0.4}
    run = pool.submit(auto_job(tmp_path, "label", 4000), settings, "--out", tmp_path / "out")
    assert run.finished["search"]["temperature"] < 0.7
    new = mixed_table(8000, seed=1)
    new.to_csv(tmp_path / "new.csv", index=False)
    yes = predictions(pool, tmp_path / "out", tmp_path / "new.csv")["p_yes"]
    bins = pd.DataFrame({"said": yes, "was": new["label"] == "yes"}).groupby(pd.qcut(yes, 5)).mean()
    assert (bins["said"] - bins["was"]).abs().max() < 0.05


@pytest.mark.parametrize("part", ["test", "validation"])
def test_groups_stay_whole_in_every_fold(pool, tmp_path, part):
    """Each patient's rows are alike, and say nothing of another patient's."""
    patients = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=[*"abcy"])
    patients.rename_axis("patient").reset_index().loc[np.arange(800) % 80].to_csv(
        tmp_path / "rows.csv", index=False
    )
    data = {"train": "rows.csv", "target": "y", part: {"fraction": 0.1, "by": "patient"}}
    job = write_job(tmp_path, data=data, model="auto", search={"trials": 1}, train={"epochs": 40})
    grouped = pool.submit(job).finished["validation"]
    mixed = pool.submit(job, {f"data.{part}.by": "null", "data.ignore": "patient"}).finished
    assert grouped["num_samples"] > 500
    assert grouped["r2"] < 0.4 < 0.8 < mixed["validation"]["r2"]


def test_validation_is_the_latest_rows_before_a_test_by_time(pool, tmp_path):
    job = auto_job(tmp_path, trials=1, test={"after": "2024-01-20", "by": "day"})
    table = mixed_table().assign(day=pd.date_range("2024-01-01", periods=600, freq="h"))
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    finished = pool.submit(job, SHORT).finished
    validation = finished["search"]["best_spec"]["data"]["validation"]
    assert validation == {"after": "2024-01-18T23:00:00Z", "by": "day"}
    assert (finished["validation"]["num_samples"], finished["test"]["num_samples"]) == (48, 120)


@pytest.mark.parametrize(("rows", "time"), [(3, "1s"), (600, "1ms"), (60_000, "100ms")])
def test_any_budget_and_any_table_give_a_model(pool, tmp_path, rows, time):
    job = search_job(tmp_path, rows=rows, model="auto", search={"time": time})
    finished = pool.submit(job).finished
    assert finished["search"]["members"]
    assert rows == 3 or finished["validation"]["r2"] > 0.3


def test_keys_that_the_job_gives_are_kept(pool, tmp_path):
    settings = {"train.epochs": 2, "train.batch_size": "{choice: [50, 60]}"}
    run = pool.submit(auto_job(tmp_path), settings)
    assert {trial["epochs"] for trial in run.events("trial")} == {2 * 8}
    assert {trial["settings"]["train.batch_size"] for trial in run.events("trial")} == {50, 60}


def test_tabular_trains_alike_on_both_engines_and_its_script_predicts(pool, tmp_path):
    table = mixed_table().drop(columns="label")
    table.loc[::7, "x"] = np.nan
    table.to_csv(tmp_path / "rows.csv", index=False)
    data = {"train": "rows.csv", "target": "y", "validation": {"fraction": 0.2}}
    job = write_job(tmp_path, data=data, model="tabular", train={"epochs": 3}, resources=ONE_WORKER)
    fused = pool.submit(job, {}, "--out", tmp_path / "out")
    for settings in ({"resources.engine": "torch"}, {"resources.workers": 2}):
        losses = [epoch["val_loss"] for epoch in pool.submit(job, settings).epochs]
        assert losses == pytest.approx([epoch["val_loss"] for epoch in fused.epochs], rel=2e-3)
    assert fused.finished["importances"][0]["column"] == "x"

    script = torch.jit.load(tmp_path / "out/model.pt")
    table["kind"] = script.encode("kind", list(table["kind"])).numpy()
    outputs = script(torch.tensor(table[script.columns].to_numpy("float64"))).detach()
    expected = predictions(pool, tmp_path / "out", tmp_path / "rows.csv")["prediction"]
    np.testing.assert_allclose(outputs[:, 0], expected, atol=1e-5)


def awkward_table(rows, seed):
    """It has every kind of column, with gaps. Another seed brings new categories."""
    random = np.random.default_rng(seed)
    table = mixed_table(rows, seed).assign(
        town=[f"t{number}" for number in random.integers(150 + 50 * seed, size=rows)],
        code=random.integers(5 + seed, size=rows) / 2,
        when=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(10**7, size=rows), "s"),
        prediction=random.normal(size=rows) * 1e6 + 1e9,
        _1=list(random.normal(size=(rows, 3))),
        flag=random.choice([True, False], rows),
        tall=random.integers(2, size=rows),
        wide=random.integers(2, size=rows),
    )
    if seed:
        table.loc[::9, "kind"] = "new"
    for number, column in enumerate(["x", "kind", "town", "code", "when", *["noise"] * seed]):
        table.loc[number::11, column] = None
    return table


def onnx_inputs(session, table):
    inputs = {}
    for each in session.get_inputs():
        column = table[each.name]
        if each.type == "tensor(string)":
            inputs[each.name] = column.fillna("").astype(str).to_numpy(object)
        elif column.dtype.kind == "M":
            inputs[each.name] = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            inputs[each.name] = np.array(list(column), "float64")
    return inputs


@pytest.mark.parametrize(
    ("model", "target"),
    [
        ("linear", "y"),
        ({"activation": "gelu"}, "label"),
        ({"activation": "relu"}, ["tall", "wide"]),
        ({"activation": "tanh"}, ["y", "noise"]),
        ({"type": "tabular", "frequency_scale": 10}, "y"),
        ({"type": "tabular", "activation": "silu", "frequencies": 0}, "tall"),
        ("auto", "label"),
        ("auto", "y"),
    ],
)
def test_onnx_runtime_gives_the_values_of_predict(pool, tmp_path, model, target):
    awkward_table(800, 0).to_parquet(tmp_path / "rows.parquet")
    new = awkward_table(300, 1)
    new.to_parquet(tmp_path / "new.parquet")
    data = {"train": "rows.parquet", "target": target, "categorical": ["code"]}
    search = {"search": {"trials": 6, "folds": 2}} if model == "auto" else {}
    job = write_job(tmp_path, data=data, model=model, train={"epochs": 5}, **search)
    pool.submit(job, {}, "--out", tmp_path / "out")
    expected = predictions(pool, tmp_path / "out", tmp_path / "new.parquet")

    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    outputs = session.run(None, onnx_inputs(session, new))
    assert session.get_outputs()[0].name == "prediction_"  # A column has the plain name.
    for output, names in zip(outputs, ["^prediction", "^p_"], strict=False):
        wanted = expected.filter(regex=names).to_numpy().reshape(output.shape)
        if output.dtype == object:
            assert list(output) == list(wanted)
        else:
            np.testing.assert_allclose(output, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
    if target == "label":
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["no", "yes"]
