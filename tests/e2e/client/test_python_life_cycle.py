"""A job's life cycle in Python: folders, weights, interrupts, resuming and predictions."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
import torch
from harness import MUSTER, ROOT, TIMEOUT, wait_for
from jupyter_client.manager import start_new_kernel
from torch import nn
from torch.optim import SGD, lr_scheduler
from torch.utils.data import DataLoader, Sampler, TensorDataset

import muster

X = torch.randn(48, 4, generator=torch.Generator().manual_seed(0))
PAIRS = TensorDataset(X, X[:, :3].argmax(1))
ENDLESS = 10_000_000
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(ROOT / "client/python"),
    "PATH": f"{MUSTER.parent}:{os.environ['PATH']}",
}


@pytest.fixture
def shared(pool):
    return muster.Cluster(pool.address, program=MUSTER)


def network(seed=0):
    """Its first layer is frozen, and the same for every seed."""
    torch.manual_seed(0)
    frozen = nn.Linear(4, 64).requires_grad_(False)
    torch.manual_seed(seed)
    return nn.Sequential(frozen, nn.Tanh(), nn.Linear(64, 3))


def assert_equal(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_out_is_a_whole_results_folder_that_grows_while_python_does_nothing(shared, tmp_path):
    job = shared.submit(model=network(), train=PAIRS, validation=0.25, epochs=3, out=tmp_path)
    wait_for((tmp_path / "model.json").exists, "the model")
    weights = job.state_dict()
    names = {"checkpoint.bin", "events.jsonl", "report.html", "tensorboard"}
    assert names < {path.name for path in tmp_path.iterdir()}
    assert list(pd.read_csv(tmp_path / "metrics.csv")["epoch"]) == [1, 2, 3]
    assert_equal(muster.load_state_dict(tmp_path), weights)
    assert_equal(muster.load_state_dict(tmp_path, "last"), weights)
    assert_equal(muster.load(tmp_path, program=MUSTER).predict(X), job.predict(X))

    job.resume(epochs=5).wait()
    assert list(pd.read_csv(tmp_path / "metrics.csv")["epoch"]) == [1, 2, 3, 4, 5]
    assert_equal(muster.load_state_dict(tmp_path), job.state_dict())


def test_a_folder_that_cannot_be_had_is_refused_and_leaves_no_job_running(shared, pool, tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(muster.BadInput, match=r"^out: .*metrics.csv"):
        shared.submit(model=network(), train=PAIRS, epochs=ENDLESS, out=tmp_path)
    assert pool.muster("list", "--json").lines[-1]["state"] == "cancelled"
    assert (tmp_path / "metrics.csv").read_text() == "mine"


@pytest.mark.parametrize("form", [lambda net: net, torch.jit.script])
def test_weights_can_be_had_while_a_job_runs_and_once_it_is_cancelled(shared, form):
    net = network()
    keys = {"validation": PAIRS, "keep_best": "accuracy", "ema": 0.99, "epochs": ENDLESS}
    job = shared.submit(model=form(net), train=PAIRS, **keys)
    early = job.state_dict("last")
    wait_for(lambda: not job.state_dict("last")["2.bias"].equal(early["2.bias"]), "more steps")
    assert job.status()["state"] == "running"
    job.cancel()
    with pytest.raises(muster.JobFailed, match=r'cancelled; state_dict\("last"\)'):
        job.state_dict()
    sets = [shared.job(job.id).state_dict(which) for which in ("last", "best", "ema")]
    for weights in sets:
        assert weights["0.weight"].equal(net[0].weight)
        net.load_state_dict(weights)
    assert not sets[0]["2.bias"].equal(sets[2]["2.bias"])
    net.load_state_dict(sets[1])
    best = max(e["validation"]["accuracy"] for e in job.events() if e["event"] == "epoch")
    assert (net(X).argmax(1) == PAIRS.tensors[1]).float().mean() == pytest.approx(best)


def test_weights_that_a_job_does_not_keep_are_refused(shared):
    job = shared.submit(train=PAIRS, epochs=1)
    for which, message in (("best", "keep_best"), ("ema", "needs ema"), ("first", '"last"')):
        with pytest.raises(muster.BadInput, match=message):
            job.state_dict(which)


def scheduled(net, **keys):
    optimizer = SGD(net[2].parameters(), 0.5, 0.9)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.7)
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)
    return {"model": net, "scheduler": scheduler, "loss": loss, "workers": 1, "ema": 0.5} | keys


@pytest.mark.parametrize("train", [PAIRS, DataLoader(PAIRS, 16)])
def test_a_job_is_extended_along_its_scheduler_here_or_from_its_folder(shared, tmp_path, train):
    whole = shared.submit(**scheduled(network(), train=train, epochs=6)).state_dict()
    job = shared.submit(**scheduled(network(), train=train, epochs=2, out=tmp_path))
    job.wait()
    with pytest.raises(muster.BadInput, match=r"read for 2 epochs.*Pass scheduler="):
        shared.job(job.id).resume(epochs=4, train=None if train is PAIRS else train)
    with pytest.raises(muster.BadInput, match=r"^lr: "):
        job.resume(epochs=4, lr=0.1)
    assert job.resume(epochs=4).wait()["epochs"] == 4

    again = {"train": train, "epochs": 6, "out": tmp_path, "resume": True}
    with pytest.raises(muster.BadInput, match=r"^resume: .*the loss"):
        shared.submit(**scheduled(network(), **again) | {"loss": nn.CrossEntropyLoss()})
    later = shared.submit(**scheduled(network(seed=1), **again))
    assert [stats.epoch for stats in later.epochs()] == [5, 6]
    assert_equal(later.state_dict(), whole)


def test_a_new_scheduler_takes_over_unless_its_optimizer_is_another(shared):
    net = network()
    job = shared.submit(**scheduled(net, train=PAIRS, epochs=2))
    job.wait()

    def halving(**settings):
        return lr_scheduler.StepLR(SGD(net[2].parameters(), 0.8, 0.9, **settings), 1, 0.5)

    with pytest.raises(muster.BadInput, match="differs from the job's in its weight_decay"):
        job.resume(epochs=4, scheduler=halving(weight_decay=0.1))
    rates = [stats.lr for stats in job.resume(epochs=4, scheduler=halving()).epochs()]
    assert rates == pytest.approx([0.5, 0.35, 0.2, 0.1])


class Rotating(Sampler):
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(torch.arange(len(X)).roll(5 * self.epoch).tolist())


def test_a_script_that_resumes_tells_its_sampler_the_right_pass(shared, tmp_path):
    def train(seed, **keys):
        loader = DataLoader(PAIRS, 16, sampler=Rotating())
        return shared.submit(model=torch.jit.script(network(seed)), train=loader, workers=1, **keys)

    train(0, epochs=2, out=tmp_path).wait()
    resumed = train(1, epochs=4, out=tmp_path, resume=True)
    assert_equal(resumed.state_dict(), train(0, epochs=4).state_dict())


def test_a_prediction_feeds_the_jobs_that_hold_its_workers():
    with muster.local(1, program=MUSTER):
        first, second = (muster.submit(train=PAIRS, epochs=epochs) for epochs in (1, 30))
        assert first.predict(X).shape == (48, 3)
        assert second.status()["state"] == "succeeded"


def test_a_job_keeps_all_that_it_trained_when_its_cluster_ends(tmp_path):
    net = network()
    with muster.local(1, program=MUSTER):
        done = muster.submit(model=net, train=PAIRS, epochs=2)
        done.wait()
        unfinished = muster.submit(model=net, train=PAIRS, epochs=ENDLESS)
        next(unfinished.epochs())
    net.load_state_dict(unfinished.state_dict("last"))
    net.load_state_dict(done.state_dict())
    torch.testing.assert_close(done.predict(X), net(X))
    done.save(tmp_path)
    assert_equal(muster.load_state_dict(tmp_path), done.state_dict())


SET_UP = """
import muster, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
x = torch.randn(64, 4)
loader = DataLoader(TensorDataset(x, x[:, :3].argmax(1)), 16)
net = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
def submit(**keys):
    optimizer = torch.optim.AdamW(net.parameters(), 0.01)
    loss = nn.CrossEntropyLoss()
    return muster.submit(model=net, train=loader, loss=loss, optimizer=optimizer, **keys)
