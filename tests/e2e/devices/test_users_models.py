"""Users' models, saved on a CPU, give on a device what they give in PyTorch."""

from functools import partial

import pytest
import torch
from device_workers import KIND, ON_CPU, ON_DEVICE, REAL_GPU, add_device_workers, losses
from harness import wait_for, write_job
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_files import (
    FORMATS,
    assert_same_weights,
    save,
    tensor_job,
    train_in_pytorch,
    trained,
    write_tensors,
)

from bench.peers import networks

TRAIN = {"epochs": 2, "batch_size": 8, "optimizer": {"type": "sgd", "lr": 0.05, "momentum": 0.9}}
TORCH_SGD = partial(torch.optim.SGD, lr=0.05, momentum=0.9)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def images():
    return torch.rand(20, 1, 8, 8), torch.arange(20) % 10


def assert_trains_as_in_pytorch(pool, folder, model, x, y, form):
    """Returns the job, and its run."""
    job = tensor_job(folder, model, x, y, form=form, data={"test": "rows.parquet"}, train=TRAIN)
    run = pool.submit(job, ON_DEVICE, "--out", folder / "out")
    expected = train_in_pytorch(model, TORCH_SGD, x, y, 8, 2)
    assert_same_weights(trained(model, folder / "out"), expected)
    loss = nn.functional.cross_entropy(expected.eval()(x), y).item()
    assert run.finished["test"]["loss"] == pytest.approx(loss, 1e-4)
    return job, run


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", networks.SMALL)
def test_it_trains_in_float32_and_in_bf16(device_pool, tmp_path, name, form):
    model = networks.SMALL[name](0.0)
    job, exact = assert_trains_as_in_pytorch(device_pool, tmp_path, model, *images(), form)
    rough = device_pool.submit(job, ON_DEVICE | {"train.precision": "bf16"})
    assert losses(exact) != losses(rough) == pytest.approx(losses(exact), 0.05)


class OwnMean(nn.Conv2d):
    def forward(self, x, y):
        logits = super().forward(x)
        return {"loss": nn.functional.cross_entropy(logits, y, ignore_index=9), "logits": logits}


@pytest.mark.parametrize("own_loss", [False, True])
def test_a_mask_is_learned_and_scored_as_on_the_cpu(device_pool, tmp_path, own_loss):
    x, masks = torch.rand(20, 1, 4, 4), torch.randint(3, (20, 4, 4))
    masks[::3, 0] = 9
    write_tensors(tmp_path / "rows.parquet", x=x, y=masks)
    files = (
        save(tmp_path, OwnMean(1, 3, 1), x, masks)
        if own_loss
        else save(tmp_path, nn.Conv2d(1, 3, 1), x)
    )
    target = {"column": "y", "shape": [4, 4], "dtype": "int64"}
    job = write_job(
        tmp_path,
        data={"train": "rows.parquet", "validation": "rows.parquet", "target": target},
        model=files | {"inputs": [{"column": "x", "shape": [1, 4, 4]}]},
        train=TRAIN | {"ema": 0.5} | ({"loss": "model"} if own_loss else {"ignore_index": 9}),
        resources={"workers": 2},
    )
    ours, theirs = (
        device_pool.submit(job, on).finished["validation"] for on in (ON_DEVICE, ON_CPU)
    )
    for score in ("loss", "accuracy", "iou"):
        assert ours[score] == pytest.approx(theirs[score], 1e-4)


