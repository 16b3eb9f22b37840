"""Lists of any length, which are padded for each batch."""

import copy
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from harness import MUSTER, inspect, write_job
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from torch_files import assert_same_weights, trained

import muster

RNG = torch.Generator().manual_seed(0)
ROWS = [
    {"tokens": torch.randint(2, 30, (int(length),), generator=RNG).tolist(), "y": index % 3}
    for index, length in enumerate([*torch.randint(1, 12, (40,), generator=RNG), 0])
]
SGD = {"type": "sgd", "lr": 0.5}


class Tokens(nn.Module):
    """It has no mask, so its outputs show the padding's value and its length."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(30, 4)
        self.head = nn.Linear(4, 3)

    def forward(self, tokens):
        return self.head(self.embedding(tokens).mean(1))


def collate(rows, pad=1):
    lists = [torch.tensor(row["tokens"], dtype=torch.int64) for row in rows]
    tokens = pad_sequence(lists, batch_first=True, padding_value=pad)
    return {
        "tokens": tokens if tokens.shape[1] else torch.full((len(rows), 1), pad),
        "y": torch.tensor([row["y"] for row in rows]),
    }


def in_pytorch(net, batches):
    net = copy.deepcopy(net)
    optimizer = torch.optim.SGD(net.parameters(), SGD["lr"])
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(batch["tokens"]), batch["y"]).backward()
        optimizer.step()
    return net


@torch.no_grad()
def loss_of(net, batches):
    losses = [
        nn.functional.cross_entropy(net(b["tokens"]), b["y"], reduction="none") for b in batches
    ]
    return torch.cat(losses).mean().item()


def tokens_job(folder, net, source, **input_keys):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    pq.write_table(pa.Table.from_pylist(ROWS), folder / "rows.parquet")
    torch.jit.save(torch.jit.script(net), folder / "net.pt")
    return write_job(
        folder,
        data={
            "train": source,
            "test": source,
            "target": "y",
            "task": "classification",
            "shuffle": False,
        },
        model={"path": "net.pt", "inputs": [{"column": "tokens", "dtype": "int64", **input_keys}]},
        train={"epochs": 1, "batch_size": 8, "optimizer": SGD},
    )


@pytest.mark.parametrize(
    ("source", "pad", "overrides"),
    [
        ("rows.jsonl", None, {}),
        ("rows.parquet", 1, {"resources.workers": 3}),
        ("rows.jsonl", 1, {"resources.workers": 2, "train.reproducible": True}),
        ("rows.parquet", 1, {"train.micro_batch_size": 3}),
        ("rows.jsonl", 1, {"data.read": "stream", "data.segment_rows": 13}),
    ],
)
def test_lists_are_padded_to_the_longest_of_the_whole_batch(pool, tmp_path, source, pad, overrides):
    net = Tokens()
    job = tokens_job(tmp_path, net, source, **({} if pad is None else {"pad": pad}))
    run = pool.submit(job, overrides, "--out", tmp_path / "out")
    batches = [collate(ROWS[start : start + 8], pad or 0) for start in range(0, len(ROWS), 8)]
    peer = in_pytorch(net, batches)
    assert_same_weights(trained(net, tmp_path / "out"), peer, 1e-5)
    assert run.finished["test"]["loss"] == pytest.approx(loss_of(peer, batches), abs=1e-5)
    predicted = muster.load(tmp_path / "out", program=MUSTER).predict(pd.DataFrame(ROWS))
    expected = torch.cat([peer(batch["tokens"]).softmax(1) for batch in batches])
    assert predicted.iloc[:, -3:].to_numpy() == pytest.approx(expected.detach().numpy(), abs=1e-5)


def test_one_odd_length_among_many_is_not_padded_unasked(pool, tmp_path):
    job = tokens_job(tmp_path, Tokens(), "rows.jsonl")
    rows = [
        {"tokens": [2, 3, 4][: 2 if index == 70 else 3], "y": index % 3} for index in range(200)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "have 3 values, and row 71 has 2" in pool.submit(job, code=2).stderr
    pool.submit(job, {"model.inputs": "[{column: tokens, dtype: int64, pad: 0}]"})


def test_inspect_shows_the_lengths(tmp_path):
    tokens_job(tmp_path, Tokens(), "rows.jsonl")
    lines, parquet = (
        inspect(str(tmp_path / name))["columns"] for name in ("rows.jsonl", "rows.parquet")
    )
    assert lines == parquet
    assert lines[0]["lengths"] == [1, max(len(row["tokens"]) for row in ROWS)]


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"model": "mlp"}, "need a model of type torch"),
        ({"model": "mlp", "data.train": "rows.parquet"}, "need a model of type torch"),
        ({"model.inputs": "[{column: tokens, shape: [-1, 2]}]"}, "takes a multiple of 2 values"),
        ({"model.inputs": "[{column: tokens, shape: [-1, -1]}]"}, "just one side of -1"),
        ({"model.inputs": "[{column: tokens, shape: [5], pad: 1}]"}, "one side is -1"),
        (
            {"model.inputs": "[{column: tokens, dtype: uint8, pad: -100}]"},
            "no value of the dtype uint8",
        ),
        (
            {"model.inputs": "[{column: tokens, argument: labels}]", "train.loss": "model"},
            "such as pad: -100",
        ),
    ],
)
def test_mistakes_with_lists_are_refused(pool, tmp_path, overrides, said):
    assert (
        said in pool.submit(tokens_job(tmp_path, Tokens(), "rows.jsonl"), overrides, code=2).stderr
    )


@pytest.mark.parametrize("source", [ROWS, pd.DataFrame(ROWS), pa.Table.from_pylist(ROWS)], ids=type)
def test_a_module_is_exported_for_any_length(pool, source):
    net = Tokens()
    keys = {"target": "y", "task": "classification", "shuffle": False, "epochs": 1, "batch_size": 8}
    job = muster.Cluster(pool.address).submit(model=net, train=source, optimizer=SGD, **keys)
    peer = in_pytorch(
        net, [collate(ROWS[start : start + 8], 0) for start in range(0, len(ROWS), 8)]
    )
    net.load_state_dict(job.state_dict())
    assert_same_weights(net, peer, 1e-5)


def test_a_loaders_own_padding_is_kept_in_training_and_in_validation(pool):
    net = Tokens()
    train, validation = (DataLoader(ROWS, size, collate_fn=collate) for size in (6, 4))
    job = muster.Cluster(pool.address).submit(
        model=net,
        train=train,
        validation=validation,
        target="y",
        task="classification",
        epochs=2,
        optimizer=SGD,
        workers=2,
    )
    peer = in_pytorch(net, [*train, *train])
    net.load_state_dict(job.state_dict())
    assert_same_weights(net, peer, 1e-5)
    assert job.wait()["validation"]["loss"] == pytest.approx(loss_of(peer, validation), abs=1e-5)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(30, 4), nn.LSTM(4, 3, batch_first=True)

    def forward(self, tokens, lengths):
        return self.lstm(self.embedding(tokens))[0][torch.arange(tokens.shape[0]), lengths - 1]


def test_a_recurrent_model_takes_tokens_and_their_lengths_once_it_is_scripted(pool):
    def with_lengths(rows):
        batch = collate(rows)
        return batch["tokens"], torch.tensor([len(row["tokens"]) for row in rows]), batch["y"]

    net, loader = Recurrent(), DataLoader(ROWS[:40], 8, collate_fn=with_lengths)
    keys = {"train": loader, "target": "y", "task": "classification", "epochs": 1, "lr": 0}
    shared = muster.Cluster(pool.address)
    with pytest.raises(muster.BadInput, match=r"pass model=torch\.jit\.script"):
        shared.submit(model=net, **keys)
    (stats,) = shared.submit(model=torch.jit.script(net), **keys).epochs()
    losses = [
        nn.functional.cross_entropy(net(tokens, lengths), y).item() for tokens, lengths, y in loader
    ]
    assert stats.train_loss == pytest.approx(sum(losses) / 5, abs=1e-5)


def test_a_model_gets_just_the_list_that_it_names(pool, caplog):
    rows = [row | {"index": index, "text": "words"} for index, row in enumerate(ROWS)]
    job = muster.Cluster(pool.address).submit(
        model=Tokens(), train=rows, target="y", task="classification", epochs=1
    )
    assert job.wait()["steps"] == 1
    assert "left out index, text" in caplog.text


def test_the_side_that_varies_need_not_be_the_first(pool):
    net = nn.Sequential(nn.Conv1d(3, 1, 1), nn.AdaptiveAvgPool1d(1), nn.Flatten())
    clips = [torch.randn(3, length) for length in (4, 9, 2, 6)]
    rows = [{"clip": clip, "y": 0.5} for clip in clips]
    job = muster.Cluster(pool.address).submit(model=net, train=rows, target="y", epochs=1)
    padded = torch.stack([nn.functional.pad(clip, (0, 9 - clip.shape[1])) for clip in clips])
    (stats,) = job.epochs()
    assert stats.train_loss == pytest.approx((net(padded) - 0.5).square().mean().item(), abs=1e-6)
