"""A compressed exchange gives on a device what it gives on the CPU."""

import pytest
from device_workers import ON_CPU, ON_DEVICE, losses
from exchange_jobs import LOW_RANK, TWO, users_job, wide_job
from torch_files import assert_same_weights, trained


def test_a_device_makes_the_same_steps_as_the_cpu(device_pool, tmp_path):
    model, job = users_job(tmp_path, exchange=LOW_RANK, epochs=2)
    for name, where in (("cpu", ON_CPU), ("device", ON_DEVICE)):
        device_pool.submit(job, where | TWO, "--out", tmp_path / name)
    assert_same_weights(trained(model, tmp_path / "device"), trained(model, tmp_path / "cpu"))
    for exchange in ("bf16", LOW_RANK):
        job = wide_job(tmp_path, exchange=exchange, epochs=2)
        want = losses(device_pool.submit(job, ON_CPU | TWO | {"resources.engine": "torch"}))
        assert losses(device_pool.submit(job, ON_DEVICE | TWO)) == pytest.approx(want, rel=1e-2)
