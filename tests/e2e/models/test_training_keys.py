"""A job file's optimizer, schedule, loss and targets for built-in models, against PyTorch."""

import numpy as np
import pandas as pd
import pytest
import torch
from harness import write_job
from safetensors.torch import load_file
from sklearn.metrics import f1_score, r2_score
from torch import nn
from torch.nn import functional
from torch.optim import SGD, Adam, AdamW, lr_scheduler, swa_utils
from torch_files import tensor_job

import muster

ENGINES = ["fused", "torch"]
X = torch.randn(160, 4, generator=torch.Generator().manual_seed(0))
TARGETS = {
    "label": X[:, :3].argmax(1),
    "high": (X[:, 0] > 0).long(),
    "wide": (X[:, 1].abs() > 1).long(),
    "y1": 2 * X[:, 0] + 1,
    "y2": X[:, 1] * X[:, 2],
}
FEATURES = list("abcd")
FRAME = pd.DataFrame(dict(zip(FEATURES, X.T, strict=True)) | TARGETS)
STEPS = 20


def table_job(folder, target, engine="fused", *, data=None, **train):
    FRAME.to_parquet(folder / "rows.parquet")
    rows = {"train": "rows.parquet", "features": FEATURES, "scale": "none", "shuffle": False}
    return write_job(
        folder,
        data=rows | {"target": target} | (data or {}),
        model={"type": "mlp", "hidden": [24], "activation": "tanh"},
        train={"epochs": 2, "batch_size": 16} | train,
        resources={"engine": engine, "workers": 2},
    )


