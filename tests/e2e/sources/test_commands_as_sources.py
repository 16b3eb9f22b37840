"""Rows from a command, whose exit status counts, and from a pipe, which has none."""

import sys

import pytest
from harness import inspect, line_rows, muster
from tables import line_table, predicted_numbers, table_job, weights

ARROW = f"""{sys.executable} -c "
import sys, pyarrow as pa, pyarrow.csv
table = pa.csv.read_csv('rows.csv')
with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as writer: writer.write(table)"
"""


@pytest.mark.parametrize("command", ["cat rows.csv", "cat rows.csv | gzip", ARROW])
def test_a_command_runs_beside_the_job_and_gives_the_model_of_the_file(pool, tmp_path, command):
    line_table().to_csv(tmp_path / "rows.csv", index=False)
    want = pool.submit(table_job(tmp_path, test="rows.csv"))
    run = pool.submit(table_job(tmp_path, {"command": command}, test={"command": command}))
    assert (weights(run), run.finished["test"]) == (weights(want), want.finished["test"])
    found = predicted_numbers(pool, run, {"command": "printf 'x\\n5\\n'"})
    assert found == pytest.approx([11], abs=0.5)


def test_a_command_is_run_again_for_each_job(pool, tmp_path):
    job = table_job(tmp_path, {"command": "cat rows.csv"})
    for rows in (50, 70):
        (tmp_path / "rows.csv").write_text(line_rows(rows))
        assert pool.submit(job).epochs[0]["num_samples"] == rows


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cat rows.csv; exit 3", "3"),
        ("cat rows.csv; kill -9 $$", "9"),
        ("cat rows.csv lost.csv | cat", "1"),
        ("gzip <rows.csv; exit 3", "3"),
        ("no-such-program", "127"),
    ],
)
def test_a_command_that_fails_makes_no_job(cluster, tmp_path, command, cause):
    (tmp_path / "rows.csv").write_text(line_rows(200_000))
    error = cluster.submit(table_job(tmp_path, {"command": command}), code=2).stderr
    assert cause in error.partition("<command ")[2].partition("so its rows may not be whole")[0]
    assert cluster.muster("list", "--json").lines == []


def test_a_commands_arguments_never_reach_the_coordinator(cluster, tmp_path):
    (tmp_path / "rows.csv").write_text(line_rows(50) + "\nSource: us\n")
    cluster.add_workers()
    run = cluster.submit(table_job(tmp_path, {"command": "cat rows.csv # hunter2"}))
    assert "<command cat>" in run.stdout
    stored = [path for path in (cluster.folder / "state").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in stored)


def test_a_pipe_that_ends_in_a_line_where_a_buffer_does_is_refused():
    text = line_rows(20_000)
    cuts = [cut for cut in range(4096, 61 * 4096, 4096) if text[cut - 1] != "\n"]
    assert len(cuts) > 50
    for cut in cuts:
        assert (
            "writer seems to have died" in muster("inspect", "-", stdin=text[:cut], code=2).stderr
        )
    assert muster("inspect", "-", "--json", stdin=text[:-1]).lines[0]["rows"] == 20_000


def test_a_command_that_succeeds_may_end_anywhere():
    assert inspect({"command": "printf 'x\\n%04094d' 1"})["rows"] == 1