"""
TRAIN = "job = submit(epochs={epochs}); [print('epoch', flush=True) for _ in job.epochs()]"


@contextmanager
def python(code, folder):
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    # A shell's background job inherits a SIGINT that is ignored.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    arguments = [sys.executable, "-c", listen + SET_UP + code]
    with subprocess.Popen(arguments, cwd=folder, env=ENVIRONMENT, text=True, **pipes) as script:
        try:
            yield script
        finally:
            script.kill()


@pytest.mark.parametrize("start", ["with muster.local(1): ", "muster.local(1); "])
def test_an_interrupted_script_leaves_its_checkpoint(tmp_path, start):
    with python(start + TRAIN.format(epochs=ENDLESS), tmp_path) as script:
        script.stdout.readline()
        script.send_signal(signal.SIGINT)
        errors = script.communicate(timeout=TIMEOUT)[1]
    [folder] = (tmp_path / "muster-results").iterdir()
    assert f"saved in {folder}" in errors
    assert set(muster.load_state_dict(folder, "last")) == {
        "0.weight",
        "0.bias",
        "2.weight",
        "2.bias",
    }


MANY_INTERRUPTS = """
import random
muster.local(1)
whole = submit(epochs=150).state_dict()
job = submit(epochs=150, progress=True)
signal.signal(signal.SIGALRM, signal.default_int_handler)
interrupts = 0
while interrupts < 25 and job.status()["state"] != "succeeded":
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.03))
        job.wait()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        interrupts += 1
