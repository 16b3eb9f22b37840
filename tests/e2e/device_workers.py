"""Workers on the device under test, and the settings of jobs for it.

MUSTER_TEST_DEVICE names a real one, as the GPU kit does: cuda:N, or cpu for a rehearsal. Without it
the device is the stand-in of tests/stand_in, which workers and jobs know as cuda.
"""

import os
import secrets
import subprocess

from harness import mock_nvml

DEVICE = os.environ.get("MUSTER_TEST_DEVICE")
KIND = "cpu" if DEVICE == "cpu" else "cuda"
REAL_GPU = DEVICE is not None and KIND == "cuda"
ON_DEVICE = {"resources.device": KIND, "resources.engine": "torch"}
ON_CPU = {"resources.device": "cpu"}


def memory_limit(size):
    """The setting that leaves a worker's device with this many bytes."""
    if not REAL_GPU:
        return f"MUSTER_DEVICE_BYTES={size}"
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    total = int(subprocess.check_output(query).split()[0]) * 2**20
    return f"PYTORCH_CUDA_ALLOC_CONF=per_process_memory_fraction:{size / total:.6f}"


def add_device_workers(cluster, count=1, *, env=(), flags=(), **options):
    """`env` has settings such as "A=b". Returns the last worker."""
    for _ in range(count):
        if DEVICE is None:
            options |= {"devices": "cuda:0", "prefix": [*mock_nvml(), *env]}
        else:  # NCCL takes two ranks on one GPU if they seem to be on two hosts.
            host = f"NCCL_HOSTID={secrets.token_hex(8)}"
            options["prefix"] = ["env", host, "NCCL_IB_DISABLE=1", "NCCL_MNNVL_ENABLE=0", *env]
        worker = cluster.add_workers(flags=["--device", DEVICE or KIND, *flags], **options)
    return worker


def losses(run):
    """All that it gives: each epoch's, and the test's."""
    names = ("train_loss", "val_loss")
    found = [epoch[name] for epoch in run.standing_epochs for name in names if name in epoch]
    return found + ([run.finished["test"]["loss"]] if "test" in run.finished else [])
