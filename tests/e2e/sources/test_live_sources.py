"""Sources that are read while their jobs train: for each pass, or as a stream."""

import json
import signal
import sys
from contextlib import closing

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import (
    TIMEOUT,
    Cluster,
    csv_text,
    is_gone,
    line_job,
    line_rows,
    muster,
    next_event,
    wait_for,
    write_job,
)

# Prints points on a line: as many as its argument says, or for ever. It notes each of its runs.
POINTS = """
import itertools, os, sys
with open("runs", "a") as runs:
    print(os.getpid(), file=runs)
print("id,x,y")
for i in itertools.islice(itertools.count(), int(sys.argv[1]) if sys.argv[1:] else None):
    print(f"{i},{i % 97 / 97},{i % 97 / 50 + 0.25}")
"""
STEADY = {"reproducible": True, "batch_size": 7, "optimizer": {"type": "sgd", "lr": 0.01}}


def points(folder, rows=""):
    (folder / "points.py").write_text(POINTS)
    return {"command": f"{sys.executable} points.py {rows}"}


def runs(folder):
    return [int(line) for line in (folder / "runs").read_text().split()]


def live_job(folder, source, read, *, data=None, **sections):
    data = {"train": source, "target": "y", "features": ["x"], "read": read, **(data or {})}
    return write_job(folder, data=data, model={"type": "linear"}, **sections)


def counts(run):
    return [(e["num_samples"], e["batch_count"], e["ledger"]) for e in run.standing_epochs]


def weights(run):
    return run.finished["weights_sha256"]


def notices(run):
    return " ".join(event["message"] for event in run.events("notice"))


def test_each_epoch_gets_the_rows_of_a_growing_table(pool, postgres, tmp_path):
    postgres.sql(
        "CREATE TABLE growing AS SELECT i AS x, 2.5 * i AS y FROM generate_series(1, 100) i"
    )
    source = {"postgres": postgres.url, "query": "SELECT * FROM growing"}
    job = live_job(tmp_path, source, "each_pass", train={"epochs": 10**6})
    client = pool.start_client("submit", job)
    seen = []
    for rows in (100, 130, 160):
        while (epoch := next_event(client, "epoch"))["num_samples"] < rows:
            seen.append(epoch)
        assert epoch["num_samples"] == rows
        postgres.sql("INSERT INTO growing SELECT i, 2.5 * i FROM generate_series(1, 30) i")
    assert {(e["num_samples"], e["batch_count"], e["ledger"]) for e in seen} <= {
        (100, 2, "ok"),
        (130, 3, "ok"),
    }
    client.send_signal(signal.SIGINT)
    assert next_event(client, "finished")["state"] == "cancelled"


def test_rows_that_do_not_change_train_to_the_bits_of_one_reading(pool, tmp_path):
    job = live_job(tmp_path, points(tmp_path, 50), "each_pass", train={"epochs": 4, **STEADY})
    one, three = (pool.submit(job, {"resources.workers": count}) for count in (1, 3))
    assert len(runs(tmp_path)) == 2 * 4
    assert counts(three) == [(50, 8, "ok")] * 4
    assert weights(one) == weights(three) == weights(pool.submit(job, {"data.read": "once"}))


@pytest.mark.unsanitized
@pytest.mark.parametrize("shuffle", [True, False])
def test_a_reading_too_large_to_hold_trains_as_if_read_once(pool, tmp_path, shuffle):
    rows, width = 70_000, 1000  # 280 MB once encoded.
    lists = pa.FixedSizeListArray.from_arrays(
        np.random.default_rng(0).integers(0, 9, rows * width, np.uint8), width
    )
    pq.write_table(pa.table({"x": lists, "y": np.arange(rows) % 7 / 7}), tmp_path / "wide.parquet")
    train = {"reproducible": True, "batch_size": 500, "steps_per_epoch": 100, "epochs": 3}
    job = live_job(tmp_path, "wide.parquet", "each_pass", data={"shuffle": shuffle}, train=train)
    live, once = pool.submit(job, {"resources.workers": 2}), pool.submit(job, {"data.read": "once"})
    assert counts(live) == counts(once)
    assert weights(live) == weights(once)


def test_epochs_of_steps_cross_passes_as_if_read_once(pool, tmp_path):
    train = {"epochs": 40, "steps_per_epoch": 11, "checkpoint": {"steps": 5}, **STEADY}
    job = live_job(tmp_path, points(tmp_path, 30), "each_pass", train=train)
    live, once = pool.submit(job), pool.submit(job, {"data.read": "once"})
    assert counts(live) == counts(once)
    assert weights(live) == weights(once)


