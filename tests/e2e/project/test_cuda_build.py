"""The worker that is built for CUDA, with or without a GPU. `./dev test --cuda` runs these."""

import subprocess

import pytest
from harness import BUILD, TIMEOUT, Server, line_job

pytestmark = pytest.mark.cuda

WORKER = BUILD / "cuda/bin/muster-worker"


def gpus():
    return subprocess.check_output([WORKER, "--list-devices"], text=True, timeout=TIMEOUT).split()


def test_it_links_cuda_cudnn_and_nccl():
    libraries = subprocess.check_output(["ldd", WORKER], text=True)
    assert all(f"{name}.so" in libraries for name in ("libtorch_cuda", "libcudnn", "libnccl"))


def test_an_absent_gpu_is_an_error_about_the_machine_and_not_the_build(cluster):
    line = [WORKER, "--coordinator", cluster.address, "--device", "cuda:99"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 2
    assert f"This machine has: {', '.join(['cpu', *gpus()])}." in done.stderr
    assert "built without CUDA" not in done.stderr


def test_it_trains_as_the_fused_engine_does_on_every_device_that_there_is(cluster, tmp_path):
    devices = gpus() or ["cpu", "cpu"]
    for number, device in enumerate(devices):
        line = [WORKER, "--coordinator", cluster.address, "--device", device, "--threads", 1]
        cluster.workers.append(Server(line, tmp_path / f"{number}.log"))
        cluster.workers[-1].logged("registered")
    job = line_job(tmp_path, 200, model={"dropout": 0.1})
    want = cluster.submit(job, {"resources": "{device: cpu, workers: 1}"})
    kind = devices[0].split(":")[0]
    for workers in {1, len(devices)}:
        got = cluster.submit(
            job, {"resources": f"{{device: {kind}, engine: torch, workers: {workers}}}"}
        )
        losses = [[epoch["train_loss"] for epoch in run.epochs] for run in (got, want)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-3)
