"""Training, backtests and forecasts, against NumPy and PyTorch."""

import json
import os

import numpy as np
import pandas as pd
import pytest
import torch
from harness import MUSTER, ROOT, muster
from safetensors.torch import load_file
from series import DECILES, HORIZON, ROLES, forecast, hourly, notices, series_job, with_covariates
from torch import distributions
from torch.nn.functional import softplus


def arguments(model, own):
    """What model.pt takes beside the target, for the rows of one series."""

    def columns(names):
        values = [
            model.encode(name, list(own[name])) if name in model.categories else own[name]
            for name in names
        ]
        return torch.tensor(np.column_stack(values)) if names else None

    static = columns(model.static)
    return {
        "times": torch.tensor(own.time.dt.as_unit("s").astype(int).to_numpy()),
        "past": columns(model.past_covariates),
        "future": columns(model.future_covariates),
        "static": None if static is None else static[0],
    }


@pytest.mark.parametrize(
    "model", [{}, {"type": "rnn", "cell": "gru", "dropout": 0.2}, {"type": "direct"}], ids=str
)
def test_losses_agree_on_any_number_of_workers_and_on_both_engines(pool, tmp_path, model):
    table = with_covariates(hourly()).drop([30, 31, 140])
    train = {"epochs": 3, "steps_per_epoch": 12, "batch_size": 17}  # Past the end of a pass.
    job = series_job(tmp_path, table, model=model, train=train, validation={"last": 13}, **ROLES)
    first, *others = (
        pool.submit(job, {"resources.workers": workers, "resources.engine": engine})
        for workers, engine in [(1, "fused"), (2, "fused"), (3, "fused"), (2, "torch")]
    )
    assert first.epochs[-1]["passes_completed"] == 2
    for other in others:
        for key in ("train_loss", "val_loss"):
            got, want = ([epoch[key] for epoch in run.epochs] for run in (other, first))
            assert got == pytest.approx(want, abs=2e-5)
        scores, want = other.finished["validation"], first.finished["validation"]
        assert scores["mean_wql"] == pytest.approx(want["mean_wql"], rel=1e-4)
        assert scores["naive"] == pytest.approx(want["naive"])


@pytest.mark.parametrize("fault", ["drop", "repeat", "swap"])
def test_the_ledger_covers_windows(cluster, tmp_path, fault):
    windows = 120 - 12 - HORIZON + 1
    cluster.add_workers(fault=f"{fault} {windows} 2")
    job = series_job(tmp_path, hourly([120]))
    assert "ledger mismatch" in cluster.submit(job, code=1).finished["error"]


@pytest.mark.parametrize(
    ("cell", "distribution"),
    [("lstm", "student_t"), ("gru", "normal"), ("rnn", "negative_binomial")],
)
@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_the_loss_is_pytorchs_log_likelihood(pool, tmp_path, cell, distribution, engine):
    table = with_covariates(hourly().round({"y": 0}))
    settings = {"cell": cell, "distribution": distribution}
    job = series_job(tmp_path, table, model=settings, test={"last": HORIZON}, **ROLES)
    trained = pool.submit(job, {"resources.engine": engine}, "--out", tmp_path)

    script = torch.jit.load(tmp_path / "model.pt")
    weights = load_file(tmp_path / "model.safetensors")
    layers = getattr(torch.nn, cell.upper())(weights["rnn.weight_ih_l0"].shape[1], 8, 2)
    head = torch.nn.Linear(8, len(weights["head.bias"]))
    torch.nn.ModuleDict({"rnn": layers, "head": head}).load_state_dict(weights)
    losses = []
    for _, own in table.groupby("id"):
        y = torch.tensor(own.y.to_numpy())
        inputs = script.inputs(y, len(y) - HORIZON, **arguments(script, own))
        outputs = head(layers(inputs)[0])[-HORIZON:].double().T
        history, actual = y[:-HORIZON][-168:], y[-HORIZON:]
        scaled = (actual - history.mean()) / history.std(correction=0)
        spread = softplus(outputs[1]) + 0.02
        if distribution == "negative_binomial":
            share, dispersion = softplus(outputs) + 0.0001
            odds = share * history.mean() * dispersion
            law = distributions.NegativeBinomial(1 / dispersion, logits=odds.log())
            losses.append(-law.log_prob(actual))
        elif distribution == "normal":
            losses.append(-distributions.Normal(outputs[0], spread).log_prob(scaled))
        else:
            law = distributions.StudentT(2 + softplus(outputs[2]), outputs[0], spread)
            losses.append(-law.log_prob(scaled))
    assert trained.finished["test"]["loss"] == pytest.approx(torch.cat(losses).mean().item(), 1e-5)


