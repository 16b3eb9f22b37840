"""Muster moves or deletes only what it wrote, and replaces a model only with a model."""

import subprocess

import pytest
from harness import command, endless_job, line_job, line_rows, muster, next_event


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_run_into_a_folder_that_is_in_use_is_refused(tmp_path):
    job, out = endless_job(tmp_path), tmp_path / "out"
    line = command("run", job, "--json", "--out", out)
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as first:
        try:
            next_event(first, "epoch")
            (tmp_path / "link").symlink_to(out)
            for name in (out, tmp_path / "link"):
                refused = muster("run", job, "--out", name, code=2)
                assert "another command is saving results" in refused.stderr
        finally:
            first.kill()
    muster("run", line_job(tmp_path), "--out", out)
    assert (out / "model.json").exists()


@pytest.mark.parametrize("name", ["scores.csv", "metrics.csv", "model.pt", "report.html"])
def test_a_users_file_with_the_name_of_a_result_is_left_alone(pool, tmp_path, name):
    job = line_job(tmp_path, data={"train": name})
    (tmp_path / name).write_text(line_rows(20))
    before = contents(tmp_path)
    assert "Muster did not write" in pool.submit(job, None, "--out", tmp_path, code=2).stderr
    assert contents(tmp_path) == before


def test_other_files_in_the_folder_stay_where_they_are(pool, tmp_path):
    job = line_job(tmp_path)
    (tmp_path / "tensorboard").mkdir()
    for name in ("model.pt.v1.part", "checkpoint.bin.old", "tensorboard/events.out.tfevents.1.me"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    for _ in range(2):
        pool.submit(job, None, "--out", tmp_path)
    assert before.items() <= contents(tmp_path).items()


def test_a_rerun_that_fails_leaves_the_model_and_one_that_succeeds_keeps_it_aside(pool, tmp_path):
    job, out = line_job(tmp_path), tmp_path / "out"
    first = pool.submit(job, None, "--out", out).finished["job_id"]
    model = {name: (out / name).read_bytes() for name in ("model.json", "model.pt")}
    diverging = {"train.optimizer": "{type: sgd, lr: 1e30}"}
    assert f"still that of job {first}" in pool.submit(job, diverging, "--out", out, code=1).stderr
    assert {name: (out / name).read_bytes() for name in model} == model
    muster("predict", out, "--data", tmp_path / "line.csv", "--out", "-")
    pool.submit(job, {"train.seed": 1}, "--out", out)
    assert (out / "model.json").read_bytes() != model["model.json"]
    assert {name: (out / "previous" / first / name).read_bytes() for name in model} == model


def test_predictions_replace_only_predictions(pool, tmp_path):
    job_id = pool.submit(line_job(tmp_path)).finished["job_id"]
    rows, out = tmp_path / "line.csv", tmp_path / "out.csv"
    for source in (rows, "-", f"{{command: 'cat {rows}'}}"):
        flags = ["--data", source, "--out", rows]
        refused = pool.muster("predict", job_id, *flags, stdin=line_rows(20), code=2)
        assert "would be lost" in refused.stderr
    assert rows.read_text() == line_rows(20)
    for _ in range(2):
        pool.muster("predict", job_id, "--data", rows, "--out", out)
    assert len(out.read_text().splitlines()) == 21