def test_a_glob_takes_new_files_but_not_those_that_are_held_out(pool, tmp_path):
    for name in ("a", "val1"):
        (tmp_path / f"{name}.csv").write_text(line_rows(10))
    data = {"validation": "val*.csv"}
    client = pool.start_client(
        "submit", live_job(tmp_path, "*.csv", "each_pass", data=data, train={"epochs": 10**6})
    )
    assert next_event(client, "epoch")["num_samples"] == 10
    for name, rows in (("val2", 100), ("b", 5)):
        (tmp_path / "new").write_text(line_rows(rows))
        (tmp_path / "new").rename(tmp_path / f"{name}.csv")
    while (epoch := next_event(client, "epoch"))["num_samples"] == 10:
        pass
    assert (epoch["num_samples"], epoch["validation"]["num_samples"]) == (15, 10)
    client.terminate()
    assert next_event(client, "finished")["state"] == "cancelled"


@pytest.mark.parametrize(
    ("second", "said"),
    [("echo x,y", "no rows"), ("true", "no rows"), ("cat line.csv; exit 3", "exited with code 3")],
)
def test_a_second_pass_that_is_empty_or_fails_ends_the_job_and_says_so(
    pool, tmp_path, second, said
):
    (tmp_path / "line.csv").write_text(line_rows(10))
    source = {"command": f"if mkdir first 2>&-; then cat line.csv; else {second}; fi"}
    run = pool.submit(live_job(tmp_path, source, "each_pass"), code=1)
    assert counts(run) == [(10, 1, "ok")]
    assert "the source failed in pass 2" in run.finished["error"]
    assert said in run.finished["error"]
    assert run.events("checkpoint")[-1]["step"] == 1


def test_an_endless_stream_trains_until_max_steps_and_is_then_closed(tmp_path):
    job = live_job(
        tmp_path, points(tmp_path), "stream", train={"max_steps": 1000, "steps_per_epoch": 400}
    )
    run = muster("run", job, "--json", "--out", tmp_path / "out")
    assert counts(run) == [(25600, 400, "ok"), (25600, 400, "ok"), (12800, 200, "ok")]
    (pid,) = runs(tmp_path)
    wait_for(
        lambda: not psutil.pid_exists(pid) or is_gone(psutil.Process(pid)), "the command to end"
    )


def test_a_cancelled_stream_gives_its_model_when_it_is_resumed_to_its_checkpoint(pool, tmp_path):
    job = live_job(
        tmp_path, points(tmp_path), "stream", train={"steps_per_epoch": 70, "epochs": 10**6}
    )
    client = pool.start_client("submit", job)
    job_id = next_event(client, "epoch")["job_id"]
    client.terminate()
    assert next_event(client, "finished")["state"] == "cancelled"
    step = pool.status(job_id)["checkpoints"][-1]["step"]
    pool.muster("resume", job_id, "--set", f"train.max_steps={step}", "--out", tmp_path / "out")
    assert (tmp_path / "out/model.json").exists()


def test_a_source_that_falls_silent_does_not_keep_a_finished_job_open(pool, tmp_path):
    source = {"command": points(tmp_path, 200_000)["command"] + "; exec sleep 1000"}
    job = live_job(
        tmp_path, source, "stream", data={"segment_rows": 20_000}, train={"max_steps": 1200}
    )
    assert counts(pool.submit(job)) == [(76800, 1200, "ok")]


@pytest.mark.parametrize("segment_rows", [1000, 50, 21, 3])
def test_a_streams_batches_span_its_segments_on_any_workers(pool, tmp_path, segment_rows):
    data = {"segment_rows": segment_rows, "scale": "none"}
    job = live_job(
        tmp_path, points(tmp_path, 150), "stream", data=data | {"task": "regression"}, train=STEADY
    )
    one, three = (pool.submit(job, {"resources.workers": count}) for count in (1, 3))
    assert counts(one) == counts(three) == [(150, 22, "ok")]
    assert weights(one) == weights(three)
    in_order = {"data.shuffle": False, "train.epochs": 1}
    once = pool.submit(job, in_order | {"data.read": "once", "data.segment_rows": "null"})
    assert weights(pool.submit(job, in_order)) == weights(once) != weights(one)


def test_a_stream_repeats_by_being_opened_again(pool, tmp_path):
    data = {"segment_rows": 40, "repeat": True}
    run = pool.submit(
        live_job(tmp_path, points(tmp_path, 80), "stream", data=data, train={"epochs": 3})
    )
    assert counts(run) == [(80, 2, "ok")] * 3
    assert len(runs(tmp_path)) == 3