def accuracy(points, median, deciles):
    errors = (points.y - median).abs()
    losses = [
        2 * np.maximum(level * (points.y - value), (level - 1) * (points.y - value)).sum()
        for level, value in zip(DECILES, deciles, strict=True)
    ]
    return {
        "mape": 100 * (errors / points.y.abs())[points.y != 0].mean(),
        "mase": (errors / points.usual).groupby(points.id).mean().mean(),
        "nd": errors.sum() / points.y.abs().sum(),
        "mean_wql": np.mean(losses) / points.y.abs().sum(),
    }


def test_a_backtest_scores_the_forecasts_that_the_past_alone_gives(pool, tmp_path):
    table = with_covariates(hourly([100, 100]))
    table.loc[[87, 170], "y"] = np.nan
    table.loc[95, "y"] = 0
    trained = pool.submit(series_job(tmp_path, table, test={"last": 16, "stride": 5}, **ROLES))
    by_id = table.groupby("id")
    table["step"] = by_id.cumcount()
    table["seasonal"] = by_id.y.shift(24).fillna(by_id.y.shift(48))
    errors = (table.y - by_id.y.shift(24)).abs().where(table.step < 84)
    table["usual"] = errors.groupby(table.id).transform("mean")

    windows = []
    for origin in range(84, 100, 5):
        # The future keeps just its future covariate.
        known = pd.concat(
            [table, table.assign(time=table.time + pd.Timedelta(hours=100), step=999)]
        )
        known = known.assign(day=known.time.dt.day_name())
        known.loc[known.step >= origin, ["y", "load"]] = np.nan
        known.to_csv(tmp_path / "known.csv", index=False)
        rows = forecast(pool, trained, tmp_path / "known.csv", {"model.quantiles": DECILES})
        rows = rows.assign(id=rows.series, time=pd.to_datetime(rows.time).dt.tz_localize(None))
        rows["last"] = rows.id.map(known.groupby("id").y.last())
        windows.append(rows.merge(table, on=["id", "time"]).dropna(subset="y"))
    points = pd.concat(windows, ignore_index=True)

    scores = trained.finished["test"]
    assert (scores["num_samples"], scores["points"]) == (8, len(points))
    assert scores["mape_left_out"] == (points.y == 0).sum() > 0
    want = accuracy(points, points["q0.5"], [points[f"q{level}"] for level in DECILES])
    assert {name: scores[name] for name in want} == pytest.approx(want, rel=1e-6)
    for name, column in {"naive": "last", "seasonal_naive": "seasonal"}.items():
        assert scores[name] == pytest.approx(accuracy(points, points[column], [points[column]] * 9))
    assert "the model loses to the seasonal naive forecast" in notices(trained)

    flags = ["--data", tmp_path / "series.csv", "--stride", 5, "--json"]
    for part in [["--last", 16], ["--after", "2024-01-04T11:00"], []]:
        scored = pool.muster("evaluate", trained.finished["job_id"], *flags, *part)
        assert scored.finished["test"] == scores
        assert "flatter" not in notices(scored)
    assert "where training ended" in notices(scored)
    assert "flatter" in notices(
        pool.muster("evaluate", trained.finished["job_id"], *flags, "--last", 17)
    )


def test_a_future_covariate_is_used_and_a_past_one_cannot_leak(pool, tmp_path):
    noise = np.random.default_rng(0).normal(size=3000).round(3)
    table = hourly([3000]).assign(y=noise, copy=noise)
    train = {"steps_per_epoch": 300, "optimizer": {"lr": 0.01}}
    errors = {}
    for role in ["past_covariates", "future_covariates"]:
        job = series_job(tmp_path, table, train=train, test={"last": 300}, **{role: ["copy"]})
        trained = pool.submit(job)
        errors[role] = trained.finished["test"]["nd"]
    assert errors["past_covariates"] > 0.95
    assert errors["future_covariates"] < 0.2
    assert "loses to" not in notices(trained)

    flags = ["--data", tmp_path / "series.csv", "--out", "-"]
    error = pool.muster("predict", trained.finished["job_id"], *flags, code=2).stderr
    assert 'series "s0" has no "copy" at 2024-05-05' in error

    ahead = pd.DataFrame({"time": pd.date_range("2024-05-05", periods=HORIZON, freq="h")})
    ahead.assign(id="s0", y=np.nan, copy=[1, -1] * 3).to_csv(tmp_path / "ahead.csv", index=False)
    rows = forecast(pool, trained, tmp_path / "ahead.csv", {}, "--history", tmp_path / "series.csv")
    assert list(rows["q0.5"]) == pytest.approx([1, -1] * 3, abs=0.3)


