"""Datasets that workers stream, and the space that datasets take."""

import json

import pytest
from harness import line_job, wait_for
from large_table import ROWS

FETCHED = ("muster_worker_fetched_bytes_total",)
STORED = ("muster_dataset_bytes",)


@pytest.mark.unsanitized
def test_a_file_sorted_by_label_trains_as_well_as_a_shuffled_copy(pool, large_job):
    def accuracy(overrides):
        run = pool.submit(large_job, overrides)
        assert (run.epochs[0]["num_samples"], run.epochs[0]["ledger"]) == (ROWS, "ok")
        return run.finished["test"]["accuracy"]

    shuffled = accuracy({"data.train": "shuffled"})
    assert 0.5 < shuffled < 0.95
    assert accuracy({}) == pytest.approx(shuffled, abs=0.01)
    assert accuracy({"data.shuffle": False}) < 0.3, "the file's own order does ruin training"


@pytest.mark.unsanitized
def test_workers_get_the_batches_of_one_and_each_fetches_its_share_once(cluster, large_job):
    cluster.add_workers(3)
    # The job ends within its second pass, whose ledger the coordinator works out by itself.
    steps = {"train": {"epochs": 2, "max_steps": 250, "batch_size": 4096}, "data.test": "null"}
    together = cluster.submit(large_job, steps | {"resources.workers": 3})
    whole = cluster.coordinator.metrics()[STORED]
    for worker in cluster.workers:
        assert 0.3 < worker.metrics()[FETCHED] / whole < 0.37
    alone = cluster.submit(large_job, steps)
    assert [epoch["ledger"] for epoch in together.epochs] == ["ok", "ok"]
    losses = [[epoch["train_loss"] for epoch in run.epochs] for run in (together, alone)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.unsanitized
def test_a_streamed_job_loses_workers_and_ends_with_the_same_weights(
    cluster, large_job, tmp_path, shuffle
):
    def passes(step):
        wait_for(lambda: cluster.status(job_id)["step"] > step, f"step {step}")

    (tmp_path / "slow").touch()
    cluster.add_workers(3, traps=tmp_path)
    train = {"epochs": 2, "max_steps": 200, "batch_size": 4096, "reproducible": "true"}
    job = {"train": train, "data.shuffle": shuffle, "model.hidden": [4]}
    job_id = cluster.detach(large_job, job | {"resources.workers": 3, "train.checkpoint.steps": 9})
    passes(20)
    cluster.workers[0].child().kill()
    passes(60)
    for worker in cluster.workers:
        worker.process.kill()
    cluster.add_workers(2)
    cluster.muster("wait", job_id)
    run = cluster.muster("logs", job_id, "--json")
    assert run.events("regrouped")[0]["step"] > 20
    assert run.events("regrouped")[-1]["step"] % 176 > 0, "it went on from within a pass"
    assert (
        run.finished["weights_sha256"] == cluster.submit(large_job, job).finished["weights_sha256"]
    )


@pytest.mark.unsanitized
def test_a_swapped_sample_in_a_streamed_pass_fails_the_job(cluster, large_job):
    cluster.add_workers(fault=f"swap {ROWS} 3")
    run = cluster.submit(large_job, {"train.max_steps": 5}, code=1)
    assert "ledger mismatch: the unfinished pass 1" in run.finished["error"]


def test_unchanged_files_are_not_sent_again_and_keep_their_notices(cluster, tmp_path):
    def submit(**overrides):
        run = cluster.submit(job, overrides, "--dry-run")
        (plan,) = run.lines
        return "not sent again" in run.stderr, plan["spec"]["data"]["train"], plan["notices"]

    job = line_job(tmp_path)
    rows = tmp_path / "line.csv"
    rows.write_text("A title\n" + rows.read_text())
    reused, dataset, notices = submit()
    assert (reused, len(notices)) == (False, 1)
    cluster.coordinator.stop()
    cluster.start_coordinator()
    rows.touch()
    assert submit() == (True, dataset, notices)
    for change in ({"data.train.missing": "[3]"}, {"data.train.text": "[x]"}):
        assert submit(**change)[1] != dataset
    rows.write_text(rows.read_text().replace("2.5", "7.5"))
    assert submit()[1] != dataset


def test_rm_frees_what_no_other_job_uses(cluster, tmp_path):
    def kept():
        return [
            path
            for name in ("datasets", "blobs")
            for path in (cluster.folder / "state" / name).iterdir()
        ]

    job = line_job(tmp_path, 50_000, data={"test": {"fraction": 0.1}}, train={"max_steps": 1})
    first = cluster.detach(job)
    assert "is still queued" in cluster.muster("rm", first, code=2).stderr
    cluster.add_workers()
    second = cluster.submit(job).finished["job_id"]
    stored = cluster.coordinator.metrics()[STORED]
    cluster.muster("rm", first)
    assert "there is no job" in cluster.muster("status", first, code=2).stderr
    assert cluster.coordinator.metrics()[STORED] == stored
    flags = ["--data", tmp_path / "line.csv", "--out", tmp_path / "out.csv", "--json"]
    third = cluster.muster("predict", second, *flags).finished["job_id"]
    removed = cluster.muster("rm", second, third, "--json").lines
    assert sum(line["freed_bytes"] for line in removed) > stored
    assert kept() == []


def test_a_dataset_larger_than_the_coordinators_limit_is_refused(cluster, tmp_path):
    cluster.coordinator.stop()
    cluster.start_coordinator("--dataset-size", "100kB")
    stderr = cluster.submit(line_job(tmp_path, 50_000), code=3).stderr
    assert "does not fit in the coordinator's --dataset-size of 100 kB" in stderr


def test_a_long_upload_shows_its_progress(cluster, postgres, tmp_path):
    query = "SELECT generate_series(1, 1e15::int8) AS x, 0.5 AS y"
    source = json.dumps({"postgres": postgres.url, "query": query})
    client = cluster.start_client("submit", line_job(tmp_path), "--set", f"data.train={source}")
    assert client.stderr.readline().startswith("muster: uploading data.train: ")
