"""A user's model gets its columns and labels, and is read, as it would be in PyTorch."""

import collections
import copy
import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from torch_files import FORMATS, assert_same_weights, tensor_job, train_in_pytorch, trained

import muster

X = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
CLASSES = X[:, :3].argmax(1)
STEPS = {"epochs": 2, "batch_size": 32, "optimizer": "sgd", "lr": 0.5, "shuffle": False}
SGD = {"epochs": 2, "batch_size": 32, "optimizer": {"type": "sgd", "lr": 0.5}}


@pytest.fixture
def shared(pool):
    torch.manual_seed(0)
    return muster.Cluster(pool.address)


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.5)


def fitted(net, job):
    net = copy.deepcopy(net)
    net.load_state_dict(job.state_dict())
    return net


def by_hand(net, loss):
    """Trains with STEPS, on the loss of the rows that it is given."""
    net = copy.deepcopy(net)
    optimizer = sgd(net.parameters())
    for rows in 2 * torch.arange(len(X)).split(32):
        optimizer.zero_grad()
        loss(net, rows).backward()
        optimizer.step()
    return net


def test_a_class_that_the_data_lacks_renumbers_no_other(shared):
    net, labels = nn.Linear(4, 4), torch.tensor([0, 2, 3])[CLASSES]
    job = shared.submit(
        model=net, train=(X, labels), test=(X, labels), target="y", task="classification", **STEPS
    )
    ours = fitted(net, job)
    assert_same_weights(ours, train_in_pytorch(net, sgd, X, labels, 32, 2))
    accuracy = (ours(X).argmax(1) == labels).float().mean().item()
    assert job.wait()["test"]["accuracy"] == pytest.approx(accuracy)


def test_labels_from_one_are_numbered_from_zero_if_the_outputs_end_before_them(shared):
    net = nn.Linear(4, 3)
    job = shared.submit(
        model=net, train=(X, CLASSES + 1), target="y", task="classification", **STEPS
    )
    assert_same_weights(fitted(net, job), train_in_pytorch(net, sgd, X, CLASSES, 32, 2))


def test_rows_with_the_label_that_pytorch_ignores_are_left_out(shared):
    net, labels = nn.Linear(4, 3), CLASSES.masked_fill(X[:, 3] > 0.5, -100)
    job = shared.submit(model=net, train=(X, labels), target="y", task="classification", **STEPS)
    kept = labels >= 0
    assert_same_weights(fitted(net, job), train_in_pytorch(net, sgd, X[kept], labels[kept], 32, 2))


class OwnLoss(nn.Linear):
    def forward(self, x, y):
        logits = super().forward(x)
        loss = functional.cross_entropy(logits, y, reduction="none")
        return {"confidence": logits.amax(1), "loss": loss}


def test_a_models_own_loss_is_found_by_its_key_and_gets_the_labels_as_they_are(shared):
    net, labels = OwnLoss(4, 5), torch.tensor([-100, 1, 4])[CLASSES]
    job = shared.submit(
        model=net,
        train={"x": X, "y": labels},
        target="y",
        task="classification",
        loss="model",
        **STEPS,
    )
    theirs = by_hand(net, lambda net, rows: net(X[rows], labels[rows])["loss"].mean())
    assert_same_weights(fitted(net, job), theirs)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("last", ["sigmoid", "softmax", "log_softmax"])
def test_probabilities_are_not_taken_for_logits(pool, tmp_path, form, last):
    layer = {"sigmoid": nn.Sigmoid(), "softmax": nn.Softmax(1), "log_softmax": nn.LogSoftmax(1)}
    labels = (X[:, 0] > 0).long() if last == "sigmoid" else CLASSES
    net = nn.Sequential(nn.Linear(4, 1 if last == "sigmoid" else 3), layer[last])

    def loss(net, rows):
        if last == "sigmoid":
            return functional.binary_cross_entropy(net(X[rows])[:, 0], labels[rows].float())
        return functional.cross_entropy(net[0](X[rows]), labels[rows])

    job = tensor_job(tmp_path, net, X, labels, form=form, data={"test": "rows.parquet"}, train=SGD)
    run = pool.submit(job, None, "--out", tmp_path / "out")
    theirs = by_hand(net, loss)
    assert_same_weights(trained(net, tmp_path / "out"), theirs)
    assert run.finished["test"]["loss"] == pytest.approx(loss(theirs, slice(None)).item(), abs=1e-4)