def test_a_stream_may_come_from_standard_input(pool, tmp_path):
    job = live_job(tmp_path, "-", "stream", data={"segment_rows": 64})
    assert counts(pool.submit(job, stdin=line_rows(200))) == [(200, 4, "ok")]


@pytest.mark.parametrize("read", ["stream", "each_pass"])
def test_far_more_rows_than_the_coordinator_may_hold_pass_through_it(tmp_path, read):
    with closing(Cluster(tmp_path, "--dataset-size", "1MB")) as cluster:
        cluster.add_workers(2)
        # Each reading differs from the last, and takes over half of the store.
        awk = (
            'BEGIN { srand(seed); print "x,y"; for (i = 0; i < rows; i++) print rand() "," rand() }'
        )
        rows = 40_000 if read == "each_pass" else 400_000
        source = {"command": f"awk -v seed=$RANDOM -v rows={rows} '{awk}'"}
        data = {"segment_rows": 5000} if read == "stream" else {}
        train = {"epochs": 10 if read == "each_pass" else 1, "batch_size": 500}
        run = cluster.submit(
            live_job(tmp_path, source, read, data=data, train=train, resources={"workers": 2})
        )
        assert sum(samples for samples, _, _ in counts(run)) == 400_000
        assert {ledger for _, _, ledger in counts(run)} == {"ok"}
        assert len(run.events("checkpoint")) > 5
        cluster.muster("rm", run.finished["job_id"])
        assert cluster.coordinator.metrics()["muster_dataset_bytes",] == 0


def test_a_class_that_comes_late_fails_the_job_and_names_the_key(pool, tmp_path):
    rows = [(i, "ab"[i % 2] if i != 250 else "c") for i in range(300)]
    (tmp_path / "rows.csv").write_text(csv_text(["x", "y"], rows))
    job = live_job(tmp_path, "rows.csv", "stream", data={"segment_rows": 100})
    error = pool.submit(job, code=1).finished["error"]
    assert 'row 251, column "y": the label "c"' in error
    assert "data.classes" in error
    assert counts(pool.submit(job, {"data.classes": "[a, b, c]"})) == [(300, 5, "ok")]


def test_a_row_stays_on_its_side_of_a_split_whatever_its_place(pool, tmp_path):
    (tmp_path / "rows.csv").write_text(
        csv_text(["id", "x", "y"], [(i, i, i * 7 % 10 + 0.5) for i in range(400)])
    )
    source = {"command": "head -1 rows.csv; tail -n +2 rows.csv | shuf"}
    data = {"validation": {"fraction": 0.25, "by": "id"}, "test": {"after": 379, "by": "id"}}
    run = pool.submit(live_job(tmp_path, source, "each_pass", data=data, train={"epochs": 6}))
    held_out = run.epochs[0]["validation"]["num_samples"]
    assert 70 < held_out < 120
    assert run.finished["test"]["num_samples"] == 20
    assert {samples for samples, _, _ in counts(run)} == {380 - held_out}


@pytest.mark.parametrize(
    ("overrides", "flags", "said"),
    [
        ({"data.validation.fraction": 0.2}, [], 'Add "by" with a column'),
        ({"data.read": "always"}, [], 'unknown value "always"'),
        ({"data.train": "-"}, [], "standard input can be read only once"),
        ({"data.segment_rows": 5}, [], "applies only to data.read: stream"),
        ({"data.read": "stream", "train.epochs": 3}, [], "Set train.steps_per_epoch"),
        ({"train.scheduler": "{type: cosine, per: step}"}, [], "Set train.max_steps"),
        ({}, ["--detach"], "--detach: this command feeds the job"),
    ],
)
def test_what_a_live_source_cannot_do_is_refused(pool, tmp_path, overrides, flags, said):
    job = line_job(tmp_path, data={"read": "each_pass"})
    assert said in pool.submit(job, overrides, *flags, code=2).stderr


def test_explain_names_a_slow_source(pool, tmp_path):
    (tmp_path / "line.csv").write_text(line_rows(10))
    run = pool.submit(
        live_job(tmp_path, {"command": "sleep 0.4; cat line.csv"}, "each_pass", train={"epochs": 5})
    )
    (account,) = run.finished["accounts"]
    assert account["parts"]["source_wait"] > 0.8 * account["seconds"]
    assert "The source is slow" in run.stderr
    assert "source_wait" in pool.muster("explain", run.finished["job_id"]).stdout


