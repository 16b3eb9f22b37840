"""Which workers and devices jobs get. The devices here are the stand-in of tests/stand_in."""

import subprocess

import psutil
import pytest
from harness import BUILD, TIMEOUT, is_gone, line_job, muster, sets, wait_for

pytestmark = pytest.mark.serial

# Its step takes 40 ms for each 20 rows that a worker has to cut.
CRAWL = "crawl 0 2"
LONG = {"train.epochs": 60, "train.batch_size": 20}


def timings(placed):
    return {(each["device"], each["workers"]): each["step_seconds"] for each in placed["timings"]}


def notices(run):
    return " ".join(event["message"] for event in run.events("notice"))


def test_auto_grows_for_as_long_as_that_pays_and_reports_its_timings(cluster, tmp_path):
    cluster.add_workers(2, fault=CRAWL)
    run = cluster.submit(line_job(tmp_path, 40), LONG)
    (placed,) = run.events("placed")
    assert (placed["workers"], placed["device"]) == (2, "cpu")
    assert timings(placed)["cpu", 2] < timings(placed)["cpu", 1]
    assert (run.epochs[0]["workers"], run.finished["workers"]) == (1, 2)
    assert run.finished["placed"]["timings"] == placed["timings"]
    assert {epoch["ledger"] for epoch in run.epochs} == {"ok"}


def test_auto_gives_back_a_worker_that_slows_it(cluster, tmp_path):
    cluster.add_workers(fault=CRAWL)
    slow = cluster.add_workers(fault="crawl 0 10")
    run = cluster.submit(line_job(tmp_path, 40), LONG)
    (placed,) = run.events("placed")
    assert placed["workers"] == run.finished["workers"] == 1
    assert len(placed["timings"]) == 2
    assert run.events("regrouped")[-1]["reason"] == f"worker {slow.name} did not make it faster"
    assert run.events("rewound") == []


def test_auto_tries_a_worker_that_comes_later(cluster, tmp_path):
    cluster.add_workers(fault=CRAWL)
    job_id = cluster.detach(line_job(tmp_path, 40), LONG | {"train.epochs": 10**5})
    wait_for(lambda: cluster.status(job_id)["epoch"] > 10, "some epochs")
    cluster.add_workers(fault=CRAWL)
    wait_for(lambda: len(cluster.status(job_id)["workers"]) == 2, "the job to grow")


@pytest.mark.unsanitized
def test_a_small_model_stays_on_one_worker_and_is_warned_off_more(pool, tmp_path):
    job = line_job(tmp_path, model={"type": "linear"}, train={"epochs": 300})
    run = pool.submit(job)
    assert "too short" in run.events("placed")[0]["reason"]
    assert run.events("regrouped") == []
    assert "Set resources.workers to auto or 1" in notices(
        pool.submit(job, {"resources.workers": 2})
    )
    assert "chose 1 worker on cpu" in pool.muster("submit", job).stdout


