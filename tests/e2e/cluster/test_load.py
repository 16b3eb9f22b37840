"""One coordinator under many workers, jobs and clients."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import BUILD, line_job, wait_for

WORKERS, CLIENTS, ROUNDS, JOBS_PER_ROUND = 200, 50, 4, 250


@pytest.mark.serial
@pytest.mark.unsanitized
def test_200_workers_1000_jobs_and_50_clients_leave_the_coordinator_flat(cluster, tmp_path):
    arguments = [BUILD / "tests/muster-simulated-workers", cluster.address, str(WORKERS)]
    cluster.clients.append(subprocess.Popen(arguments))
    coordinator = psutil.Process(cluster.coordinator.process.pid)

    def workers():
        return cluster.coordinator.metrics()["muster_workers",]

    wait_for(lambda: workers() == WORKERS, "the workers")
    (tmp_path / "long").mkdir()
    stuck = cluster.start_client("submit", line_job(tmp_path / "long", train={"epochs": 20_000}))
    job = line_job(tmp_path, resources={"workers": 4})
    figures = []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for _ in range(ROUNDS):
            runs = clients.map(lambda _: cluster.submit(job), range(JOBS_PER_ROUND))
            assert [len(run.epochs) for run in runs] == [10] * JOBS_PER_ROUND
            figures.append(
                {
                    "megabytes": coordinator.memory_info().rss >> 20,
                    "threads": coordinator.num_threads(),
                    "descriptors": coordinator.num_fds(),
                    "series": len(cluster.coordinator.metrics()),
                }
            )
    print(*figures, sep="\n")
    assert stuck.poll() is None, "it never read its events, and held nobody up"
    assert cluster.coordinator.metrics()["muster_jobs", "succeeded"] == 1001
    assert workers() == WORKERS
    assert "lost" not in cluster.coordinator.log.read_text()
    # A leak of one thread or descriptor, or of 40 kB, for each job would exceed these.
    first, last = figures[0], figures[-1]
    assert last["megabytes"] < first["megabytes"] + 30
    assert max(last["threads"], first["threads"]) < WORKERS + CLIENTS + 50
    assert last["descriptors"] < first["descriptors"] + CLIENTS
    assert last["series"] == first["series"]