def breaking_job(folder, read):
    """Its source fails part-way while there is a file named `broken`."""
    source = points(folder, 300_000 if read == "stream" else 60)["command"]
    if read == "stream":
        source = f"{source} | if [ -e broken ]; then head -200000; exit 1; else cat; fi"
        data, train = {"segment_rows": 30_000}, STEADY | {"batch_size": 700}
    else:
        source = f"{source} && ! [ -e broken -a $(wc -l < runs) -gt 2 ]"
        data, train = {}, STEADY | {"epochs": 5}
    (folder / "broken").touch()
    return live_job(folder, {"command": source}, read, data=data, train=train)


@pytest.mark.parametrize("read", ["stream", "each_pass"])
def test_a_job_whose_source_failed_resumes_with_it_to_the_same_bits(pool, tmp_path, read):
    job = breaking_job(tmp_path, read)
    failed = pool.submit(job, {}, "--out", tmp_path / "out", code=1).finished
    assert failed["steps"] > 0
    (tmp_path / "broken").unlink()
    whole = pool.submit(job)
    assert "Add --job FILE" in pool.muster("resume", failed["job_id"], code=2).stderr
    resumed = pool.muster("resume", failed["job_id"], "--job", job, "--json")
    elsewhere = muster("run", job, "--resume", "--out", tmp_path / "out", "--json")
    for run in (resumed, elsewhere):
        assert weights(run) == weights(whole)
        assert counts(run)[-1] == counts(whole)[-1]
        assert "does not give the rows" not in notices(run)


def test_a_resumed_stream_that_now_ends_too_soon_is_not_taken_for_complete(pool, tmp_path):
    job = breaking_job(tmp_path, "stream")
    job_id = pool.submit(job, code=1).finished["job_id"]
    (tmp_path / "broken").unlink()
    job.write_text(job.read_text().replace("300000", "70000"))
    error = pool.muster("resume", job_id, "--job", job, "--json", code=1).finished["error"]
    assert "fewer rows than pass 1 had" in error


def test_a_resumed_job_cannot_hold_out_rows_that_it_has_trained_on(pool, tmp_path):
    job = live_job(tmp_path, points(tmp_path, 200), "each_pass", train={"epochs": 1})
    pool.submit(job, {}, "--out", tmp_path / "out")
    changes = {"train.epochs": 2, "data.test": "{fraction: 0.2, by: id}"}
    refused = pool.submit(job, changes, "--resume", "--out", tmp_path / "out", code=2)
    assert "differs from this one in data.test" in refused.stderr


def test_a_long_stretch_without_targets_takes_no_room(tmp_path):
    rows = [(i + 0.123456789, i % 7 + 0.5 if not 1000 < i < 99_000 else "") for i in range(100_000)]
    (tmp_path / "rows.csv").write_text(csv_text(["x", "y"], rows))
    with closing(Cluster(tmp_path, "--dataset-size", "200KB")) as cluster:
        cluster.add_workers()
        run = cluster.submit(live_job(tmp_path, "rows.csv", "stream", data={"segment_rows": 2000}))
    assert counts(run) == [(2001, 32, "ok")]
    assert "is trained on: each is held out, or has no target" in notices(run)


def test_a_stream_that_has_moved_on_is_resumed_with_its_new_rows(tmp_path):
    job = live_job(
        tmp_path,
        "-",
        "stream",
        data={"segment_rows": 100},
        train={"batch_size": 10, "max_steps": 15},
    )
    flags = ["--json", "--out", tmp_path / "out"]
    muster("run", job, *flags, stdin=line_rows(1000))
    new = csv_text(["x", "y"], [(x, 0.5) for x in range(33)])
    run = muster("run", job, *flags, "--resume", "--set", "train.max_steps=null", stdin=new)
    assert counts(run) == [(183, 19, "ok")]
    assert "goes on with the new ones, after the 150 samples" in notices(run)


def test_a_job_that_loses_its_client_saves_and_frees_its_workers(tmp_path):
    with closing(Cluster(tmp_path, "--worker-timeout", 1)) as cluster:
        cluster.add_workers()
        job = live_job(tmp_path, points(tmp_path, 50), "each_pass", train={"epochs": 10**6})
        client = cluster.start_client("submit", job)
        job_id = next_event(client, "epoch")["job_id"]
        client.kill()
        client.wait(TIMEOUT)
        cluster.muster("wait", job_id, code=1)
        status = cluster.status(job_id)
        assert "the client that fed the job its rows has gone" in status["reason"]
        assert status["checkpoints"][-1]["step"] == status["step"]
        assert json.loads(cluster.muster("workers", "--json").stdout)["state"] == "idle"
        epochs = status["epoch"] + 3
        run = cluster.muster(
            "resume", job_id, "--job", job, "--set", f"train.epochs={epochs}", "--json"
        )
        assert [epoch["epoch"] for epoch in run.epochs] == [epochs - 2, epochs - 1, epochs]
