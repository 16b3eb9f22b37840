"""`muster.load` predicts what `muster predict` does, for every type of model."""

import io
import os
import shutil

import harness
import numpy as np
import pandas as pd
import pytest
import torch
from harness import MUSTER, ROOT
from series import hourly, series_job
from tables import line_table, table_job
from torch_files import FORMATS, tensor_job, trained

import muster


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    monkeypatch.setenv("PATH", f"{MUSTER.parent}:{os.environ['PATH']}")


def by_command(folder, source):
    done = harness.muster("predict", folder, "--data", source, "--out", "-")
    return pd.read_csv(io.StringIO(done.stdout))


@pytest.mark.parametrize("kind", ["linear", "mlp"])
def test_a_frame_gets_a_row_for_each_of_its_own(pool, tmp_path, kind):
    table = line_table(90).assign(
        city=["NA-1", "Zürich", None] * 30,
        day=pd.date_range("2024-01-01", periods=90),
        member=[True, False] * 45,
        y=["no", "yes", "yes"] * 30,
    )
    table.loc[3, "x"] = np.nan
    table.to_csv(tmp_path / "rows.csv", index=False)
    pool.submit(table_job(tmp_path, model={"type": kind}), None, "--out", tmp_path / "out")
    model = muster.load(tmp_path / "out")
    assert (model.columns, model.classes) == (["x", "city", "day", "member"], ["no", "yes"])
    want = by_command(tmp_path / "out", tmp_path / "rows.csv")
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1].assign(other=[{}] * 90)
    pd.testing.assert_frame_equal(model.predict(shuffled).sort_index(), want, rtol=1e-5)
    pd.testing.assert_frame_equal(model.predict(tmp_path / "rows.csv"), want, rtol=1e-5)
    pd.testing.assert_frame_equal(model.predict(table[model.columns].to_numpy()), want, rtol=1e-5)
    with pytest.raises(muster.BadInput, match='"city"'):
        model.predict(table.drop(columns="city"))


@pytest.mark.parametrize("kind", ["rnn", "deepar"])
def test_a_forecaster_takes_its_history_as_a_frame(pool, tmp_path, kind):
    table = hourly()
    pool.submit(series_job(tmp_path, table, model={"type": kind}), None, "--out", tmp_path / "out")
    want = by_command(tmp_path / "out", tmp_path / "series.csv")
    want["time"] = pd.to_datetime(want.time).dt.tz_localize(None)
    model = muster.load(tmp_path / "out")
    early = table.time < "2024-01-03"
    for found in (model.predict(table), model.predict(table[~early], history=table[early])):
        pd.testing.assert_frame_equal(found, want, rtol=1e-5, check_dtype=False)
    if kind == "deepar":
        assert list(model.predict(table, quantiles=[0.25]))[-2:] == ["mean", "q0.25"]


@pytest.mark.parametrize("zone", [None, "Australia/Melbourne"])
@pytest.mark.parametrize("step", ["h", "D"])
def test_a_forecasts_times_join_those_of_its_frame(pool, tmp_path, step, zone):
    table = hourly([106]).assign(time=pd.date_range("2024-01-01", periods=106, freq=step, tz=zone))
    pool.submit(series_job(tmp_path, table[:100]), None, "--out", tmp_path / "out")
    assert len(muster.load(tmp_path / "out").predict(table[:100]).merge(table, on="time")) == 6


@pytest.mark.parametrize("form", FORMATS)
def test_a_users_model_takes_tensors(pool, tmp_path, form):
    x, y = torch.randn(40, 2, 3), torch.arange(40) % 4
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(6, 4))
    pool.submit(tensor_job(tmp_path, net, x, y, form=form), None, "--out", tmp_path / "out")
    want = trained(net, tmp_path / "out").eval()(x).softmax(1).detach().numpy()
    model = muster.load(tmp_path / "out")
    assert model.predict(x).softmax(1).numpy() == pytest.approx(want, abs=1e-5)
    for rows in (x.numpy(), {"x": x.numpy()}):
        assert model.predict(rows).filter(like="p_").to_numpy() == pytest.approx(want, abs=1e-5)


def test_the_results_of_the_first_release_load(tmp_path):
    stored = shutil.copytree(ROOT / "tests/formats/1", tmp_path / "stored")
    then = pd.read_csv(stored / "table.csv")
    now = muster.load(stored / "table").predict(pd.read_csv(stored / "rows.csv"))
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-3)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(muster.BadInput, match="holds no trained model"):
        muster.load(tmp_path)
