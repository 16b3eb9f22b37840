"""A device that fails, is full or runs out of memory, and what the job's user is told."""

import os
import shlex
import shutil
import subprocess

import pytest
import torch
from device_workers import (
    KIND,
    ON_CPU,
    ON_DEVICE,
    REAL_GPU,
    add_device_workers,
    losses,
    memory_limit,
)
from harness import BUILD, TIMEOUT, Outcome, line_job, sets
from torch import nn
from torch_files import FORMATS, notices, tensor_job


def token_job(folder, bad_row, **settings):
    """One token is past the embedding's size. The trial of the devices takes at most 202 steps."""
    x = torch.randint(10, (900, 3))
    x[bad_row, 1] = 10
    model = nn.Sequential(nn.Embedding(10, 2), nn.Flatten(), nn.Linear(6, 1))
    return tensor_job(folder, model, x, torch.rand(900), train={"batch_size": 4}, **settings)


@pytest.mark.parametrize("form", FORMATS)
def test_a_bad_index_is_the_jobs_error_and_the_next_job_runs(cluster, tmp_path, form):
    add_device_workers(cluster)
    run = cluster.submit(token_job(tmp_path, 899, form=form), ON_DEVICE, code=1)
    assert "out of range" in run.finished["error"]
    assert ("resources.device: cpu" in run.finished["error"]) == (KIND == "cuda")
    assert run.events("rewound") == []
    assert cluster.submit(line_job(tmp_path), ON_DEVICE).finished["device"] == KIND


@pytest.mark.accelerator
def test_the_error_arrives_though_the_group_cannot_be_aborted(cluster, tmp_path):
    add_device_workers(cluster, 2, env=["MUSTER_ABORT_HANGS=1"])
    job = token_job(tmp_path, 899, resources={"workers": 2})
    run = cluster.submit(job, ON_DEVICE, code=1)
    assert "index is out of range" in run.finished["error"]
    assert run.events("regrouped") == []


def test_a_bad_index_in_the_trial_is_explained_by_the_cpu(cluster, tmp_path):
    add_device_workers(cluster)
    error = cluster.submit(token_job(tmp_path, 9), code=1).finished["error"]
    assert "aten.embedding in 0: index out of range" in error


@pytest.mark.stand_in
def test_a_device_that_breaks_is_a_lost_worker_whose_error_is_told(cluster, tmp_path):
    add_device_workers(cluster)
    add_device_workers(cluster, fault="break 20 220")
    train = {"epochs": 48, "batch_size": 4}
    x, y = torch.rand(20, 3), torch.rand(20)
    job = tensor_job(tmp_path, nn.Linear(3, 1), x, y, train=train, resources={"workers": 2})
    run = cluster.submit(job, ON_DEVICE)
    assert "its device failed: " in run.events("regrouped")[0]["reason"]
    assert "uncorrectable ECC error" in run.events("regrouped")[0]["reason"]
    want = cluster.submit(job, ON_CPU | {"resources.workers": 1})
    assert losses(run) == pytest.approx(losses(want), 1e-3)


@pytest.mark.stand_in
def test_a_job_that_loses_every_worker_to_its_device_has_the_error(cluster, tmp_path):
    add_device_workers(cluster, fault="break 20 220")
    train = {"epochs": 48, "batch_size": 4}
    job = tensor_job(tmp_path, nn.Linear(3, 1), torch.rand(20, 3), torch.rand(20), train=train)
    assert "uncorrectable ECC error" in cluster.submit(job, ON_DEVICE, code=1).finished["error"]


@pytest.mark.stand_in
def test_auto_says_why_the_trial_of_a_device_failed(cluster, tmp_path):
    add_device_workers(cluster, env=["MUSTER_DEVICE_BYTES=2000000"])
    run = cluster.submit(line_job(tmp_path, model={"hidden": [600, 600]}, train={"epochs": 1}))
    assert run.finished["device"] == "cpu"
    assert "the trial on cuda:0: the stand-in is out of memory" in notices(run)


