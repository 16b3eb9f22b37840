"""Users' models train as they do in PyTorch."""

import csv
from functools import partial

import pytest
import torch
from harness import csv_text, muster, write_job
from torch import nn
from torch_files import (
    FORMATS,
    assert_same_weights,
    export,
    notices,
    save,
    tensor_job,
    train_in_pytorch,
    trained,
    write_tensors,
)

from bench.peers import networks

SGD = {"type": "sgd", "lr": 0.05, "momentum": 0.9}
TORCH_SGD = partial(torch.optim.SGD, lr=0.05, momentum=0.9)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def images(count):
    return torch.rand(count, 1, 8, 8), torch.arange(count) % 10


def line(count):
    x = torch.randn(count, 4)
    return x, x.sum(1)


def loss_of(model, x, y):
    with torch.no_grad():
        outputs = model.eval()(x)
    if y.is_floating_point():
        return nn.functional.mse_loss(outputs.reshape(-1), y).item()
    return nn.functional.cross_entropy(outputs, y).item()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", networks.SMALL)
def test_twenty_steps_match_pytorch_on_one_worker_and_train_on_two(pool, tmp_path, name, form):
    x, y = images(315)  # The last batch is short.
    model = networks.SMALL[name](0.0)
    train = {"epochs": 1, "batch_size": 16, "optimizer": SGD}
    job = tensor_job(tmp_path, model, x, y, form=form, data={"test": "rows.parquet"}, train=train)
    expected = train_in_pytorch(model, TORCH_SGD, x, y, 16)
    for workers in (1, 2):
        out = tmp_path / str(workers)
        run = pool.submit(job, {"resources.workers": workers}, "--out", out)
        assert (run.finished["steps"], run.epochs[0]["ledger"]) == (20, "ok")
        assert run.finished["test"]["loss"] == pytest.approx(
            loss_of(trained(model, out), x, y), 1e-5
        )
        if workers == 1 or name != "cnn":  # Its BatchNorm sees a worker's slice.
            assert_same_weights(trained(model, out), expected)


@pytest.mark.parametrize("name", ["mlp", "cnn", "lstm"])
def test_adam_matches_pytorch_too(pool, tmp_path, name):
    x, y = images(320)
    model = networks.SMALL[name](0.0)
    job = tensor_job(tmp_path, model, x, y, train={"epochs": 1, "batch_size": 16})
    pool.submit(job, {}, "--out", tmp_path)
    assert_same_weights(
        trained(model, tmp_path), train_in_pytorch(model, torch.optim.Adam, x, y, 16)
    )


@pytest.mark.parametrize(("form", "workers"), [("pt2", 2), ("script", 1)])
def test_a_cnn_with_batchnorm_and_dropout_reads_the_digits(data, pool, tmp_path, form, workers):
    x, y = networks.digits("tes")
    write_tensors(tmp_path / "test.parquet", x=x, y=y)
    job = tensor_job(
        tmp_path,
        networks.cnn(0.2),
        *networks.digits(),
        form=form,
        data={"test": "test.parquet", "shuffle": True},
        train={"epochs": 10, "optimizer": {"lr": 0.003}, "scheduler": "cosine"},
        resources={"workers": workers},
    )
    assert pool.submit(job).finished["test"]["accuracy"] >= 0.97


