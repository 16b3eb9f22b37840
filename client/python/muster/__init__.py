"""Trains PyTorch models on a Muster cluster, with every sample once per epoch.

with muster.local(workers=2):
    job = muster.submit(model=net, train=rows, target="label", epochs=10)
    for stats in job.epochs():
        print(stats.num_samples, stats.train_loss)
    net.load_state_dict(job.state_dict())
"""

from muster._cluster import Cluster
from muster._errors import BadInput, JobFailed, MusterError, Unreachable
from muster._job import EpochStats, Job
from muster._local import LocalCluster, local, submit
from muster._model import Model, load
from muster._version import VERSION as __version__
from muster._weights import load_state_dict

__all__ = [
    "BadInput",
    "Cluster",
    "EpochStats",
    "Job",
    "JobFailed",
    "LocalCluster",
    "Model",
    "MusterError",
    "Unreachable",
    "__version__",
    "load",
    "load_state_dict",
    "local",
    "submit",
]
