"""Workers and jobs for the stand-in device of tests/stand_in, which they know as cuda."""

from harness import mock_nvml

ON_DEVICE = {"resources.device": "cuda"}
ON_CPU = {"resources.device": "cpu"}


def add_device_workers(cluster, count=1, *, env=(), **options):
    """`env` has settings such as "A=b". Returns the last worker."""
    prefix = [*mock_nvml(), *env]
    flags = ["--device", "cuda"]
    return cluster.add_workers(count, devices="cuda:0", flags=flags, prefix=prefix, **options)


def losses(run):
    """All that it gives: each epoch's, and the test's."""
    names = ("train_loss", "val_loss")
    found = [epoch[name] for epoch in run.standing_epochs for name in names if name in epoch]
    return found + ([run.finished["test"]["loss"]] if "test" in run.finished else [])
