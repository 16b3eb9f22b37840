"""Mistakes get their exit code and a message that says where and what."""

import os
import socket
import subprocess

import pytest
from harness import BUILD, TIMEOUT, csv_text, line_job, muster

HEAD = "data:\n  train: rows.csv\n  target: y\n"
ROWS = "x,y\n1,0.5\n2,1.5\n3,2.5\n"


def refusal(pool, folder, job=HEAD, rows=ROWS, flags=()):
    (folder / "job.yaml").write_text(job)
    (folder / "rows.csv").write_text(rows)
    outcome = pool.muster("submit", "job.yaml", "--json", *flags, code=2, cwd=folder)
    assert outcome.stdout == ""
    return outcome.stderr


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("train:\n  batchsize: 4", '5: unknown key "train.batchsize"; did you mean "batch_size"?'),
        ("  test: {fracton: 0.1}", '4: unknown key "data.test.fracton"; did you mean "fraction"?'),
        ("  target: x", '4: "data.target" is given twice'),
        ("train: {epochs: many}", '4: train.epochs: expected a whole number, but got "many"'),
        ("train:\n  epochs: 0", "5: train.epochs: must be at least 1, not 0"),
        ("  test: -", '4: this is not YAML: illegal block entry. A lone "-"'),
        ("train: [1", "4: this is not YAML"),
        ("model: {type: linear, dropout: 0.1}", "4: model.dropout: applies only to type: mlp"),
        ("model: {hidden: []}", "4: model.hidden: expected at least one value"),
        ("model: {hidden: [60000, 60000]}", "4: model.hidden: gives 3600240001 parameters"),
        ("train: {optimizer: adamm}", '4: train.optimizer.type: unknown value "adamm"; did you'),
        ("train: {optimizer: {momentum: 0.9}}", "4: train.optimizer.momentum: applies only to"),
        ("train: {optimizer: {lr: nan}}", "4: train.optimizer.lr: must be 0 or more"),
        ("train: {early_stopping: {patience: 2}}", "4: train.early_stopping: watches the valid"),
        ("  task: regression\ntrain: {loss: cross_entropy}", "5: train.loss: cross_entropy is for"),
        ("resources: {workers: {min: 3, max: 2}}", "4: resources.workers.max: must be at least 3"),
        (
            "resources: {device: gpu}",
            "4: resources.device: expected auto, cpu, cuda, cuda:N or mps",
        ),
        ("resources: {device: cuda, engine: fused}", "4: resources.engine: fused runs on the cpu"),
        ("  ignore: [X]", '4: data.ignore: there is no column "X"; did you mean "x"?'),
        ("  ignore: [x]", "2: data.train: has no column to learn from"),
        ("  test: gone.csv", "4: data.test: there is no file gone.csv"),
        ("  test: 'no*.csv'", "4: data.test: no file matches no*.csv"),
        ("  test: [rows.csv, '*.csv']", "4: data.test: names rows.csv twice"),
        ("  test: ${MUSTER_UNSET}/a", "4: data.test: the environment variable MUSTER_UNSET is not"),
        ("  test: {fraction: 0.9}", "4: data.test: leaves none of the 3 rows to train on"),
        ("  test: {path: rows.csv, decimal: x}", '4: data.test.decimal: expected "." or ","'),
        ("  test: {sqlite: rows.csv}", "4: data.test: needs a query"),
        ("  test: {path: rows.csv, fraction: 0.1}", "4: data.test: is either a source or a split"),
        ("  test: {after: 2024}", '4: data.test.after: needs "by"'),
        ("  class_weights: even", "4: data.class_weights: expected balanced, or a map"),
        ("  weight: w", '4: data.weight: there is no column "w"'),
        ("  test: '-'\n  validation: '-'", "5: data.validation: standard input can be read only"),
    ],
)
def test_a_bad_job_file_is_refused_at_its_line(pool, tmp_path, rest, message):
    assert "job.yaml:" + message in refusal(pool, tmp_path, job=HEAD + rest)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,y\n1,0.5\n2\n", "rows.csv:3: this row has 1 field, but the table has 2"),
        ("", "rows.csv: there are no rows"),
        ("x,y\n", "rows.csv: there are no rows"),
        ("x,z\n1,2\n", 'job.yaml:3: data.target: there is no column "y"'),
        ("1,2\n3,4\n", "its columns are c1 to c2. If it has one, set header: true."),
        (ROWS + "?0.2,1\n", 'rows.csv:5: column "x" holds numbers, but this row has "?0.2"'),
        (ROWS + "1e40,1\n", 'job.yaml:2: data.train: row 4, column "x": 1e+40 is too large'),
        (ROWS + "1,-inf\n", 'row 4, column "y": -inf is too large'),
        ("x,y\n1,\n2,NA\n", 'the target, "y", has no values'),
        ("x,y\n1,1\n2,2\n3,7\n", "Set data.task to classification or regression"),
        ("x,y\n1,a\n2,a\n", 'has the one class "a"'),
    ],
)
def test_bad_data_is_refused_before_training(pool, tmp_path, rows, message):
    assert message in refusal(pool, tmp_path, rows=rows)


