"""Networks that split. Each job must end with the weights of an undisturbed run."""

from contextlib import closing

import pytest
from chaos import undisturbed, write_inputs
from harness import Cluster, wait_for
from network import Network


class Scene:
    """A slow job whose ranks 0, 1, ... are on the hosts 1, 2, ..."""

    def __init__(self, network, cluster, folder):
        self.network, self.cluster, self.folder = network, cluster, folder

    def start(self, hosts, workers):
        (self.folder / "slow").touch()
        for host in range(1, hosts + 1):
            self.cluster.add_workers(traps=self.folder, prefix=self.network.on(host))
        job = write_inputs(self.folder, "mlp", reproducible=True)
        self.job_id = self.cluster.detach(job, {"resources.workers": workers})
        self.cluster.wait_until_training(self.job_id)

    def trains_on(self, *hosts):
        def status():
            return self.cluster.status(self.job_id)

        names = [self.cluster.workers[host - 1].name for host in hosts]
        wait_for(lambda: status().get("workers") == names, f"{names} to be the members")
        step = status()["step"]
        wait_for(lambda: status()["step"] > step + 2, "more steps")

    def finish(self):
        (self.folder / "slow").unlink(missing_ok=True)
        self.cluster.muster("wait", self.job_id)
        run = self.cluster.muster("logs", self.job_id, "--json")
        assert run.finished["weights_sha256"] == undisturbed("mlp").finished["weights_sha256"]
        assert [epoch["epoch"] for epoch in run.standing_epochs] == list(range(1, 161))
        return run


@pytest.fixture
def scene(tmp_path):
    with closing(Network(4)) as network:
        options = {"host": network.address(0), "prefix": network.on(0)}
        with closing(Cluster(tmp_path, "--worker-timeout", 1, **options)) as cluster:
            yield Scene(network, cluster, tmp_path)


@pytest.mark.parametrize(
    ("hosts", "cut", "left"), [(2, (1, 2), [1]), (3, (1, 3), [1, 2]), (3, (1, 2), [1])], ids=str
)
def test_workers_that_cannot_reach_each_other_go_on_with_fewer(scene, hosts, cut, left):
    scene.start(hosts, hosts)
    scene.network.cut(*cut)
    scene.trains_on(*left)
    run = scene.finish()
    assert "could not reach each other" in run.events("regrouped")[0]["reason"]
    assert run.events("rewound") == []


def test_a_worker_cut_off_from_the_coordinator_is_dropped_and_returns_fresh(scene):
    scene.start(3, 3)
    scene.network.cut(0, 1)
    scene.trains_on(2, 3)
    scene.network.heal(0, 1)
    scene.trains_on(2, 3, 1)
    run = scene.finish()
    assert (run.finished["workers"], run.events("rewound")) == (3, [])


@pytest.mark.unsanitized
def test_a_group_that_trains_on_alone_cannot_disturb_the_one_that_replaced_it(scene):
    scene.start(3, 2)
    for host in (1, 2):
        scene.network.cut(0, host)
    scene.trains_on(3)
    for host in (1, 2):
        scene.network.heal(0, host)
    for worker in scene.cluster.workers[:2]:
        assert int(worker.logged(r"left the job at step (\d+)")) > 0
    assert scene.finish().events("regrouped")[0]["members"] == [scene.cluster.workers[2].name]


def test_a_job_that_needs_both_sides_waits_and_says_why(scene):
    scene.start(2, "{min: 2}")
    scene.network.cut(1, 2)
    reason = wait_for(lambda: scene.cluster.status(scene.job_id).get("reason"), "the job to wait")
    assert reason == "it needs 2 workers, and the cluster has 1 that can reach each other"
    scene.cluster.add_workers(traps=scene.folder, prefix=scene.network.on(3))
    assert scene.finish().finished["workers"] == 2