def test_an_absent_device_is_an_error_that_lists_what_there_is(cluster, tmp_path):
    job = line_job(tmp_path, resources={"device": "cuda:7"})
    cluster.add_workers(2)
    cluster.add_workers(devices="cuda:0", flags=["--device", "cuda"])
    error = cluster.submit(job, code=2).stderr
    assert "no worker has cuda:7. The cluster has: cpu (2 workers), cuda:0 (1 worker)" in error
    assert "this machine has: cpu" in muster("run", job, "--out", tmp_path / "o", code=2).stderr
    line = [BUILD / "bin/muster-worker", "--coordinator", cluster.address, "--device", "cuda:7"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 2
    assert "there is no cuda:7 here. This machine has: cpu" in done.stderr


@pytest.mark.parametrize(
    ("fault", "device", "engine"), [(None, "cpu", "fused"), (CRAWL, "cuda", "torch")]
)
def test_auto_takes_the_faster_device(cluster, tmp_path, fault, device, engine):
    cluster.add_workers(devices="cuda:0", flags=["--device", "cuda:0"], fault=fault)
    job = line_job(tmp_path, 40, model={"type": "linear"})
    run = cluster.submit(job)
    (placed,) = run.events("placed")
    assert placed["device"] == device == min(timings(placed), key=timings(placed).get)[0]
    assert len(placed["timings"]) == 2
    assert (run.finished["device"], run.finished["engine"]) == (device, engine)
    # The trial leaves no trace.
    plain = cluster.submit(job, {"resources.device": "cpu"})
    assert plain.events("placed") == []
    losses = [[epoch["train_loss"] for epoch in each.epochs] for each in (run, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_a_device_that_is_asked_for_is_kept_with_a_warning_if_it_is_slow(cluster, tmp_path):
    cluster.add_workers()
    cluster.add_workers(devices="cuda:0", flags=["--device", "all"])
    job = line_job(tmp_path, model={"type": "linear"})
    run = cluster.submit(job, {"resources.device": "cuda"}, "--out", tmp_path / "out")
    assert run.finished["device"] == "cuda"
    assert "Set resources.device to auto or cpu" in notices(run)
    flags = ["--data", tmp_path / "line.csv", "--json", "--set", "resources.device=cuda:0"]
    assert cluster.muster("evaluate", run.finished["job_id"], *flags).finished["device"] == "cuda:0"


def test_auto_takes_the_cpu_and_says_so_while_the_gpus_are_busy(cluster, tmp_path):
    cluster.add_workers(devices="cuda:0", flags=["--device", "all"])
    cluster.add_workers()
    job = line_job(tmp_path)
    cluster.wait_until_training(
        cluster.detach(job, {"resources.device": "cuda", "train.epochs": 10**7})
    )
    run = cluster.submit(job)
    assert run.finished["device"] == "cpu"
    assert "too few GPUs are free" in notices(run)


def test_all_runs_a_worker_on_each_device_and_they_survive_each_other(cluster, tmp_path):
    cluster.start_worker(devices="cuda:0 cuda:1", flags=["--device", "all"], fault="crawl 0 0")
    (host,) = cluster.workers

    def devices():
        return sorted(each["device"] for each in cluster.muster("workers", "--json").lines)

    wait_for(lambda: devices() == ["cuda:0", "cuda:1"], "both workers")
    train = {"epochs": 400, "batch_size": 7, "checkpoint": {"steps": 50}}
    job = line_job(tmp_path, train=train, model={"hidden": [8], "dropout": 0.2})
    changes = sets({"resources.device": "cuda", "resources.workers": 2})
    job_id = cluster.muster("submit", job, "--detach", "--json", *changes).lines[0]["job_id"]
    cluster.wait_until_training(job_id)
    host.child().children()[0].kill()
    run = cluster.muster("logs", job_id, "--follow", "--json")
    assert (run.events("regrouped")[0]["workers"], run.events("rewound")) == (1, [])
    assert run.events("checkpoint")
    plain = cluster.submit(job, {"resources.device": "cpu", "resources.workers": 1})
    losses = [[epoch["train_loss"] for epoch in each.epochs] for each in (run, plain)]
    assert losses[0] == pytest.approx(losses[1], abs=2e-3)

    family = psutil.Process(host.process.pid).children(recursive=True)
    assert host.stop() == 0
    assert all(map(is_gone, family))
    assert devices() == []


def test_a_job_outlives_a_worker_that_is_lost_in_its_trial_and_can_be_cancelled_in_one(
    cluster, tmp_path
):
    for _ in range(2):
        cluster.add_workers(devices="cuda:0", flags=["--device", "all"])
    job = line_job(tmp_path, resources={"device": "cuda", "workers": 2})
    for blow in ("kill", "cancel"):
        children = [worker.child() for worker in cluster.workers]
        for child in children:
            child.suspend()
        job_id = cluster.detach(job)
        if blow == "kill":
            children.pop().kill()
            cluster.coordinator.logged("lost: ")
        else:
            cancelling = cluster.start_client("cancel", job_id)
            cluster.muster("wait", job_id, code=4)
            assert cancelling.wait(TIMEOUT) == 0
        for child in children:
            child.resume()
        if blow == "kill":
            assert cluster.muster("wait", job_id, "--json").finished["workers"] == 2
    assert cluster.submit(job).finished["device"] == "cuda"


def test_a_checkpoint_of_a_device_that_runs_ahead_resumes_to_the_same_weights(cluster, tmp_path):
    train = {"epochs": 4, "steps_per_epoch": 1500, "batch_size": 7, "checkpoint": {"steps": 333}}
    job = line_job(tmp_path, train=train, model={"type": "linear"}, resources={"device": "cuda"})
    worker = cluster.add_workers(devices="cuda:0", flags=["--device", "all"])
    want = cluster.submit(job).finished["weights_sha256"]
    job_id = cluster.detach(job)
    wait_for(lambda: cluster.status(job_id).get("checkpoints"), "a checkpoint")
    worker.child().kill()
    run = cluster.muster("logs", job_id, "--follow", "--json")
    assert run.finished["weights_sha256"] == want
    assert all(event["step"] > 0 for event in run.events("rewound"))


def test_bf16_trains_and_its_model_is_used_in_float32(pool, tmp_path):
    job = line_job(tmp_path, 200, train={"precision": "bf16", "epochs": 40})
    rough = pool.submit(job, {"resources.workers": 1})
    exact = pool.submit(job, {"resources.workers": 1, "train.precision": "float32"})
    assert (rough.finished["engine"], exact.finished["engine"]) == ("fused", "fused")
    rounds = "trains in float32" not in rough.stdout
    assert (rough.finished["weights_sha256"] != exact.finished["weights_sha256"]) == rounds
    assert rough.epochs[-1]["train_loss"] == pytest.approx(exact.epochs[-1]["train_loss"], abs=0.01)
    scored = pool.muster(
        "evaluate", rough.finished["job_id"], "--data", tmp_path / "line.csv", "--json"
    )
    assert scored.finished["engine"] == "fused"