@pytest.mark.parametrize(
    ("count", "length", "message"),
    [(100_001, 1, "has over 100000 categories"), (2000, 9000, 'limit of 16 MiB in column "x"')],
)
def test_free_text_is_not_taken_for_categories(pool, tmp_path, count, length, message):
    rows = "x,y\n" + "".join(f"{'w' * length}{row},{row}.5\n" for row in range(count))
    assert message in refusal(pool, tmp_path, rows=rows)


@pytest.mark.parametrize(
    ("test", "message"),
    [("x,y\n1,c\n", 'row 1, column "y": the label "c"'), ("z,y\n1,a\n", 'there is no column "x"')],
)
def test_a_test_set_must_fit_the_training_set(pool, tmp_path, test, message):
    (tmp_path / "test.csv").write_text(test)
    stderr = refusal(pool, tmp_path, HEAD + "  test: test.csv", "x,y\n1,a\n2,b\n")
    assert "job.yaml:4: data.test: " + message in stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "train.epoch=3"], '--set train.epoch: unknown key "train.epoch"; did you mean'),
        (["--set", "trian.epochs=3"], '--set trian.epochs: unknown key "trian"; did you mean'),
        (["--set", "train.epochs=-1"], "--set train.epochs: must be at least 1"),
        (["--set", "model.hidden=[3],[3]"], "--set model.hidden: there is more after"),
        (["--set", "train.epochs="], "expected KEY=VALUE"),
        (["--set", "data.test=0.2"], "write {fraction: 0.2}"),
        (["--set", "epochs"], "expected KEY=VALUE"),
        (["--out", "rows.csv/out"], "rows.csv is not a folder"),
        (["--detach", "--out", "out"], "excludes"),
        (["--bogus"], "--bogus"),
    ],
)
def test_a_bad_flag_is_named(pool, tmp_path, flags, message):
    assert message in refusal(pool, tmp_path, flags=flags)


def test_gaps_and_look_alike_labels_get_a_notice(pool, tmp_path):
    (tmp_path / "job.yaml").write_text(HEAD)
    (tmp_path / "rows.csv").write_text("x,y\n1,yes\nNA,Yes.\n3,no\n")
    gaps, labels = pool.submit(tmp_path / "job.yaml", {}, "--dry-run").lines[0]["notices"]
    assert 'missing numbers in 1 column ("x")' in gaps
    assert 'column "y" has both "Yes." and "yes"' in labels


@pytest.mark.parametrize(
    ("values", "notice"),
    [
        ([*range(40), *"abcdefghijkl"], 'column "x" looks like numbers, but'),
        ([f"id{n % 30}" for n in range(31)], 'column "x" has 30 categories in'),
    ],
)
def test_numbers_and_ids_that_become_categories_get_a_notice(pool, tmp_path, values, notice):
    (tmp_path / "job.yaml").write_text(HEAD)
    (tmp_path / "rows.csv").write_text(csv_text("xy", [(x, n % 2) for n, x in enumerate(values)]))
    (got,) = pool.submit(tmp_path / "job.yaml", {}, "--dry-run").lines[0]["notices"]
    assert notice in got


def test_an_unknown_command_gets_the_nearest():
    assert 'unknown command "lst"; did you mean "list"?' in muster("lst", code=2).stderr


def test_a_missing_job_file_or_job_is_named(pool, tmp_path):
    assert "gone.yaml: No such file" in muster("run", "gone.yaml", code=2, cwd=tmp_path).stderr
    assert 'there is no job "000"' in pool.muster("status", "000", code=2).stderr


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_coordinator_exits_with_3(tmp_path, listening):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        address = f"127.0.0.1:{held.getsockname()[1]}"
        for arguments in (["submit", line_job(tmp_path)], ["list"]):
            outcome = muster(*arguments, code=3, env=os.environ | {"MUSTER_ADDRESS": address})
            assert f"cannot reach the coordinator at {address}" in outcome.stderr


def test_a_loss_that_overflows_fails_the_job_and_names_the_step(pool, tmp_path):
    train = {"epochs": 100, "optimizer": {"type": "sgd", "lr": 100}}
    job = line_job(tmp_path, model="linear", train=train, resources={"workers": 2})
    run = pool.submit(job, code=1)
    assert len(run.epochs) > 1
    assert f"is not finite at step {len(run.epochs) + 1}." in run.finished["error"]


def test_servers_refuse_bad_options(cluster, tmp_path):
    def refused(program, *flags):
        arguments = [BUILD / "bin" / program, "--metrics-listen", *flags]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 2
        return done.stderr

    taken = cluster.address
    coordinator = ["muster-coordinator", "off", "--listen", taken, "--state-dir"]
    assert f"cannot listen on {taken}" in refused(*coordinator, tmp_path)
    assert "in use by another coordinator" in refused(*coordinator, cluster.folder / "state")
    assert "cannot serve metrics" in refused("muster-worker", taken, "--coordinator", taken)
    assert "expected HOST:PORT" in refused("muster-worker", "off", "--coordinator", "box")
    assert "cuda" in refused("muster-worker", "off", "--coordinator", taken, "--device", "cuda")
