"""Python sources that are read while their jobs train."""

import copy
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from harness import ROOT, TIMEOUT, wait_for
from PIL import Image
from torch import nn
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
)
from torch_files import assert_same_weights
from torchvision import datasets, transforms

import muster

X = torch.linspace(-1, 1, 46).reshape(23, 2)
Y = X[:, 0] * 3
SGD = {"optimizer": "sgd", "lr": 0.1}


@pytest.fixture
def shared(pool):
    return muster.Cluster(pool.address)


def counts(job):
    return [(stats.num_samples, stats.batch_count, stats.ledger) for stats in job.epochs()]


def points(count=None):
    for i in itertools.islice(itertools.count(), count):
        yield {"x": i % 10 / 10, "y": i % 10 / 4}


class Points(Dataset):
    """Notes the indexes that it is asked for."""

    def __init__(self):
        self.asked = []

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        self.asked.append(index)
        return X[index], Y[index]


class Endless(IterableDataset):
    def __init__(self, count=None):
        self.count = count

    def __iter__(self):
        return points(self.count)


def test_a_function_is_called_for_each_pass_on_the_callers_thread(shared):
    with closing(sqlite3.connect(":memory:")) as database:  # Any other thread may not use it.
        database.execute("CREATE TABLE points (x, y)")

        def rows():
            database.executemany("INSERT INTO points VALUES (:x, :y)", points(40))
            return database.execute("SELECT * FROM points")

        job = shared.submit(train=rows, target="y", epochs=4)
        assert counts(job) == [(40, 1, "ok"), (80, 2, "ok"), (120, 2, "ok"), (160, 3, "ok")]
        assert database.execute("SELECT count(*) FROM points").fetchone() == (160,)


@pytest.mark.parametrize(
    ("source", "read"),
    [
        (Points(), "each_pass"),
        (DataLoader(TensorDataset(X, Y), 5), "each_pass"),
        (lambda: pd.DataFrame(points(9)), "each_pass"),
        (Subset(TensorDataset(X, Y), range(9)), None),
        (list(points(9)), None),
        (pd.DataFrame(points(9)), None),
        (points(9), None),
        (DataLoader(Endless(9), 4), "each_pass"),
    ],
)
def test_what_can_be_read_again_is_unless_it_is_a_table_in_memory(shared, source, read):
    job = shared.submit(train=source, target="y", epochs=2)
    (started,) = [event for event in job.events() if event["event"] == "started"]
    assert started.get("read") == read
    assert job.wait()["epochs"] == 2


def test_a_dataset_trains_to_the_same_bits_whether_read_once_or_for_each_pass(shared):
    keys = {"target": "y", "epochs": 3, "batch_size": 4, "validation": 0.2, "reproducible": True}
    keys["scheduler"] = {"type": "cosine", "per": "step"}
    once, again = Points(), Points()
    first = shared.submit(train=once, read="once", **keys).wait()
    second = shared.submit(train=again, **keys).wait()
    assert (len(once.asked), len(again.asked)) == (23, 3 * 23)
    assert first["weights_sha256"] == second["weights_sha256"]
    assert second["validation"]["num_samples"] == 5