class Tokens(nn.Module):
    """A row is its length, and then its tokens."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 4)
        self.gru = nn.GRU(4, 10, batch_first=True)

    @staticmethod
    def rows():
        x = torch.cat([torch.randint(1, 6, (20, 1)), torch.randint(10, (20, 5))], 1)
        return x, torch.arange(20) % 10


class LastToken(Tokens):
    """A length of zero is an index out of range."""

    def forward(self, x):
        states, _ = self.gru(self.embedding(x[:, 1:]))
        return states.gather(1, (x[:, :1, None] - 1).expand(-1, 1, 10)).squeeze(1)


class Packed(Tokens):
    def forward(self, x):
        inputs = pack_padded_sequence(self.embedding(x[:, 1:]), x[:, 0].cpu(), True, False)
        states, lengths = pad_packed_sequence(self.gru(inputs)[0], True)
        return states.sum(1) / lengths.unsqueeze(1)


class Positions(Tokens):
    """It makes tensors without naming their device."""

    def forward(self, x):
        vectors = self.embedding(x) + self.embedding(torch.arange(x.size(1)))
        left, right = vectors.tensor_split(torch.tensor([2]), 1)
        return self.gru(torch.cat([right, left], 1), torch.zeros(1, x.size(0), 10))[1][0]


class Indexed(Tokens):
    """It makes tensors without naming their device, in a form that can be exported."""

    def forward(self, x):
        vectors = self.embedding(x) + self.embedding(torch.arange(x.size(1)))
        return self.gru(vectors, torch.zeros(1, x.size(0), 10))[1][0]


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        (LastToken, "pt2"),
        (LastToken, "script"),
        (Packed, "script"),
        (Packed, "trace"),
        (Positions, "script"),
        (Indexed, "pt2"),
    ],
)
def test_lengths_and_new_tensors_are_where_they_must_be(device_pool, tmp_path, kind, form):
    assert_trains_as_in_pytorch(device_pool, tmp_path, kind(), *Tokens.rows(), form)


@pytest.mark.parametrize("form", [*FORMATS, "trace"])
def test_an_lstm_in_eval_mode_trains_without_its_dropout(device_pool, tmp_path, form):
    model = networks.Recurrent(0.5)
    model.lstm.eval()
    assert_trains_as_in_pytorch(device_pool, tmp_path, model, *images(), form)


@pytest.mark.parametrize("on", [ON_DEVICE, ON_CPU], ids=["device", "cpu"])
@pytest.mark.parametrize("form", FORMATS)
def test_bf16_leaves_a_recurrent_layer_in_float32(device_pool, tmp_path, form, on):
    model = networks.Recurrent(0.0)
    model.lstm, model.head = nn.LSTM(8, 10, batch_first=True), nn.Identity()
    job = tensor_job(tmp_path, model, *images(), form=form, train=TRAIN)
    runs = [device_pool.submit(job, on | {"train.precision": p}) for p in ("bf16", "float32")]
    assert losses(runs[0]) == pytest.approx(losses(runs[1]), 1e-6)


@pytest.mark.accelerator
def test_a_warning_of_every_pass_is_logged_once(cluster, tmp_path):
    worker = add_device_workers(cluster)
    cluster.submit(tensor_job(tmp_path, Indexed(), *Tokens.rows(), train=TRAIN), ON_DEVICE)
    # One is from the trial of the devices.
    assert 1 <= worker.log.read_text().count("RNN module weights are not part") <= 2


def test_it_goes_on_from_a_regroup_and_from_a_checkpoint(cluster, tmp_path):
    worker = add_device_workers(cluster, 2, env=["NCCL_DEBUG=INFO"])
    train = TRAIN | {"epochs": 600, "optimizer": {"type": "sgd", "lr": 0.002}}
    job = tensor_job(tmp_path, networks.mlp(0.0), *images(), train=train, resources={"workers": 2})
    job_id = cluster.detach(job, ON_DEVICE)
    wait_for(lambda: cluster.status(job_id)["epoch"] > 0, "an epoch")
    worker.child().kill()
    first = cluster.muster("logs", job_id, "--follow", "--json")
    assert (first.events("regrouped")[0]["workers"], first.events("rewound")) == (1, [])
    assert ("Init COMPLETE" in worker.log.read_text()) == REAL_GPU  # NCCL says so.
    rest = cluster.muster("resume", job_id, "--set", "train.epochs=605", "--json")
    assert rest.finished["device"] == KIND
    want = cluster.submit(job, ON_CPU | {"resources.workers": 1, "train.epochs": 605})
    assert losses(first) + losses(rest)[-5:] == pytest.approx(losses(want), 1e-3)