def test_forecasts_do_not_depend_on_the_workers_or_on_other_series(pool, tmp_path):
    table = hourly([60] * 7)
    trained = pool.submit(series_job(tmp_path, table))
    source = tmp_path / "series.csv"
    rows = forecast(pool, trained, source)
    assert list(rows.columns) == ["series", "time", "mean", "q0.1", "q0.5", "q0.9"]
    assert list(rows.time[:2]) == ["2024-01-03T12:00:00Z", "2024-01-03T13:00:00Z"]
    assert (rows["q0.1"] < rows["q0.9"]).all()
    assert list(np.log10(rows.groupby("series")["mean"].mean()).round()) == list(range(1, 8))
    assert forecast(pool, trained, source, {"resources.workers": 3}).equals(rows)

    out = tmp_path / "forecasts.parquet"
    table[table.id == "s4"].to_csv(source, index=False)
    pool.muster("predict", trained.finished["job_id"], "--data", source, "--out", out)
    own = rows[rows.series == "s4"]
    assert list(pd.read_parquet(out)["q0.9"]) == list(own["q0.9"])
    assert list(pd.read_parquet(out).time) == list(pd.to_datetime(own.time))


@pytest.mark.parametrize(
    "model",
    [
        {"type": "rnn", "cell": "gru", "layers": 2},
        {"type": "rnn", "scale_length": 24},
        {"distribution": "student_t"},
        {"distribution": "normal"},
        {"distribution": "negative_binomial"},
    ],
    ids=str,
)
def test_the_exported_model_forecasts_as_muster_does(pool, tmp_path, model):
    table = with_covariates(hourly([60, 14] + [20] * 100).assign(y=lambda t: (t.y % 97).round()))
    table.loc[table.groupby("id").tail(HORIZON).index, "y"] = np.nan
    table.loc[50, "y"] = np.nan
    trained = pool.submit(series_job(tmp_path, table, model=model, **ROLES), {}, "--out", tmp_path)
    assert "embeddings.weight" in load_file(tmp_path / "model.safetensors")
    table = table[table.id.isin(["s0", "s1"])]
    table.to_csv(tmp_path / "two.csv", index=False)
    sampled = "distribution" in model
    rows = forecast(pool, trained, tmp_path / "two.csv", {"model.paths": 10_000} if sampled else {})

    script = torch.jit.load(tmp_path / "model.pt")
    torch.manual_seed(0)
    for name, own in table.groupby("id"):
        history = torch.tensor(own.y.to_numpy()[:-HORIZON])
        paths = script(history, paths=10_000 if sampled else None, **arguments(script, own)).numpy()
        want = rows[rows.series == name]
        if not sampled:
            assert paths.tolist() == [pytest.approx(list(want["mean"]), rel=1e-4)]
            continue
        for level in (0.1, 0.5, 0.9):
            quantile = want[f"q{level}"].to_numpy()
            assert ((paths < quantile).mean(0) < level + 0.03).all()
            assert ((paths <= quantile).mean(0) > level - 0.03).all()


def test_the_python_of_the_manual_runs(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    muster("run", ROOT / "examples/air_passengers.yaml", "--out", "results")
    (tmp_path / "AirPassengers.csv").symlink_to(data / "AirPassengers.csv")
    muster("predict", "results", "--data", "AirPassengers.csv", "--out", "forecasts.csv")
    monkeypatch.setenv("PATH", f"{MUSTER.parent}:{os.environ['PATH']}")
    names = {}
    for block in (ROOT / "docs/forecasting.md").read_text().split("```python")[1:]:
        exec(block.split("```")[0], names)
    want = pd.read_csv("forecasts.csv")
    assert list(names["forecasts"]["mean"]) == pytest.approx(list(want["mean"]))
    assert list(names["forecast"]) == pytest.approx(list(want["mean"]), rel=1e-4)
    assert list(names["forecast"].index) == list(pd.to_datetime(want.time))
    with pytest.raises(torch.jit.Error, match="times in seconds"):
        names["model"](torch.ones(144), times=torch.tensor(names["times"].as_unit("ns").asi8))


def test_a_damaged_description_of_a_forecaster_is_refused(pool, tmp_path):
    pool.submit(
        series_job(tmp_path, with_covariates(hourly()), **ROLES), {}, "--out", tmp_path / "m"
    )
    path = tmp_path / "m/model.json"
    card = json.loads(path.read_text())
    *others, size = card["columns"]
    for change in [
        {"columns": others},
        {"columns": [*others, size | {"embedded": True}]},
        {"series": card["series"] | {"spread": 0}},
    ]:
        path.write_text(json.dumps(card | change))
        flags = ["--data", tmp_path / "series.csv"]
        assert "describe a model" in pool.muster("evaluate", path.parent, *flags, code=2).stderr
