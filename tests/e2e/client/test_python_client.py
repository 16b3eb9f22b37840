"""The Python package, against real clusters."""

import collections
import datetime
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import harness
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import torch
from harness import MUSTER, ROOT, TIMEOUT, is_gone, wait_for
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler, TensorDataset
from torch_files import assert_same_weights, train_in_pytorch

import muster
from bench.peers import networks

X = torch.linspace(-1, 1, 20).reshape(10, 2)
Y = X[:, 0] * 3
FRAME = pd.DataFrame({"a": X[:, 0].numpy(), "b": X[:, 1].numpy(), "y": Y.numpy()})
Row = collections.namedtuple("Row", ["a", "b", "y"])


@pytest.fixture
def shared(pool):
    return muster.Cluster(pool.address)


SNIPPET = """
import sqlite3, sys, muster, torch
from torch import nn

def rows():
    database = sqlite3.connect(sys.argv[1])
    database.row_factory = sqlite3.Row
    yield from database.execute("SELECT * FROM returns")

net = nn.Sequential(nn.Linear(34, 64), nn.ReLU(), nn.Linear(64, 2))
with muster.local(workers=2):
    job = muster.submit(model=net, train=rows(), target="label", epochs=500, batch_size=64)
    for stats in job.epochs():
        print(stats.num_samples, stats.train_loss)
net.load_state_dict(job.state_dict())
torch.save(net, sys.argv[2])
"""


def test_pip_installs_it_and_a_script_trains_from_a_database(data, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    subprocess.run(["cp", "-r", ROOT / "client/python", source], check=True)
    flags = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, source], check=True)
    assert (site / "muster/py.typed").exists()
    assert harness.muster("--version").stdout.split() == ["muster", muster.__version__]

    table = pd.read_csv(data / "ionosphere.csv", header=None).rename(columns={34: "label"})
    with closing(sqlite3.connect(tmp_path / "radar.db")) as database:
        table.to_sql("returns", database, index=False)
    settings = {"PYTHONPATH": str(site), "PATH": f"{MUSTER.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(
        [sys.executable, "-c", SNIPPET, "radar.db", "net.pkl"],
        cwd=tmp_path,
        env=os.environ | settings,
        text=True,
        timeout=TIMEOUT,
    )
    assert [line.split()[0] for line in printed.splitlines()] == ["351"] * 500
    net = torch.load(tmp_path / "net.pkl", weights_only=False)
    predicted = net(torch.tensor(table.iloc[:, :34].to_numpy("float32"))).argmax(1)
    assert (predicted.numpy() == (table.label == "g")).mean() > 0.98


def reused_buffer():
    buffer = torch.empty(2)
    for x, y in zip(X, Y, strict=True):
        yield buffer.copy_(x), y


def cursor():
    database = sqlite3.connect(":memory:")
    FRAME.to_sql("rows", database, index=False)
    return database.execute("SELECT y, a, b FROM rows")