torch.testing.assert_close(job.state_dict(), whole, rtol=0, atol=0)
print(interrupts)
"""


def test_interrupts_at_any_moment_change_no_weight(tmp_path):
    with python(MANY_INTERRUPTS, tmp_path) as script:
        printed, errors = script.communicate(timeout=TIMEOUT)
    assert script.returncode == 0, errors[-3000:]
    assert int(printed) > 5


def test_a_script_that_ends_without_waiting_still_fills_its_folder(tmp_path):
    with python("muster.local(1); submit(epochs=30, out='out')", tmp_path) as script:
        assert script.communicate(timeout=TIMEOUT) == ("", "")
    assert len(pd.read_csv(tmp_path / "out/metrics.csv")) == 30
    assert (tmp_path / "out/model.safetensors").exists()


class Notebook:
    """A Jupyter kernel, which listens on loopback."""

    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=folder, env=ENVIRONMENT)
        self.shown = ""

    def run(self, code, interrupt_at=None):
        """Returns the name of the cell's exception, or None."""
        self.shown = ""

        def show(message):
            nonlocal interrupt_at
            self.shown += message["content"].get("text", "")
            self.shown += "\n".join(message["content"].get("traceback", ()))
            if interrupt_at and interrupt_at in self.shown:
                interrupt_at = None
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            code, timeout=TIMEOUT, output_hook=show, stop_on_error=False
        )
        return reply["content"].get("ename")


@pytest.mark.parametrize("start", ["with muster.local(2): ", "muster.local(2); "])
def test_a_notebook_interrupts_reads_the_weights_resumes_and_predicts(tmp_path, start):
    notebook = Notebook(tmp_path)
    try:
        assert notebook.run(SET_UP) is None
        training = start + "job = submit(epochs=400); job.wait()"
        assert notebook.run(training, interrupt_at="/400, loss") == "KeyboardInterrupt"
        assert "/1600" in notebook.shown, "the bar shows the steps"
        for cell in (
            "first = net[0].bias.clone(); net.load_state_dict(job.state_dict('last'))",
            "assert not first.equal(net[0].bias) and job.status()['step'] < 1600",
            "assert job.resume().wait()['steps'] == 1600",
            "assert {stats.epoch for stats in job.epochs()} == set(range(1, 401))",
            "net.load_state_dict(job.state_dict())",
            "torch.testing.assert_close(job.predict(x), net(x))",
            "assert net(x).argmax(1).equal(x[:, :3].argmax(1))",
        ):
            assert notebook.run(cell) is None, notebook.shown
    finally:
        notebook.client.stop_channels()
        notebook.manager.shutdown_kernel()
