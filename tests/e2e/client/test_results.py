"""The results folder, checked with PyTorch and the safetensors library."""

import csv
import hashlib
import json

import numpy as np
import pandas as pd
import pytest
import torch
from harness import line_job, write_job
from safetensors.torch import load_file
from torch.nn import functional

NAME = 'size "in" m²\n=1'


def write_table(path, rows, colours, seed):
    """Large, gappy and constant numbers, text and numeric categories, and two targets."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            NAME: random.normal(1e9, 10, rows),
            "colour": random.choice(colours, rows),
            "gappy": np.where(random.random(rows) < 0.2, np.nan, random.normal(5, 2, rows)),
            "soil": random.choice([7745, 31, 100000], rows),
            "constant": 3,
        }
    )
    signal = (table[NAME] - 1e9) / 10 + (table.colour == "red") - (table.soil == 31)
    table["amount"] = 500 + 40 * signal + random.normal(0, 10, rows)
    table["label"] = pd.cut(table.amount, [-np.inf, 480, 520, np.inf], labels=["lo", "mid", "hi"])
    table.to_csv(path, index=False)
    return table


@pytest.fixture
def train_and_apply(pool, tmp_path):
    """Trains on three workers, and returns the run, the test table, model.pt and its outputs."""

    def run(target, model, *, data=None, **train):
        write_table(tmp_path / "train.csv", 600, ["red", "blue"], seed=1)
        test = write_table(tmp_path / "test.csv", 301, ["red", "blue", "unseen"], seed=2)
        job = write_job(
            tmp_path,
            data={
                "train": "train.csv",
                "validation": "test.csv",
                "test": "test.csv",
                "target": target,
                "ignore": ["label" if target == "amount" else "amount"],
                "categorical": ["soil"],
                **(data or {}),
            },
            model=model,
            train={"epochs": 8, "optimizer": {"lr": 0.03}, "scheduler": "cosine", **train},
            resources={"workers": 3},
        )
        outcome = pool.submit(job, {}, "--out", tmp_path / "out")
        module = torch.jit.load(tmp_path / "out/model.pt")
        features = test.assign(colour=module.encode("colour", list(test.colour)).numpy())
        outputs = module(torch.tensor(features[module.columns].to_numpy(dtype="float64")))
        return outcome, test, module, outputs.detach()

    return run


@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh", "sigmoid"])
def test_model_pt_gives_musters_class_scores_from_unscaled_features(train_and_apply, activation):
    model = {"hidden": [17, 9], "activation": activation, "dropout": 0.1}
    run, test, module, logits = train_and_apply("label", model)
    assert module.classes == ["hi", "lo", "mid"]
    labels = torch.tensor([module.classes.index(label) for label in test.label])
    predicted = logits.argmax(1)
    f1 = [
        2
        * ((predicted == c) & (labels == c)).sum()
        / ((predicted == c).sum() + (labels == c).sum())
        for c in range(3)
    ]
    scores = {
        name: run.finished["test"][name] for name in ("num_samples", "loss", "accuracy", "f1")
    }
    assert scores == pytest.approx(
        {
            "num_samples": 301,
            "loss": functional.cross_entropy(logits, labels).item(),
            "accuracy": (predicted == labels).double().mean().item(),
            "f1": np.mean(f1),
        },
        rel=1e-5,
    )
    assert run.finished["test"]["accuracy"] > 0.6


@pytest.mark.parametrize(
    ("loss", "function", "scale"),
    [
        ("mse", functional.mse_loss, "standard"),
        ("mae", functional.l1_loss, "minmax"),
        ("huber", functional.huber_loss, "standard"),
    ],
)
def test_model_pt_gives_musters_amounts_in_the_datas_units(
    train_and_apply, tmp_path, loss, function, scale
):
    run, test, _, outputs = train_and_apply(
        "amount", "linear", data={"scale": scale}, loss=loss, epochs=60
    )
    seen = pd.read_csv(tmp_path / "train.csv").amount
    unit = seen.std(ddof=0) if scale == "standard" else seen.max() - seen.min()
    truth = torch.tensor(test.amount.to_numpy())
    errors = outputs[:, 0] - truth
    assert run.finished["test"] == pytest.approx(
        {
            "num_samples": 301,
            "loss": function(outputs[:, 0] / unit, truth / unit).item(),
            "mae": errors.abs().mean().item(),
            "rmse": errors.square().mean().sqrt().item(),
            "r2": 1 - (errors.square().mean() / truth.var(correction=0)).item(),
        },
        rel=1e-5,
    )
    # The noise has a deviation of 10. Nothing was learned about the unseen colour.
    assert errors[torch.tensor((test.colour != "unseen").to_numpy())].square().mean().sqrt() < 12


def test_early_stopping_saves_the_weights_of_the_best_epoch(train_and_apply):
    run, test, module, logits = train_and_apply(
        "label", "mlp", epochs=500, early_stopping={"patience": 4}
    )
    best = min(run.epochs, key=lambda epoch: epoch["val_loss"])
    assert run.finished["best_epoch"] == best["epoch"] == len(run.epochs) - 4
    labels = torch.tensor([module.classes.index(label) for label in test.label])
    loss = functional.cross_entropy(logits, labels).item()
    assert loss == pytest.approx(best["val_loss"], rel=1e-5)
    assert run.finished["validation"] == run.finished["test"]
    assert best["validation"].items() < run.finished["test"].items()


def test_the_folder_describes_the_job_and_its_weights(train_and_apply, tmp_path):
    run, _, module, _ = train_and_apply(
        "label", {"hidden": 5}, data={"classes": ["lo", "mid", "hi"]}
    )
    out = tmp_path / "out"
    digest = hashlib.sha256((out / "model.safetensors").read_bytes()).hexdigest()
    card = json.loads((out / "model.json").read_text())
    assert run.finished["weights_sha256"] == card["weights_sha256"] == digest
    assert card["classes"] == module.classes == ["lo", "mid", "hi"]
    columns = {column["column"]: column for column in card["columns"]}
    assert columns["soil"]["categories"] == ["31", "7745", "100000"]
    seen = pd.read_csv(tmp_path / "train.csv").gappy
    assert columns["gappy"]["center"] == pytest.approx(seen.median())
    assert columns["gappy"]["scale"] == pytest.approx(seen.quantile(0.75) - seen.quantile(0.25))

    weights = load_file(out / "model.safetensors")
    assert weights["layers.0.weight"].shape == (5, 3 + 1 + 2 + 3)
    assert torch.equal(weights["layers.1.weight"], module.layers_1_weight)

    assert (out / "events.jsonl").read_text() == run.stdout
    rows = csv.DictReader((out / "metrics.csv").read_text().splitlines())
    assert [(float(row["train_loss"]), float(row["val_accuracy"])) for row in rows] == [
        (epoch["train_loss"], epoch["validation"]["accuracy"]) for epoch in run.epochs
    ]
    assert module.encode("colour", [" red", "blue", "green"]).tolist() == [1, 0, -1]
    with pytest.raises(torch.jit.Error, match="a column for each"):
        module(torch.zeros(1, 2))


def test_model_pt_knows_fractional_categories_in_float32(pool, tmp_path):
    (tmp_path / "rows.csv").write_text("dose,y\n0.1,a\n0.2,b\n")
    job = write_job(tmp_path, data={"train": "rows.csv", "target": "y", "categorical": ["dose"]})
    pool.submit(job, {}, "--out", tmp_path)
    inputs = torch.jit.load(tmp_path / "model.pt").inputs(torch.tensor([[0.2], [0.1], [0.3]]))
    assert inputs.tolist() == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize(("scale", "middle"), [("standard", np.mean), ("robust", np.median)])
def test_scalers_see_the_training_rows_alone(pool, tmp_path, scale, middle):
    # No four of them have the mean or the median of all five.
    values = [1, 2, 4, 8, 16]
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{x},.5\n" for x in values))
    data = {"train": "rows.csv", "target": "y", "test": {"fraction": 0.2}, "scale": scale}
    pool.submit(write_job(tmp_path, data=data), {}, "--out", tmp_path)
    center = json.loads((tmp_path / "model.json").read_text())["columns"][0]["center"]
    assert round(center, 9) in {middle(np.delete(values, out)) for out in range(5)}


@pytest.mark.parametrize(
    "optimizer",
    [
        {"type": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.01},
        {"type": "adam", "lr": 0.01, "weight_decay": 0.01},
        {"type": "adamw", "lr": 0.01, "weight_decay": 0.3},
    ],
    ids=lambda optimizer: optimizer["type"],
)
def test_training_matches_a_plain_pytorch_loop(pool, tmp_path, optimizer):
    def weights(out, settings):
        train = {"epochs": 4, "batch_size": 8, "clip_norm": 5, "scheduler": "cosine"}
        data = {"shuffle": False, "scale": "none"}
        job = line_job(tmp_path, data=data, model="linear", train=train | {"optimizer": settings})
        pool.submit(job, {"resources.workers": 2}, "--out", out)
        saved = load_file(out / "model.safetensors")
        return {name.removeprefix("layers.0."): tensor for name, tensor in saved.items()}

    net = torch.nn.Linear(1, 1)
    net.load_state_dict(weights(tmp_path / "start", {"lr": 0}))
    settings = dict(optimizer)
    kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    stepper = kinds[settings.pop("type")](net.parameters(), **settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, 4)
    for _ in range(4):
        for x in torch.arange(20.0)[:, None].split(8):
            stepper.zero_grad()
            functional.mse_loss(net(x), 2 * x + 0.5).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 5)
            stepper.step()
        schedule.step()
    torch.testing.assert_close(weights(tmp_path / "end", optimizer), dict(net.state_dict()))


def test_reusing_a_folder_keeps_the_earlier_results(pool, tmp_path):
    job = line_job(tmp_path)
    first = pool.submit(job, {}, "--out", tmp_path)
    model = (tmp_path / "model.safetensors").read_bytes()
    second = pool.submit(job, {"train.seed": 1}, "--out", tmp_path)
    aside = tmp_path / "previous" / first.finished["job_id"]
    assert str(aside) in second.stderr
    assert (aside / "model.safetensors").read_bytes() == model
    assert (aside / "events.jsonl").read_text() == first.stdout
    assert (tmp_path / "events.jsonl").read_text() == second.stdout