Pair = collections.namedtuple("Pair", ["hidden", "logits"])


Record = dataclasses.make_dataclass("Record", ["hidden", "logits"])


class TwoOutputs(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.body, self.head, self.wrap = nn.Linear(4, 3), nn.Linear(3, 3), wrap

    def forward(self, x):
        hidden = self.body(x)
        return self.wrap(hidden, self.head(hidden))


@pytest.mark.parametrize(
    ("wrap", "output"),
    [
        (lambda hidden, logits: {"hidden": hidden, "logits": logits}, None),
        (lambda hidden, logits: {"hidden": hidden, "out": {"logits": logits}}, None),
        (lambda hidden, logits: (hidden[:, :2], logits), None),
        (Pair, None),
        (Record, None),
        (lambda hidden, logits: {"a": hidden, "b": logits}, "b"),
        (lambda hidden, logits: (hidden, logits), "1"),
    ],
)
def test_the_logits_are_found_among_the_outputs_or_asked_for(shared, wrap, output):
    net = TwoOutputs(wrap)
    keys = {"model": net, "train": (X, CLASSES), "target": "y", "task": "classification"} | STEPS
    if output:
        with pytest.raises(muster.JobFailed, match=r"several tensors.* in output"):
            shared.submit(**keys).wait()
    theirs = by_hand(
        net, lambda net, rows: functional.cross_entropy(net.head(net.body(X[rows])), CLASSES[rows])
    )
    assert_same_weights(fitted(net, shared.submit(**keys, output=output)), theirs)


def test_features_are_never_taken_for_logits_by_their_width(shared):
    net = TwoOutputs(lambda hidden, logits: (logits, hidden.repeat(1, 9)))
    labels = CLASSES.clamp(1, 2) + 1
    with pytest.raises(muster.JobFailed, match=r"several tensors.* in output"):
        shared.submit(model=net, train=(X, labels), target="y", task="classification").wait()


def test_one_logit_is_found_before_its_features(shared):
    net, labels = TwoOutputs(lambda hidden, logits: (logits[:, :1], hidden)), CLASSES.clamp(0, 1)

    def loss(net, rows):
        return functional.binary_cross_entropy_with_logits(
            net(X[rows])[0][:, 0], labels[rows] * 1.0
        )

    job = shared.submit(model=net, train=(X, labels), target="y", **STEPS)
    assert_same_weights(fitted(net, job), by_hand(net, loss))


def test_the_sigmoid_of_a_frozen_model_is_found_too(pool, tmp_path):
    net = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()).requires_grad_(False)
    labels = (net(X)[:, 0] > 0.5).long()
    job = tensor_job(tmp_path, net, X, labels, data={"test": "rows.parquet"})
    assert pool.muster("evaluate", job, "--json").finished["test"]["accuracy"] == 1


