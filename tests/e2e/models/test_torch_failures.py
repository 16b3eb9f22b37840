"""Users' models that are wrong, and faults while they train."""

import json
import zipfile
from contextlib import closing

import pytest
import torch
from harness import Cluster, line_job, next_event, wait_for
from torch import nn
from torch_files import FORMATS, export, notices, tensor_job

from bench.peers import networks


def line_tensors(count=12):
    x = torch.randn(count, 4)
    return x, x.sum(1)


def error_of(cluster, job, overrides=None):
    run = cluster.submit(job, overrides, code=1)
    assert run.epochs == []
    return run.finished["error"]


def edit_graph(path, edit):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (name,) = (name for name in files if name.endswith("models/model.json"))
    graph = json.loads(files[name])
    edit(graph)
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in (files | {name: json.dumps(graph)}).items():
            archive.writestr(each, content)


@torch.library.custom_op("mine::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


double.register_fake(torch.empty_like)


class Custom(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(torch.ops.mine.double(x), self.weight)


@pytest.mark.parametrize("form", FORMATS)
def test_an_operator_that_the_workers_lack_is_refused_by_name(pool, tmp_path, form):
    error = error_of(pool, tensor_job(tmp_path, Custom(4, 1), *line_tensors(), form=form))
    assert "model.path: " in error
    assert "mine.double" in error.replace("::", ".")


def test_files_that_cannot_run_are_refused_with_what_to_do(pool, tmp_path):
    x, y = line_tensors()
    model = nn.Linear(4, 1)
    job = tensor_job(tmp_path, model, x, y, both_modes=False)
    path = tmp_path / "net.pt2"
    edit_graph(path, lambda graph: graph["schema_version"].update(major=9))
    assert "schema version 9, from PyTorch 2.10" in error_of(pool, job)
    torch.export.save(torch.export.export(model, (x[:1],)), path)
    assert "fixed to a batch of 1. Export it with" in error_of(pool, job)
    torch.export.save(export(model, x, batch=torch.export.Dim("batch", min=8)), path)
    assert "does not take batches of every size" in error_of(pool, job)
    path.write_bytes(path.read_bytes()[:500])
    assert "the file is damaged" in error_of(pool, job)
    torch.save(model.state_dict(), path)
    assert "as one from torch.save does not" in error_of(pool, job)
    path.write_text("import torch")
    assert "is not from torch.export.save" in pool.submit(job, code=2).stderr


@pytest.mark.parametrize(
    ("form", "inputs", "expected"),
    [
        (
            "pt2",
            {"shape": [2, 2]},
            'as float32 [batch, 4], but the job gives it column "x" as float32 [batch, 2, 2]',
        ),
        ("pt2", {"dtype": "int64"}, 'but the job gives it column "x" as int64 [batch, 4]'),
        (
            "script",
            {"shape": [2, 2]},
            'fails on 3 samples of column "x" as float32 [batch, 2, 2]: mat1 and mat2',
        ),
        ("script", {"dtype": "int64"}, "int64 [batch, 4]: mat1 and mat2 must have the same dtype"),
        ("script", {"shape": [1, 4]}, "returns the shape [3, 1, 3], but the job needs [3, 4]"),
    ],
)
def test_a_trial_batch_turns_a_wrong_shape_or_type_into_one_line(
    pool, tmp_path, form, inputs, expected
):
    x, y = torch.ones(6, 4), torch.arange(6) % 4
    job = tensor_job(tmp_path, nn.Linear(4, 3), x, y, form=form)
    error = error_of(pool, job, {"model.inputs": json.dumps([{"column": "x", **inputs}])})
    assert expected in error
    assert "\n" not in error


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"model.path": "null"}, "model.path: is required"),
        ({"model.path": "absent.pt2"}, "absent.pt2"),
        ({"model.type": "mlp"}, "model.path: applies only to type: torch"),
        ({"model.hidden": 3}, "model.hidden: applies only to type: mlp"),
        ({"model.inputs": "[z]"}, 'model.inputs: there is no column "z"'),
        ({"model.inputs": "[x, y]"}, "holds the target"),
        ({"model.inputs": "[{column: x, shape: [3, 3]}]"}, 'takes 9 values, but column "x" has 4'),
        (
            {"model.inputs": "[{column: x, dtype: int64}]"},
            'row 1, column "x": the dtype int64 takes whole',
        ),
        ({"model.inputs": "[{column: x, dtype: float}]"}, 'unknown value "float"'),
        ({"data.ignore": "[x]"}, "data.ignore: applies only to a job without model.inputs"),
        ({"resources.engine": "fused"}, "fused runs the built-in models alone"),
        ({"train.micro_batch_size": 0}, "must be at least 1"),
    ],
)
def test_bad_keys_make_no_job(pool, tmp_path, overrides, expected):
    job = tensor_job(tmp_path, nn.Linear(4, 1), *line_tensors(), form="script")
    assert expected in pool.submit(job, overrides, code=2).stderr


class Restless(nn.Linear):
    def forward(self, x):
        with torch.no_grad():
            self.bias.add_(x.mean())
        return nn.functional.linear(x, self.weight, self.bias)