class Mlp(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.layers = nn.ModuleList(
            [nn.Linear(4, 24), nn.Linear(24, len(weights["layers.1.bias"]))]
        )
        self.load_state_dict(weights)

    def forward(self, x):
        return self.layers[1](self.layers[0](x).tanh())


def train_both(pool, folder, job):
    """Returns a PyTorch model with the job's first weights, and the job's last."""
    still = {"train.optimizer": {"lr": 0}, "train.scheduler": "null", "train.ema": "null"}
    pool.submit(job, still, "--out", folder / "start")
    pool.submit(job, None, "--out", folder / "end")
    return Mlp(muster.load_state_dict(folder / "start")), muster.load_state_dict(folder / "end")


def run_loop(model, optimizer, scheduler, loss, targets, after_step=lambda: None):
    for _ in range(2):
        for x, y in zip(X.split(16), targets.split(16), strict=True):
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()
            if scheduler is not None:
                scheduler.step()
            after_step()


def grouped(model):
    first, second = model.layers
    return [
        {"params": [second.weight]},
        {"params": [second.bias], "weight_decay": 0},
        {"params": [first.weight], "lr": 0.003},
        {"params": [first.bias], "lr": 0.003, "weight_decay": 0},
    ]


GROUPS = [{"match": "layers.0.*", "lr": 0.003}, {"match": "*.bias", "weight_decay": 0}]


def warming(shape):
    """The schedule of Hugging Face's trainer, with a warm-up of 4 steps."""
    return lambda optimizer: lr_scheduler.LambdaLR(
        optimizer, lambda step: step / 4 if step < 4 else shape((step - 4) / (STEPS - 4))
    )


RECIPES = {
    "adamw_linear": (
        {"type": "adamw", "lr": 0.02, "betas": [0.8, 0.9], "eps": 1e-3, "weight_decay": 0.3},
        lambda groups: AdamW(groups, 0.02, (0.8, 0.9), 1e-3, 0.3),
        {"type": "linear", "warmup": 4},
        warming(lambda done: 1 - done),
    ),
    "nesterov_cosine": (
        {"type": "sgd", "lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.05},
        lambda groups: SGD(groups, 0.1, 0.9, weight_decay=0.05, nesterov=True),
        {"type": "cosine", "warmup": 0.2},
        warming(lambda done: (1 + np.cos(np.pi * done)) / 2),
    ),
    "adam_one_cycle": (
        {"type": "adam", "lr": 0.02, "weight_decay": 0.05},
        lambda groups: Adam(groups, 0.02, weight_decay=0.05),
        {"type": "one_cycle"},
        lambda optimizer: lr_scheduler.OneCycleLR(
            optimizer, [0.02, 0.02, 0.003, 0.003], STEPS, cycle_momentum=False
        ),
    ),
    "sgd_constant": (
        {"type": "sgd", "lr": 0.1},
        lambda groups: SGD(groups, 0.1),
        {"warmup": 4},
        warming(lambda _: 1),
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", RECIPES)
def test_groups_schedules_smoothing_and_the_average_are_pytorchs(pool, tmp_path, engine, name):
    optimizer_keys, make_optimizer, scheduler_keys, make_scheduler = RECIPES[name]
    keys = {"optimizer": optimizer_keys | {"groups": GROUPS}, "scheduler": scheduler_keys}
    job = table_job(tmp_path, "label", engine, label_smoothing=0.1, ema=0.8, **keys)
    model, kept = train_both(pool, tmp_path, job)
    optimizer = make_optimizer(grouped(model))
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    run_loop(
        model,
        optimizer,
        make_scheduler(optimizer),
        nn.CrossEntropyLoss(label_smoothing=0.1),
        TARGETS["label"],
        lambda: average.update_parameters(model),
    )
    last = muster.load_state_dict(tmp_path / "end", "last")
    torch.testing.assert_close(last, dict(model.state_dict()), atol=1e-5, rtol=0)
    torch.testing.assert_close(kept, dict(average.module.state_dict()), atol=1e-5, rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("columns", "loss"),
    [
        (["y1", "y2"], functional.mse_loss),
        (["high", "wide"], functional.binary_cross_entropy_with_logits),
    ],
)
def test_several_columns_are_one_target(pool, tmp_path, engine, columns, loss):
    job = table_job(tmp_path, columns, engine, optimizer={"lr": 0.02})
    model, ours = train_both(pool, tmp_path, job)
    targets = torch.stack([TARGETS[name].float() for name in columns], 1)
    run_loop(model, Adam(model.parameters(), 0.02), None, loss, targets)
    torch.testing.assert_close(ours, dict(model.state_dict()), atol=1e-5, rtol=0)

    arguments = [tmp_path / "end", "--data", tmp_path / "rows.parquet"]
    pool.muster("predict", *arguments, "--out", tmp_path / "p.csv")
    predicted, outputs = pd.read_csv(tmp_path / "p.csv"), model(X).detach()
    scores = pool.muster("evaluate", *arguments, "--json").finished["test"]
    assert scores["loss"] == pytest.approx(loss(outputs, targets), rel=1e-4)
    values = predicted[[f"prediction_{name}" for name in columns]]
    if columns == ["y1", "y2"]:
        np.testing.assert_allclose(values, outputs, atol=1e-4)
        assert scores["r2"] == pytest.approx(r2_score(targets, outputs), rel=1e-4)
    else:
        np.testing.assert_allclose(predicted[["p_high", "p_wide"]], outputs.sigmoid(), atol=1e-4)
        assert scores["f1"] == pytest.approx(f1_score(targets, values, average="micro"))


def test_targets_of_unlike_scales_are_each_learned_and_predicted_in_their_own_units(pool, tmp_path):
    frame = FRAME[FEATURES].assign(small=FRAME["a"] / 1000, large=FRAME["b"] * 1000 + 5000)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = {"train": "rows.csv", "target": ["small", "large"]}
    job = write_job(tmp_path, data=data, train={"epochs": 60, "optimizer": {"lr": 0.01}})
    pool.submit(job, None, "--out", tmp_path / "out")
    arguments = ["--data", tmp_path / "rows.csv", "--out", tmp_path / "p.parquet"]
    pool.muster("predict", tmp_path / "out", *arguments)
    predicted = pd.read_parquet(tmp_path / "p.parquet")
    scripted = torch.jit.load(tmp_path / "out/model.pt")(X.double())
    for place, name in enumerate(data["target"]):
        assert r2_score(frame[name], predicted[f"prediction_{name}"]) > 0.98
        scale = frame[name].std()
        np.testing.assert_allclose(
            scripted[:, place], predicted[f"prediction_{name}"], atol=scale / 1e4
        )


def test_a_built_in_model_has_no_other_output_and_replaces_only_its_own_predictions(pool, tmp_path):
    job_id = pool.submit(table_job(tmp_path, ["y1", "y2"])).finished["job_id"]
    predict = ["predict", job_id, "--data", tmp_path / "rows.parquet", "--out", tmp_path / "p.csv"]
    assert "of your own" in pool.muster(*predict, "--set=model.output=a", code=2).stderr
    for _ in range(2):
        pool.muster(*predict)
    (tmp_path / "p.csv").write_text("id,prediction_date\n1,2024-01-01\n")
    assert "would be lost" in pool.muster(*predict, code=2).stderr


def test_frozen_weights_from_another_job_outlast_a_resume_that_does_not_name_it(pool, tmp_path):
    net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    pool.submit(tensor_job(tmp_path, net, X, TARGETS["y1"]), None, "--out", tmp_path / "first")
    net[0].requires_grad_(False)
    job = tensor_job(tmp_path, net, X, TARGETS["y1"])
    pool.submit(job, {"train.init_from": tmp_path / "first"}, "--out", tmp_path / "second")
    pool.submit(job, {"train.epochs": 11}, "--resume", "--out", tmp_path / "second")
    first, second = (muster.load_state_dict(tmp_path / name) for name in ("first", "second"))
    assert second["0.weight"].equal(first["0.weight"])
    assert not second["0.weight"].equal(net[0].weight)


def test_a_list_column_is_a_target(pool, tmp_path):
    frame = FRAME[FEATURES].assign(tags=FRAME[["high", "wide"]].to_numpy().tolist())
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    data = {"train": "rows.jsonl", "target": "tags", "validation": {"fraction": 0.2}}
    job = write_job(tmp_path, data=data, train={"epochs": 80, "optimizer": {"lr": 0.01}})
    assert pool.submit(job).finished["validation"]["f1"] > 0.85


@pytest.mark.parametrize(("score", "best"), [("accuracy", max), ("auc", max), ("loss", min)])
def test_keep_best_keeps_the_epoch_of_its_score_and_early_stopping_watches_it(
    pool, tmp_path, score, best
):
    held_out = {"validation": {"fraction": 0.3}, "task": "classification"}
    keys = {"epochs": 200, "optimizer": {"lr": 0.3}, "early_stopping": {"patience": 4}}
    run = pool.submit(table_job(tmp_path, "label", data=held_out, keep_best=score, **keys))
    scores = [epoch["validation"][score] for epoch in run.epochs]
    assert run.finished["best_epoch"] == 1 + scores.index(best(scores)) == len(scores) - 4
    assert run.finished["validation"][score] == best(scores)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_forecaster_has_groups_and_an_average_too(pool, tmp_path, engine):
    pd.DataFrame({"value": np.sin(np.arange(200) / 3)}).to_csv(tmp_path / "s.csv", index=False)
    job = write_job(
        tmp_path,
        data={"train": "s.csv", "target": "value"},
        model={"type": "deepar", "prediction_length": 4, "hidden": [8], "layers": 1},
        train={"max_steps": 1, "optimizer": {"lr": 0}},
        resources={"engine": engine},
    )
    pool.submit(job, None, "--out", tmp_path / "start")
    start = load_file(tmp_path / "start/model.safetensors")
    still = sorted(start)[0]
    optimizer = {"lr": 0.01, "groups": [{"match": still, "lr": 0}]}
    keys = {"train.max_steps": 9, "train.optimizer": optimizer, "train.ema": 0.5}
    pool.submit(job, keys, "--out", tmp_path / "end")
    last, average = (muster.load_state_dict(tmp_path / "end", which) for which in ("last", None))
    for weights in (last, average):
        assert [name for name in start if torch.equal(start[name], weights[name])] == [still]
    assert [name for name in start if torch.equal(last[name], average[name])] == [still]


@pytest.mark.parametrize(
    ("target", "train", "message"),
    [
        ("y1", {"optimizer": {"type": "sgd", "betas": [0.9, 0.9]}}, "betas: applies only to"),
        ("y1", {"optimizer": {"type": "sgd", "nesterov": True}}, "needs a momentum"),
        ("y1", {"scheduler": {"type": "linear", "warmup": 2.5}}, "a number of steps, or a share"),
        ("y1", {"scheduler": {"type": "table"}}, "one_cycle"),
        ("y1", {"ema": 1}, "train.ema"),
        ("y1", {"keep_best": "loss"}, "add data.validation"),
        ("y1", {"loss": "mse", "label_smoothing": 0.1}, "only to loss: cross_entropy"),
        ("label", {"loss": "bce"}, "has 3 classes"),
        (["high", "y1"], {"loss": "bce"}, "y1"),
        (["high", "wide"], {"loss": "cross_entropy"}, "use bce"),
        (["y1", "y1"], {}, "twice"),
        (["y1", "y3"], {}, '"y3"'),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused(pool, tmp_path, target, train, message):
    assert message in pool.submit(table_job(tmp_path, target, **train), code=2).stderr


def test_a_pattern_that_matches_no_parameter_fails_the_job_before_its_first_step(pool, tmp_path):
    optimizer = {"groups": [{"match": "head.*", "lr": 1}]}
    finished = pool.submit(table_job(tmp_path, "y1", optimizer=optimizer), code=1).finished
    assert '"head.*" matches no' in finished["error"]
    assert finished["steps"] == 0