class Quirky(nn.Module):
    """Has frozen, tied, unused and sometimes used parameters, and buffers of its own."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused, self.rare = (nn.Linear(4, 4) for _ in range(4))
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))
        self.register_buffer("least", torch.full((3,), torch.inf))
        self.register_buffer("mask", torch.tensor([True, True, False, True]))

    def forward(self, x):
        if self.training:
            self.calls = self.calls + 1
            with torch.no_grad():
                self.least.copy_(self.least.clamp(max=-2.0))
        x = self.second(self.first(x).tanh()) * self.mask
        return x.sum(1)


class Choosy(Quirky):
    def forward(self, x):
        return (self.rare(x) if bool(x[:, 0].max() > 5) else self.first(x)).sum(1)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("form", FORMATS)
def test_frozen_tied_and_unused_parameters_and_buffers(pool, tmp_path, form, workers):
    x, y = line(40)
    model = Quirky()
    train = {"epochs": 2, "batch_size": 8, "optimizer": {"type": "adamw", "weight_decay": 0.5}}
    job = tensor_job(tmp_path, model, x, y, form=form, train=train, resources={"workers": workers})
    pool.submit(job, {}, "--out", tmp_path)
    expected = train_in_pytorch(model, partial(torch.optim.AdamW, weight_decay=0.5), x, y, 8, 2)
    assert expected.calls == 10
    assert_same_weights(trained(model, tmp_path), expected, 1e-6)


def test_a_layer_that_one_worker_uses_in_some_steps_counts_its_own_updates(pool, tmp_path):
    x, y = line(10)
    x[[2, 7], 0] = 9
    model = Choosy()
    train = {"epochs": 3, "batch_size": 2, "optimizer": {"weight_decay": 0.1}}
    job = tensor_job(tmp_path, model, x, y, form="script", train=train, resources={"workers": 2})
    pool.submit(job, {}, "--out", tmp_path)

    class RowByRow(Choosy):
        def forward(self, x):
            return torch.cat([Choosy.forward(self, row) for row in x.split(1)])

    twin = RowByRow()
    twin.load_state_dict(model.state_dict())
    expected = train_in_pytorch(twin, partial(torch.optim.Adam, weight_decay=0.1), x, y, 2, 3)
    assert not torch.equal(expected.rare.weight, model.rare.weight)
    assert_same_weights(trained(model, tmp_path), expected, 1e-6)


@pytest.mark.parametrize("form", FORMATS)
def test_batchnorm_on_unlike_slices_and_lone_rows_saves_what_it_validated(pool, tmp_path, form):
    x, y = line(35)  # The last batch leaves one worker a single row.
    x[torch.arange(35) % 8 >= 4] += 10
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1))
    sections = {"train": {"epochs": 3, "batch_size": 8}, "resources": {"workers": 2}}
    job = tensor_job(
        tmp_path, model, x, y, form=form, data={"validation": "rows.parquet"}, **sections
    )
    run = pool.submit(job, {}, "--out", tmp_path)
    saved = trained(model, tmp_path)
    assert run.epochs[-1]["val_loss"] == pytest.approx(loss_of(saved, x, y), 1e-5)
    assert ((saved[0].running_mean > 2) & (saved[0].running_mean < 6)).all()
    assert (saved[0].num_batches_tracked, "a single sample" in notices(run)) == (15, True)


@pytest.mark.parametrize("form", FORMATS)
def test_reproducible_gives_the_same_bits_with_batchnorm_and_dropout(pool, tmp_path, form):
    train = {"epochs": 2, "batch_size": 24, "reproducible": True, "micro_batch_size": 4}
    job = tensor_job(tmp_path, networks.cnn(0.3), *images(100), form=form, train=train)

    def weights(overrides):
        return pool.submit(job, overrides).finished["weights_sha256"]

    assert len({weights({"resources.workers": workers}) for workers in (1, 2, 3)}) == 1
    assert weights({"train.seed": 1}) != weights({})


@pytest.mark.parametrize("width", [4096, 4099])
def test_dropout_drops_its_share_and_differs_between_passes(pool, tmp_path, width):
    model = nn.Sequential(nn.Linear(1, width, bias=False), nn.Dropout(0.3), nn.AdaptiveAvgPool1d(1))
    x, y = torch.ones(1, 1), torch.zeros(1)
    train = {"epochs": 2, "loss": "mae", "optimizer": {"type": "sgd", "lr": 0.7 * width / 4}}
    nn.init.ones_(model[0].weight)
    job = tensor_job(tmp_path, model, x, y, form="script", train=train)
    pool.submit(job, {}, "--out", tmp_path)
    times_kept = (4 * (1 - trained(model, tmp_path)[0].weight)).round().long().flatten()
    assert (times_kept.bincount() / width).tolist() == pytest.approx([0.09, 0.42, 0.49], abs=0.03)


def test_a_huge_running_variance_does_not_round_reproducible_gradients_away(pool, tmp_path):
    x, y = line(8)
    x, y = (1e8 * x).repeat_interleave(4, 0), y.repeat_interleave(4)  # Its four parts are alike.
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1), nn.BatchNorm1d(1).eval())
    train = {"epochs": 3, "reproducible": True, "optimizer": SGD}
    pool.submit(
        tensor_job(tmp_path, model, x, y, form="script", train=train), {}, "--out", tmp_path
    )
    expected = train_in_pytorch(model, TORCH_SGD, x[::4], y[::4], 8, 3)
    torch.testing.assert_close(trained(model, tmp_path).state_dict(), expected.state_dict())


@pytest.mark.parametrize("form", ["pt2", "trace"])
@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_a_file_with_one_mode_is_switched_for_evaluation_and_says_so(pool, tmp_path, name, form):
    x, y = images(40)
    model = networks.SMALL[name](0.5)
    data = {"test": "rows.parquet"}
    job = tensor_job(
        tmp_path, model, x, y, form=form, both_modes=False, data=data, train={"epochs": 2}
    )
    run = pool.submit(job, {}, "--out", tmp_path)
    assert run.finished["test"]["loss"] == pytest.approx(
        loss_of(trained(model, tmp_path), x, y), 1e-5
    )
    assert "code that reads self.training is not" in notices(run)


class Controlled(nn.Module):
    """Computes with sizes, and has blocks of their own in its graph."""

    def __init__(self, decomposed):
        super().__init__()
        self.decomposed = decomposed  # Which turns no_grad blocks into plain code.
        self.norm = nn.BatchNorm1d(4)
        self.layer = nn.Linear(4, 2)
        self.offset = torch.arange(4.0)
        self.register_buffer("scale", torch.tensor(0.5), persistent=False)

    def forward(self, x):
        with torch.no_grad():
            self.scale.mul_(0.9)
            shift = (x if self.decomposed else self.layer.weight).mean()
        with torch.autocast("cpu", enabled=False):
            x = self.norm(x + self.offset) * self.scale + shift
        x = torch.cond(x[0, 0] > 0, lambda x: x + 1, lambda x: x - 1, (x,))
        pairs = self.layer(x).reshape(x.shape[0] * 2)
        left, right = pairs.view(-1, 2).masked_fill(x[:, :2] > 99, -torch.inf).split(1, 1)
        return (left + right / x.shape[0])[torch.arange(x.shape[0])]


@pytest.mark.parametrize("decomposed", [False, True])
def test_subgraphs_sizes_constants_and_unsaved_buffers_survive_a_resume(pool, tmp_path, decomposed):
    x, y = line(30)
    model = Controlled(decomposed)
    job = tensor_job(tmp_path, model, x, y, train={"epochs": 1, "batch_size": 8, "optimizer": SGD})
    if decomposed:
        torch.export.save(export(model, x[:4]).run_decompositions({}), tmp_path / "net.pt2")
    job_id = pool.submit(job).finished["job_id"]
    pool.muster("resume", job_id, "--set", "train.epochs=2", "--out", tmp_path)
    assert_same_weights(trained(model, tmp_path), train_in_pytorch(model, TORCH_SGD, x, y, 8, 2))


@pytest.mark.parametrize("form", FORMATS)
def test_float64_weights_are_cast_with_a_notice(pool, tmp_path, form):
    x, y = images(20)
    model = networks.Recurrent(0.0).double()
    job = tensor_job(
        tmp_path, model, x.double(), y, form=form, train={"epochs": 2, "optimizer": SGD}
    )
    assert "float64 weights are cast to float32" in notices(pool.submit(job, {}, "--out", tmp_path))
    assert_same_weights(
        trained(model, tmp_path), train_in_pytorch(model, TORCH_SGD, x.double(), y, 64, 2)
    )


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(100_000, 4)

    def forward(self, tokens, mask, y):
        return ((self.embedding(tokens) * mask.unsqueeze(2)).sum((1, 2)) - y).square()


@pytest.mark.parametrize("as_target", [True, False])
@pytest.mark.parametrize("form", FORMATS)
def test_a_model_takes_named_tensors_and_returns_its_own_loss(pool, tmp_path, form, as_target):
    ids, mask, y = torch.randint(100_000, (12, 5)), torch.randint(2, (12, 5)), torch.randn(12)
    weights = torch.rand(12)
    write_tensors(tmp_path / "rows.parquet", ids=ids, mask=mask, y=y, w=weights)
    model = Text()
    inputs = [
        {"column": "mask", "dtype": "bool"},
        {"column": "ids", "dtype": "int64", "argument": "tokens"},
    ]
    job = write_job(
        tmp_path,
        data={"train": "rows.parquet", "test": "rows.parquet", "weight": "w"}
        | ({"target": "y"} if as_target else {}),
        model=save(tmp_path, model, ids, mask.bool(), y, form=form)
        | {"inputs": inputs if as_target else [*inputs, "y"]},
        train={"epochs": 3, "loss": "model", "optimizer": {"type": "sgd", "lr": 0.05}},
        resources={"workers": 2},
    )
    run = pool.submit(job, {}, "--out", tmp_path / "out")

    def loss(of):
        return pytest.approx((of(ids, mask, y) * weights).sum().item() / weights.sum().item(), 1e-4)

    assert run.epochs[0]["train_loss"] == loss(model)
    assert run.finished["test"] == {
        "num_samples": 12,
        "loss": loss(trained(model, tmp_path / "out")),
    }
    assert run.finished["test"]["loss"] < run.epochs[0]["train_loss"]
    arguments = [tmp_path / "out", "--data", tmp_path / "rows.parquet"]
    assert pool.muster("evaluate", *arguments, "--json").finished["test"]["num_samples"] == 12
    assert "returns its loss" in pool.muster("predict", *arguments, "--out", "-", code=2).stderr


@pytest.mark.parametrize("form", FORMATS)
def test_a_folder_predicts_from_the_features_in_their_listed_order(tmp_path, form):
    rows = [(n / 10, "abc"[n % 3], "" if n == 0 else 2, "no" if n % 2 else "yes") for n in range(9)]
    (tmp_path / "rows.csv").write_text(csv_text(["p", "kind", "q", "y"], rows))
    x = torch.tensor([[2, *(kind == each for each in "abc"), p] for p, kind, _, _ in rows])
    model = nn.Linear(5, 1)  # One logit for two classes.
    data = {"train": "rows.csv", "target": "y", "features": ["q", "kind", "p"]}
    job = write_job(tmp_path, data=data, model=save(tmp_path, model, x, form=form))
    out = tmp_path / "out"
    assert "gets the mean for a missing number" in notices(
        muster("run", job, "--json", "--out", out)
    )
    for file in [*tmp_path.glob("*.pt"), *tmp_path.glob("*.pt2")]:
        file.unlink()
    predicted = muster("predict", out, "--data", tmp_path / "rows.csv", "--out", "-").stdout
    ours = torch.tensor([float(row["p_yes"]) for row in csv.DictReader(predicted.splitlines())])
    torch.testing.assert_close(ours, trained(model, out)(x).sigmoid().squeeze(1))
    assert (out / "model.pt").exists() == (form == "script")
    if form == "script":
        torch.testing.assert_close(ours, torch.jit.load(out / "model.pt")(x).sigmoid().squeeze(1))


class Fussy(nn.Linear):
    def forward(self, x):
        assert x.size(0) <= 3, "too many rows"
        return nn.functional.linear(x, self.weight, self.bias)


def test_micro_batches_bound_what_the_model_sees_and_keep_the_result(pool, tmp_path):
    x, y = line(20)
    model = Fussy(4, 1)
    train = {"epochs": 2, "batch_size": 10, "optimizer": SGD}
    job = tensor_job(
        tmp_path, model, x, y, form="script", data={"test": "rows.parquet"}, train=train
    )
    assert "too many rows" in pool.submit(job, code=1).finished["error"]
    pool.submit(job, {"train.micro_batch_size": 3}, "--out", tmp_path)
    expected = train_in_pytorch(trained_like(nn.Linear(4, 1), model), TORCH_SGD, x, y, 10, 2)
    assert_same_weights(trained(model, tmp_path), expected, 1e-5)


def trained_like(model, other):
    model.load_state_dict(other.state_dict())
    return model


@pytest.mark.parametrize("devices", [None, "cuda:0"])
def test_a_large_model_is_summed_in_buckets(cluster, tmp_path, devices):
    cluster.add_workers(2, devices=devices, flags=["--device", devices or "cpu"])
    x, y = line(9)
    widths = [nn.Linear(4, 1100), *(nn.Linear(1100, 1100) for _ in range(3)), nn.Linear(1100, 1)]
    model = nn.Sequential(*widths)
    train = {"epochs": 2, "batch_size": 4, "optimizer": {"type": "sgd", "lr": 1e-3}}
    resources = {"workers": 2, "device": devices or "cpu"}
    job = tensor_job(tmp_path, model, x, y, both_modes=False, train=train, resources=resources)
    cluster.submit(job, {}, "--out", tmp_path)
    expected = train_in_pytorch(model, partial(torch.optim.SGD, lr=1e-3), x, y, 4, 2)
    assert (expected[2].weight - model[2].weight).abs().max() > 1e-5
    assert_same_weights(trained(model, tmp_path), expected, 1e-6)


def test_an_image_larger_than_a_block_is_one_tensor_with_one_scaler(pool, tmp_path):
    x, y = 255 * torch.rand(6, 3, 224, 224), torch.arange(6) % 2
    model = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    train = {"epochs": 2, "optimizer": SGD}
    pool.submit(
        tensor_job(tmp_path, model, x, y, data={"scale": "standard"}, train=train),
        {},
        "--out",
        tmp_path,
    )
    expected = train_in_pytorch(model, TORCH_SGD, (x - x.mean()) / x.std(), y, 64, 2)
    assert_same_weights(trained(model, tmp_path), expected, 1e-5)


def test_bf16_init_from_and_early_stopping(pool, tmp_path):
    x, y = images(60)
    model = networks.cnn(0.0)
    train = {"epochs": 40, "optimizer": {"lr": 0.01}, "early_stopping": {"patience": 2}}
    job = tensor_job(tmp_path, model, x, y, data={"validation": {"fraction": 0.3}}, train=train)
    first = pool.submit(job, {}, "--out", tmp_path / "first")
    assert first.finished["best_epoch"] == len(first.epochs) - 2
    assert trained(model, tmp_path / "first")[1].num_batches_tracked == first.finished["best_epoch"]
    again = {"train.init_from": tmp_path / "first", "train.epochs": 1}
    exact = pool.submit(job, again).epochs[0]["train_loss"]
    assert exact == pytest.approx(first.epochs[-2]["train_loss"], 1e-5)
    rough = pool.submit(job, again | {"train.precision": "bf16"}).epochs[0]["train_loss"]
    assert exact != rough == pytest.approx(exact, 0.05)