def test_saving_a_job_replaces_no_file(shared, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(FileExistsError, match=r"model\.safetensors"):
        shared.submit(train=(X, X[:, 0]), target="y").save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


class WithOptions(nn.Linear):
    def forward(self, x, mask=None, shift=None):
        return super().forward(x * mask + (0 if shift is None else shift))


def test_a_column_that_forward_does_not_name_fills_no_other_argument(shared):
    net, mask = WithOptions(4, 3), (X > -1).float()
    rows = {"extra": X.flip(0), "mask": mask, "x": X, "y": CLASSES}
    keys = {"model": net, "train": rows, "target": "y", "task": "classification"} | STEPS

    def theirs(*more):
        def loss(net, rows):
            inputs = (each[rows] for each in (X, mask, *more))
            return functional.cross_entropy(net(*inputs), CLASSES[rows])

        return by_hand(net, loss)

    assert_same_weights(fitted(net, shared.submit(**keys)), theirs())
    with pytest.raises(muster.BadInput, match='no argument for the column "extra"'):
        shared.submit(**keys, inputs=["x", "mask", "extra"])
    placed = shared.submit(**keys, inputs=["x", "mask", {"column": "extra", "argument": "shift"}])
    assert_same_weights(fitted(net, placed), theirs(rows["extra"]))


class Ratings(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(5, 2), nn.Embedding(7, 2)

    def forward(self, user, item):
        return (self.users(user) * self.items(item)).sum(1)


def test_plain_columns_go_to_the_arguments_of_their_names(shared):
    net, user, item = Ratings(), torch.arange(96) % 5, torch.arange(96) % 7
    frame = pd.DataFrame({"item": item, "user": user, "y": X[:, 0]})
    job = shared.submit(model=net, train=frame, target="y", **STEPS)
    theirs = by_hand(
        net, lambda net, rows: functional.mse_loss(net(user[rows], item[rows]), X[rows, 0])
    )
    assert_same_weights(fitted(net, job), theirs)


class Bent(nn.Linear):
    """`bend` takes the module and its input."""

    def __init__(self, bend):
        super().__init__(4, 1)
        self.bend, self.calls = bend, 0

    def forward(self, x):
        return super().forward(self.bend(self, x))


def warm_up(net, x):
    net.calls += 1
    return x if net.calls > 100 else x * 0


@pytest.mark.parametrize(
    ("bend", "message"),
    [
        (lambda _, x: x * random.random(), "Draw random numbers with torch"),
        (
            lambda _, x: x + torch.tensor(np.random.rand(4)).float(),
            "Draw random numbers with torch",
        ),
        (lambda _, x: -x if random.random() < 0.5 else x, "Draw random numbers with torch"),
        (warm_up, r"self\.calls.*register_buffer"),
        (lambda _, x: x.view(len(x), -1), r"len\(x\)"),
    ],
)
def test_what_an_export_would_freeze_is_refused_with_the_way_out(shared, bend, message):
    random.seed(0)
    with pytest.raises(muster.BadInput, match=message):
        shared.submit(model=Bent(bend), train=(X, X[:, 0]), target="y")


def test_the_random_numbers_of_torch_are_no_cause_to_refuse(shared):
    net = Bent(lambda _, x: x + 0.01 * torch.randn_like(x))
    assert shared.submit(model=net, train=(X, X[:, 0]), target="y").wait()["epochs"] == 10


def test_a_loader_brings_its_batch_size(shared):
    loader = DataLoader(TensorDataset(X, X[:, 0]), batch_size=8)
    keys = {"model": nn.Linear(4, 1), "train": loader, "target": "y", "epochs": 1}
    assert shared.submit(**keys).wait()["steps"] == 12
    assert shared.submit(**keys, batch_size=48, read="once").wait()["steps"] == 2


class InBatch(nn.Linear):
    def forward(self, x):
        codes = super().forward(x)
        return -(codes @ codes.T).log_softmax(1).diagonal()


class Normed(nn.Sequential):
    def forward(self, x):
        return super().forward(x).square().mean(1)


@pytest.mark.parametrize("couples", [True, False])
def test_auto_keeps_whole_the_batches_of_a_model_that_couples_its_rows(shared, couples):
    net = InBatch(4, 512) if couples else Normed(nn.Linear(4, 512), nn.BatchNorm1d(512))
    rows = {"x": X.repeat(20, 1)}
    job = shared.submit(model=net, train=rows, loss="model", batch_size=1920, epochs=10**6)
    placed = next(event for event in job.events() if event["event"] == "placed")
    job.cancel()
    assert ("batches stay whole" in placed["reason"]) == couples
    assert placed["workers"] == 1 or not couples


def test_threads_may_share_a_cluster(shared):
    def train(number):
        model = nn.Linear(4, 1) if number % 10 == 0 else None
        rows = (X[: 10 + number], X[: 10 + number, 0])
        job = shared.submit(model=model, train=rows, target="y", epochs=1)
        return next(iter(job.epochs())).num_samples

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(train, range(40))) == list(range(10, 50))