@pytest.mark.parametrize("form", [*FORMATS, "built-in"])
@pytest.mark.accelerator
def test_a_batch_that_does_not_fit_is_split_and_gives_the_same_losses(cluster, tmp_path, form):
    width = 40_000 if REAL_GPU else 200  # CUDA's libraries take some hundred megabytes themselves.
    add_device_workers(cluster, env=[memory_limit(15_000 * width)])
    train = {"epochs": 2, "batch_size": 3000}
    if form == "built-in":
        job = line_job(tmp_path, 3000, model={"hidden": [width]}, train=train)
    else:
        model = nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 1))
        job = tensor_job(
            tmp_path, model, torch.rand(3000, 4), torch.rand(3000), form=form, train=train
        )
    run = cluster.submit(job, ON_DEVICE)
    assert "ran out of memory on 3000 samples" in notices(run)
    assert losses(run) == pytest.approx(losses(cluster.submit(job, ON_CPU)), 1e-4)


@pytest.mark.stand_in
def test_nccl_debug_lets_standard_output_into_the_log(cluster, tmp_path):
    quiet = add_device_workers(cluster)
    loud = add_device_workers(cluster, env=["NCCL_DEBUG=INFO"])
    cluster.submit(line_job(tmp_path, resources={"workers": 2}), ON_DEVICE)
    assert ["[Gloo]" in worker.log.read_text() for worker in (quiet, loud)] == [False, True]


@pytest.fixture
def run_with_full(tmp_path):
    """Runs `muster run` on a machine with cuda:0 and cuda:1, where those that match are full."""
    for name in ("muster", "muster-coordinator"):
        shutil.copy(BUILD / "bin" / name, tmp_path)

    def run(pattern, overrides, code=0, prefix=(), env=None):
        (tmp_path / "muster-worker").write_text(
            f"#!/bin/sh\nenv > {shlex.quote(str(tmp_path))}/env\n"
            f'case "$*" in *{pattern}*) export MUSTER_DEVICE_BYTES=0;; esac\n'
            f'MUSTER_DEVICES="cuda:0 cuda:1" exec {BUILD}/tests/muster-faulty-worker "$@"\n'
        )
        (tmp_path / "muster-worker").chmod(0o755)
        line = [*prefix, tmp_path / "muster", "run", line_job(tmp_path), "--json", *sets(overrides)]
        line += ["--out", tmp_path / "out"]
        done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT, env=env)
        assert done.returncode == code, done.stderr
        return Outcome(code, done.stdout, done.stderr)

    return run


@pytest.mark.stand_in
def test_run_goes_on_without_a_full_gpu_unless_it_needs_it(run_with_full):
    run = run_with_full("cuda:0", ON_DEVICE)
    assert run.finished["device"] == "cuda"
    assert "going on without cuda:0" in run.stderr
    assert "out of memory" in run.stderr
    assert "out of memory" in run_with_full("cuda:0", {"resources.device": "cuda:0"}, 3).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to mount a folder")
@pytest.mark.stand_in
def test_run_takes_the_cpu_if_it_asked_for_no_device_and_all_are_full(run_with_full, tmp_path):
    # In a namespace of its own, /dev also has the file that shows NVIDIA's driver.
    real = shlex.quote(str(tmp_path / "dev"))
    script = f"mkdir {real} && mount --rbind /dev {real} && mount -t tmpfs none /dev"
    script += f' && ln -s {real}/* /dev && touch /dev/nvidiactl && exec "$@"'
    run = run_with_full("cuda:", {}, prefix=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert run.finished["device"] == "cpu"
    assert run.stderr.count("going on without cuda:") == 2


@pytest.mark.stand_in
def test_run_passes_on_the_settings_of_the_gpus_libraries(run_with_full, tmp_path):
    names = [
        "PYTORCH_ALLOC_CONF",
        "CUBLAS_LOGINFO_DBG",
        "CUDNN_LOGLEVEL_DBG",
        "NVIDIA_TF32_OVERRIDE",
    ]
    secrets = ["PGPASSWORD", "NVIDIA_API_KEY"]
    run_with_full("nothing", ON_DEVICE, env=os.environ | dict.fromkeys([*names, *secrets], ""))
    passed = {line.partition("=")[0] for line in (tmp_path / "env").read_text().splitlines()}
    assert passed & {*names, *secrets} == {*names}