SOURCES = {
    "dicts": lambda: iter(FRAME.to_dict("records")),
    "named tuples": lambda: (Row(*row) for row in FRAME.to_numpy().tolist()),
    "plain tuples": lambda: FRAME.itertuples(index=False, name=None),
    "a cursor": cursor,
    "lists of rows": lambda: iter([FRAME[:3].to_dict("records"), [], FRAME[3:].to_dict("records")]),
    "one buffer": reused_buffer,
    "batches of tensors": lambda: zip(X.split(3), Y.split(3), strict=True),
    "batches of columns": lambda: (FRAME[n : n + 4].to_dict("list") for n in range(0, 10, 4)),
    "frames": lambda: iter([FRAME[:3], FRAME[:0], FRAME[3:]]),
    "a frame": lambda: FRAME.set_axis(range(5, 15)),
    "a frame of arrays": lambda: pd.DataFrame({"x": list(X.numpy()), "y": Y}),
    "a matrix": lambda: FRAME.to_numpy(),
    "a table": lambda: pa.table(FRAME),
    "a table of lists": lambda: pa.table({"x": X.tolist(), "y": Y.tolist()}),
    "a reader": lambda: pa.table(FRAME).to_reader(3),
    "tensors": lambda: (X, Y.unsqueeze(1)),
    "a dataset": lambda: TensorDataset(X, Y.unsqueeze(1)),
    "a loader": lambda: DataLoader(TensorDataset(X, Y), batch_size=4),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_gives_the_same_rows(shared, kind):
    net = nn.Linear(2, 1)
    expected = train_in_pytorch(net, torch.optim.Adam, X, Y, 4, 2)
    job = shared.submit(
        model=net, train=SOURCES[kind](), target="y", epochs=2, batch_size=4, shuffle=False
    )
    net.load_state_dict(job.state_dict())
    assert_same_weights(net, expected, 1e-6)


def test_an_exception_in_the_source_reaches_the_caller_and_makes_no_job(pool, shared):
    class Trouble(Exception):
        pass

    def rows():
        for n in range(2000):
            yield {"x": np.ones(500), "y": n / 2}
        raise Trouble

    before = pool.muster("list", "--json").stdout
    with pytest.raises(Trouble):
        shared.submit(model=nn.Linear(500, 1), train=rows(), target="y")
    assert pool.muster("list", "--json").stdout == before


def test_a_generator_that_was_partly_read_is_not_trained_on(shared):
    rows = ({"x": np.ones(500), "y": n / 2} for n in range(2000))
    with pytest.raises(muster.BadInput, match='unknown argument "epoch"; did you mean "epochs"'):
        shared.submit(train=rows, target="y", epoch=2)
    with pytest.raises(muster.BadInput, match='there is no column "z"'):
        shared.submit(train=rows, target="z")
    with pytest.raises(muster.BadInput, match="an earlier try has read a part of it"):
        shared.submit(train=rows, target="y")


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -gradient


class Reversed(nn.Linear):
    def forward(self, x):
        return {"y": Reverse.apply(super().forward(x)) * 2}


def hooked(register):
    net = nn.Sequential(nn.Linear(2, 1))
    register(net[0])(lambda *_: None)
    return net


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"model": Reversed(2, 1)}, "Reverse.backward is written in Python"),
        ({"model": hooked(lambda layer: layer.weight.register_hook)}, "0.weight has a backward"),
        ({"model": hooked(lambda layer: layer.register_full_backward_hook)}, "0 has a backward"),
        ({"model": torch.compile(nn.Linear(2, 1), backend="eager")}, "give the module itself"),
        ({"epochs": 0}, "^epochs: must be at least 1"),
        ({"epochs": "many"}, "^epochs: cannot take 'many'"),
        ({"optimizer": {"lr": -1}}, "^lr: must"),
        ({"loss": 3}, "^loss: expected a function"),
        ({"model": nn.Linear(3, 1)}, r"torch.export fails on the features as float32 \[batch, 2\]"),
        ({"model": "absent.pt2"}, "there is no file absent.pt2"),
        ({"model": len}, "expected a torch.nn.Module"),
        ({"train": iter([])}, "there are no rows"),
        ({"train": [[[1, 0.5], [2, 0.5]]]}, "a list of lists"),
        (
            {
                "train": DataLoader(TensorDataset(X, Y), sampler=RandomSampler(Y, True)),
                "read": "once",
            },
            "sampler",
        ),
        ({"train": "rows.csv"}, "is a path"),
        ({"train": 7}, "cannot iterate over the type int"),
        ({"train": [([1, 2], 0.5), ([1], 0.5)]}, r"row 2 has the shape \(1,\)"),
        ({"train": [{"a": 1, "y": 0.5}, {"a": "x", "y": 0.5}]}, 'train: column "a"'),
        (
            {"train": [{"a": [1, 2], "y": [0.5, 1]}, {"a": 1, "y": 0.5}]},
            "where a batch is expected",
        ),
        (
            {"train": DataLoader(TensorDataset(X, Y), 3, drop_last=True), "read": "once"},
            "drop_last would lose",
        ),
    ],
)
def test_bad_input_is_one_clear_error(shared, keys, expected):
    with pytest.raises(muster.BadInput, match=expected):
        shared.submit(**{"train": FRAME, "target": "y"} | keys)


class Digits(Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        return torch.rand(1, 8, 8), index % 10


def test_a_module_is_exported_in_both_modes(pool, shared, tmp_path, caplog):
    net = networks.cnn(0.5)
    net[4].eval()
    x, y = torch.rand(20, 1, 8, 8), torch.arange(20) % 10
    job = shared.submit(
        model=net,
        train=Digits(),
        validation=(x, y),
        target="digit",
        loss="cross_entropy",
        lr=0.01,
        workers=2,
    )
    assert [layer.training for layer in net] == [True] * 4 + [False] + [True] * 4
    *_, last = job.epochs()
    assert (last.epoch, last.workers, last.lr, last.ledger) == (10, 2, 0.01, "ok")
    net.load_state_dict(job.state_dict())
    assert (net[1].num_batches_tracked, net[4].num_batches_tracked) == (10, 0)
    assert last.val_loss == pytest.approx(
        nn.functional.cross_entropy(net.eval()(x), y).item(), 1e-5
    )
    assert "self.training" not in caplog.text
    assert list(job.events()) == pool.muster("logs", job.id, "--json").lines


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 3)

    def forward(self, input_ids, extra=None, labels=None):
        scores = self.embedding(input_ids).transpose(1, 2)
        return {"loss": nn.functional.cross_entropy(scores, labels, reduction="none").mean(1)}


