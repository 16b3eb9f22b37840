"""Searches from Python."""

import pandas as pd
import pytest
import torch
from harness import MUSTER
from search_jobs import RATES, mixed_table, search_job, standings

import muster


@pytest.fixture
def client(pool):
    return muster.Cluster(pool.address, program=MUSTER)


def test_ranges_mean_what_they_do_in_a_job_file(pool, client, tmp_path):
    model = {"hidden": {"choice": [[8], [16, 16]]}}
    train = {"optimizer": {"lr": RATES}, "scheduler": {"choice": ["cosine", None]}}
    rows, _, weights = standings(pool.submit(search_job(tmp_path, model=model, train=train)))
    job = client.submit(
        train=pd.read_csv(tmp_path / "rows.csv", float_precision="round_trip").drop(
            columns="label"
        ),
        target="y",
        model=model,
        lr=RATES,
        scheduler=train["scheduler"],
        search={"trials": 12},
    )
    assert [(t["trial"], t["state"], t["score"], t["settings"]) for t in job.trials()] == rows
    assert job.wait()["weights_sha256"] == weights
    assert job.resume(search={"trials": 14}).wait()["search"]["trials"] == 14


def test_a_module_and_its_loader_are_searched(client, caplog, tmp_path):
    torch.manual_seed(0)
    x = torch.randn(400, 3)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x.sum(1, True)), 32)
    net = torch.nn.Linear(3, 1)
    job = client.submit(
        model=net,
        train=loader,
        loss=torch.nn.MSELoss(),
        lr=RATES,
        search={"trials": 8},
        out=tmp_path,
    )
    net.load_state_dict(job.state_dict())
    torch.testing.assert_close(net.weight.detach(), torch.ones(1, 3), atol=0.05, rtol=0)
    assert "reads its source once" in caplog.text
    with pytest.raises(muster.BadInput, match="only its model's weights"):
        job.state_dict("last")
    with pytest.raises(muster.BadInput, match="only its model's weights"):
        muster.load_state_dict(tmp_path, "last")


def test_a_cancelled_auto_predicts(client):
    table = mixed_table().drop(columns="label")
    job = client.submit(train=table, target="y", model="auto", search={"time": "30s"})
    next(job.trials())
    job.cancel()
    with pytest.raises(muster.JobFailed, match="have its model so far"):
        job.wait()
    assert job.predict(table)["prediction"].corr(table["y"]) > 0.9


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"lr": {"log": 0.1}}, "lr: a range is one of"),
        ({"lr": {"log": [0, 1]}, "search": {"trials": 2}}, "lr: a log range must be above 0"),
        ({"lr": {"log": [-4, -1]}, "search": {"trials": 2}}, "lr: .* and not exponents"),
        ({"model": {"choice": ["mlp", "linear"]}}, "submit a job for each model"),
        ({"lr": RATES}, "search: needs a budget"),
        ({"lr": RATES, "search": {"trails": 2}}, 'did you mean "trials"'),
    ],
)
def test_a_bad_search_names_its_argument(client, keys, said):
    with pytest.raises(muster.BadInput, match=said):
        client.submit(train=mixed_table(), target="y", **keys)