@pytest.mark.parametrize("form", FORMATS)
def test_a_model_that_writes_to_a_parameter_is_refused(pool, tmp_path, form):
    job = tensor_job(tmp_path, Restless(4, 1), *line_tensors(), form=form)
    assert 'changes its parameter "bias"' in error_of(pool, job)


def test_a_model_saved_in_eval_mode_gets_a_notice(pool, tmp_path):
    model = nn.Sequential(nn.Dropout(), nn.Linear(4, 1)).eval()
    assert "saved in eval mode" in notices(
        pool.submit(tensor_job(tmp_path, model, *line_tensors()))
    )


def test_a_coordinator_can_turn_users_models_off_even_for_waiting_jobs(cluster, tmp_path):
    job = tensor_job(tmp_path, nn.Linear(4, 1), *line_tensors(), form="script")
    job_id = cluster.detach(job)
    cluster.coordinator.stop()
    cluster.start_coordinator("--no-user-models")
    assert "--no-user-models" in cluster.submit(job, code=2).stderr
    assert "--no-user-models" in cluster.status(job_id)["result"]["error"]
    assert "--no-user-models" in cluster.muster("resume", job_id, code=2).stderr
    cluster.add_workers()
    assert cluster.submit(line_job(tmp_path)).finished["state"] == "succeeded"


class Unruly(nn.Module):
    """Behaves on the trial batch's zeros."""

    def __init__(self, vice):
        super().__init__()
        self.layer = nn.Linear(4, 1)
        self.vice = vice

    def forward(self, x):
        if bool(x.ne(0).any()):
            if self.vice == "greed":
                x = x + torch.ones([1 << 46]).sum()
            if self.vice == "crash":  # It reads far beyond the tensor's memory.
                x = x + torch.ops.aten._reshape_alias(x, [2], [1 << 44]).sum()
            while self.vice == "hang":
                x = x.cos()
        return self.layer(x)


@pytest.mark.unsanitized
@pytest.mark.parametrize("vice", ["greed", "crash", "hang"])
def test_an_unruly_model_fails_only_its_own_job(tmp_path_factory, tmp_path, vice):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), "--worker-timeout", 1)) as cluster:
        cluster.add_workers()
        job = tensor_job(tmp_path, Unruly(vice), *line_tensors(), form="script")
        if vice == "hang":
            job_id = cluster.detach(job)
            busy = cluster.workers[0].child()
            start = busy.cpu_times().user
            wait_for(lambda: busy.cpu_times().user > start + 1, "the model to spin")
            cluster.muster("cancel", job_id)
            assert cluster.status(job_id)["state"] == "cancelled"
        else:
            assert {"greed": "memory", "crash": "killed by signal"}[vice] in error_of(cluster, job)
        assert cluster.submit(line_job(tmp_path)).finished["state"] == "succeeded"


@pytest.mark.parametrize("form", FORMATS)
def test_a_killed_worker_costs_one_step_and_no_bit(cluster, tmp_path, form):
    traps = tmp_path / "traps"
    traps.mkdir()
    victim = cluster.add_workers(traps=traps)
    cluster.add_workers(traps=traps)
    x, y = torch.rand(64, 1, 8, 8), torch.arange(64) % 10
    train = {"epochs": 25, "batch_size": 16, "reproducible": True}
    job = tensor_job(tmp_path, networks.cnn(0.3), x, y, form=form, train=train)
    undisturbed = cluster.submit(job).finished["weights_sha256"]

    (traps / "slow").touch()
    client = cluster.start_client("submit", job, "--set", "resources.workers=2")
    job_id = next_event(client, "epoch")["job_id"]
    victim.child().kill()
    wait_for(lambda: "joined" in cluster.muster("logs", job_id).stdout, "its replacement")
    (traps / "slow").unlink()
    assert next_event(client, "finished")["weights_sha256"] == undisturbed
    run = cluster.muster("logs", job_id, "--json")
    assert "was lost" in run.events("regrouped")[0]["reason"]
    assert (run.events("rewound"), cluster.status(job_id)["attempt"]) == ([], 1)
    assert [(epoch["num_samples"], epoch["ledger"]) for epoch in run.epochs] == [(64, "ok")] * 25


def test_a_worker_killed_between_buckets_leaves_the_others_whole(cluster, tmp_path):
    victim = cluster.add_workers(3)
    layers = [nn.Linear(4, 1100), nn.BatchNorm1d(1100), *(nn.Linear(1100, 1100) for _ in range(3))]
    train = {"epochs": 12, "batch_size": 12, "optimizer": {"lr": 1e-5}}
    model = nn.Sequential(*layers, nn.Linear(1100, 1))
    job = tensor_job(
        tmp_path, model, *line_tensors(36), form="script", train=train, resources={"workers": 3}
    )
    client = cluster.start_client("submit", job)
    next_event(client, "epoch")
    victim.child().kill()
    assert "was lost" in next_event(client, "regrouped")["reason"]
    # The coordinator fails a job whose members end with different weights.
    assert next_event(client, "finished")["state"] == "succeeded"