class Brightness(nn.Module):
    """Its loss is the mean of its pixels."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(()))

    def forward(self, image):
        return image.mean((1, 2, 3)) + 0 * self.unused


def test_random_transforms_give_other_pixels_in_each_epoch(shared, tmp_path):
    for index in range(6):
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        Image.linear_gradient("L").resize((16, 16)).save(
            tmp_path / "ab"[index % 2] / f"{index}.png"
        )
    drawn = []
    noted = transforms.Lambda(lambda image: drawn.append(image.mean().item()) or image)
    augment = transforms.Compose([transforms.RandomCrop(8), transforms.ToTensor(), noted])
    dataset = datasets.ImageFolder(tmp_path, augment)
    job = shared.submit(model=Brightness(), train=dataset, loss="model", inputs=["c1"], epochs=4)
    losses = [stats.train_loss for stats in job.epochs()]
    assert losses == pytest.approx(np.reshape(drawn, (4, 6)).mean(1), abs=1e-6)
    assert len(set(losses)) > 1


LOADERS = {
    "shuffled": lambda rng: {"batch_size": 5, "shuffle": True, "generator": rng},
    "drop_last": lambda rng: {
        "batch_size": 5,
        "shuffle": True,
        "generator": rng,
        "drop_last": True,
    },
    "weighted": lambda rng: {
        "batch_size": 4,
        "sampler": WeightedRandomSampler(Y.abs(), 30, generator=rng),
    },
    "uneven": lambda _: {"batch_sampler": [[3], [0, 9, 4, 22, 7], [1, 2], [5, 6]]},
    "processes": lambda _: {"batch_size": 6, "num_workers": 2, "persistent_workers": True},
}


@pytest.mark.parametrize("kind", LOADERS)
def test_a_loaders_batches_are_the_steps_as_in_pytorch(shared, kind):
    def loader():
        return DataLoader(TensorDataset(X, Y), **LOADERS[kind](torch.Generator().manual_seed(1)))

    net = nn.Linear(2, 1)
    peer, peers_loader, expected = copy.deepcopy(net), loader(), []
    optimizer = torch.optim.SGD(peer.parameters(), 0.1)
    for _ in range(3):
        sizes = []
        for x, y in peers_loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(peer(x)[:, 0], y).backward()
            optimizer.step()
            sizes.append(len(x))
        expected.append((sum(sizes), len(sizes), "ok"))
    job = shared.submit(model=net, train=loader(), target="y", epochs=3, workers=2, **SGD)
    assert counts(job) == expected
    net.load_state_dict(job.state_dict())
    assert_same_weights(net, peer, 1e-5)


def test_a_large_loader_comes_in_parts_and_later_labels_are_known_by_value(shared):
    images, labels = torch.rand(300, 40_000), torch.arange(300) // 120
    loader = DataLoader(TensorDataset(images, labels), 16)
    job = shared.submit(
        model=nn.Linear(40_000, 3), train=loader, target="y", task="classification", epochs=2
    )
    (started,) = [event for event in job.events() if event["event"] == "started"]
    assert started["num_samples"] < 240
    assert counts(job) == [(300, 19, "ok")] * 2


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"batch_size": 8}, "the loader's own batches of 5"),
        ({"shuffle": True}, "Have the loader shuffle"),
        ({"validation": 0.2}, "give it a source of its own"),
    ],
)
def test_keys_that_a_loader_decides_are_refused(shared, keys, said):
    with pytest.raises(muster.BadInput, match=said):
        shared.submit(train=DataLoader(TensorDataset(X, Y), 5), target="y", **keys)


def test_a_distributed_sampler_is_told_its_pass_and_may_not_keep_a_share(shared):
    dataset = Points()
    loader = DataLoader(dataset, 5, sampler=DistributedSampler(dataset, 1, 0))
    job = shared.submit(train=loader, target="y", epochs=2)
    job.wait()
    job.resume(train=loader, epochs=3).wait()
    assert len({tuple(order) for order in np.reshape(dataset.asked, (3, 23))}) == 3
    with pytest.raises(muster.BadInput, match="just one process's share"):
        shared.submit(
            train=DataLoader(dataset, 5, sampler=DistributedSampler(dataset, 2, 0)), target="y"
        )


def test_a_notice_says_which_of_several_unnamed_values_is_the_target(shared, caplog):
    shared.submit(train=lambda: [(i, i % 3, i / 4) for i in range(9)], target="y", epochs=1).wait()
    assert 'the last of their 3 values is taken as the target, "y"' in caplog.text


def test_an_endless_loader_is_a_stream_of_its_own_batches(shared):
    job = shared.submit(
        train=DataLoader(Endless(), 5), target="y", read="stream", segment_rows=32, max_steps=50
    )
    assert counts(job) == [(250, 50, "ok")]


def test_a_source_that_chooses_its_own_order_is_not_split_by_index(shared):
    class Shuffled(list):
        def __iter__(self):
            return reversed(self)

    with pytest.raises(muster.BadInput, match="a share of them cannot be held out"):
        shared.submit(train=Shuffled(points(50)), target="y", validation=0.2)


def test_a_held_out_id_stays_out_when_its_column_becomes_text(shared):
    kinds = iter([int, str, float])

    def rows():
        kind = next(kinds)
        return [{"id": kind(i), **row} for i, row in enumerate(points(300))]

    job = shared.submit(train=rows, target="y", validation={"fraction": 0.3, "by": "id"}, epochs=3)
    assert {stats.num_samples + stats.validation["num_samples"] for stats in job.epochs()} == {300}


def test_a_stream_that_a_failed_submit_has_begun_is_not_taken_again(shared):
    rows = points(500)
    keys = {"train": rows, "target": "y", "read": "stream", "segment_rows": 100}
    with pytest.raises(muster.BadInput, match="there are no rows"):
        shared.submit(**keys, validation=[])
    with pytest.raises(muster.BadInput, match="an earlier try has read a part of it"):
        shared.submit(**keys)


def test_an_endless_generator_is_a_stream_and_is_closed(shared):
    closed = threading.Event()

    def rows():
        try:
            yield from points()
        finally:
            closed.set()

    job = shared.submit(
        train=rows, target="y", read="stream", segment_rows=500, steps_per_epoch=20, epochs=3
    )
    assert counts(job) == [(1280, 20, "ok")] * 3
    assert closed.is_set()


def test_python_cuts_a_stream_as_the_command_does(shared, pool, tmp_path):
    frame = pd.DataFrame(points(20_000))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "job.yaml").write_text(
        "data: {train: rows.csv, target: y, read: stream}\ntrain: {reproducible: true}"
    )
    digests = {pool.submit(tmp_path / "job.yaml").finished["weights_sha256"]}
    for source in (frame, points(20_000)):
        job = shared.submit(train=source, target="y", read="stream", reproducible=True)
        digests.add(job.wait()["weights_sha256"])
    assert len(digests) == 1


def test_a_source_that_is_empty_the_second_time_fails_the_job(shared):
    rows = points(10)
    job = shared.submit(train=lambda: rows, target="y", epochs=3)
    with pytest.raises(muster.JobFailed, match="pass 2: there are no rows"):
        job.wait()


@pytest.mark.parametrize("trouble", [OSError, KeyboardInterrupt])
def test_a_source_that_raises_never_looks_complete_and_the_job_goes_on_later(shared, trouble):
    troubles = [trouble("the link is down")]

    def rows():
        yield from points(250)
        if troubles:
            raise troubles.pop()
        yield from points(250)

    keys = {
        "train": rows,
        "target": "y",
        "read": "stream",
        "segment_rows": 100,
        "reproducible": True,
    }
    job = shared.submit(**keys)
    with pytest.raises(trouble, match="the link is down"):
        job.wait()
    if trouble is OSError:
        assert job.status()["state"] == "failed"
        job.resume(train=rows)
    assert counts(job) == [(500, 8, "ok")]
    assert job.wait()["weights_sha256"] == shared.submit(**keys).wait()["weights_sha256"]


def test_waiting_for_one_job_feeds_another_that_holds_its_worker(cluster):
    cluster.add_workers()
    own = muster.Cluster(cluster.address)
    first, second = (own.submit(train=Points(), target="y", epochs=5) for _ in range(2))
    assert second.wait()["epochs"] == 5
    assert first.status()["state"] == "succeeded"


def test_asking_for_the_status_feeds_the_job(shared):
    job = shared.submit(train=Points(), target="y", epochs=5)
    wait_for(lambda: job.status()["state"] == "succeeded", "the job to end")


def test_a_script_that_ends_feeds_its_job_first(pool):
    script = """
import muster, torch
from torch.utils.data import DataLoader, TensorDataset
loader = DataLoader(TensorDataset(torch.randn(20, 2), torch.randn(20)), 5, num_workers=1)
print(muster.submit(train=loader, target="y", epochs=6).id)
"""
    env = os.environ | {"MUSTER_ADDRESS": pool.address, "PYTHONPATH": str(ROOT / "client/python")}
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert pool.muster("wait", done.stdout.strip(), "--json").finished["steps"] == 24