def test_arrays_go_to_arguments_by_name_and_a_model_may_return_its_loss(shared):
    rows = [{"labels": [n % 3] * 4, "input_ids": [n] * 4, "note": b"\xff"} for n in range(30)]
    keys = {"model": Pair(), "loss": "model", "target": "labels", "ignore": "note", "lr": 0.1}
    first, *_, last = shared.submit(train=rows, **keys).epochs()
    assert last.train_loss < first.train_loss / 2
    with pytest.raises(muster.BadInput, match="pass batched=False or True"):
        shared.submit(train=[{"labels": [0, 1], "input_ids": [1, 2]}], **keys)


def test_a_built_in_model_takes_mixed_columns_and_its_folder_predicts(shared, tmp_path, caplog):
    table = pd.DataFrame(
        {
            "kind": pd.Categorical(list("abab") * 5),
            "day": [datetime.date(2020, 1, 1 + n) for n in range(20)],
            "size": pd.array([None, *range(19)], "Int64"),
            "good": [True, False] * 10,
        }
    )
    model = {"type": "mlp", "hidden": 8}
    job = shared.submit(
        model=model, train=table, target="good", test=0.2, lr=0.1, class_weights="balanced"
    )
    assert job.wait()["test"]["accuracy"] == 1
    assert "missing numbers in" in caplog.text
    job.save(tmp_path / "out")
    table.drop(columns="good").to_csv(tmp_path / "new.csv", index=False)
    predicted = harness.muster(
        "predict", tmp_path / "out", "--data", tmp_path / "new.csv", "-o", "-"
    )
    assert [line[0] for line in predicted.stdout.splitlines()[1:]] == ["1", "0"] * 10
    with pytest.raises(FileExistsError):
        shared.job(job.id[:4]).save(tmp_path / "out")


def test_a_job_that_fails_or_is_cancelled_raises(shared):
    failing = shared.submit(model=nn.Linear(2, 5), train=FRAME, target="y")
    with pytest.raises(muster.JobFailed, match=r"returns the shape \[3, 5\]"):
        list(failing.epochs())
    endless = shared.submit(train=FRAME, target="y", epochs=10**6, steps_per_epoch=500)
    next(endless.epochs())
    endless.cancel()
    with pytest.raises(muster.JobFailed, match="is cancelled"):
        endless.state_dict()


def test_it_needs_the_token_and_follows_through_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_TOKEN", "right")
    with closing(harness.Cluster(tmp_path)) as cluster:
        cluster.add_workers()
        with pytest.raises(muster.Unreachable, match="the token is wrong"):
            muster.Cluster(cluster.address, token="wrong").submit(train=FRAME, target="y")
        monkeypatch.setenv("MUSTER_ADDRESS", cluster.address)
        job = muster.submit(train=FRAME, target="y", epochs=10**6, steps_per_epoch=2000)
        epochs = job.epochs()
        seen = [next(epochs).epoch]
        cluster.coordinator.process.kill()
        cluster.coordinator.process.wait()
        with pytest.raises(muster.Unreachable, match="cannot reach the coordinator"):
            muster.submit(train=FRAME, target="y")
        cluster.start_coordinator()
        goal = job.status()["epoch"] + 3
        seen += [next(epochs).epoch for _ in range(goal)]
        assert seen == list(range(1, goal + 2))


def test_a_private_cluster_leaves_nothing_even_if_python_is_killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    script = f"import muster, time\nwith muster.local(2, program='{MUSTER}'):"
    script += " print(flush=True); time.sleep(200)"
    settings = {"PYTHONPATH": str(ROOT / "client/python"), "TMPDIR": str(folder)}
    with psutil.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, env=os.environ | settings
    ) as python:
        python.stdout.readline()
        started = python.children(recursive=True)
        python.kill()
    assert (
        len(started) == 6
    )  # The client, the coordinator, and two supervisors with their children.
    wait_for(lambda: all(map(is_gone, started)) and not list(folder.iterdir()), "the cluster to go")
    with (
        pytest.raises(muster.Unreachable, match="there is no absent"),
        muster.local(program="absent"),
    ):
        pass
