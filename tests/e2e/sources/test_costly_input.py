"""Small input that would take gigabytes is refused within a small address space."""

import json
from pathlib import Path

import pandas as pd
import pytest
from harness import muster
from series import series_job

pytestmark = pytest.mark.unsanitized

CAPPED = ["prlimit", f"--data={10**9}"]


def test_a_job_file_of_many_aliases_is_refused(tmp_path):
    aliases = ", ".join(["*a"] * 100_000)
    job = tmp_path / "job.yaml"
    job.write_text(f"name: &a {'x' * 300_000}\ndata: {{train: a.csv, features: [{aliases}]}}\n")
    assert "aliases written out" in muster("run", job, prefix=CAPPED, code=2).stderr


def test_a_long_key_over_many_nested_ones_is_refused(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({"k" * 500_000: dict.fromkeys(range(19_000), 1)}) + "\n")
    assert "keys around a nested object" in muster("inspect", path, prefix=CAPPED, code=2).stderr


def test_many_series_with_a_stray_time_each_are_refused_by_it(cluster, tmp_path):
    times = [*range(20), 999_000]
    table = pd.DataFrame([(f"s{n}", time, 1.5) for n in range(200) for time in times])
    job = series_job(tmp_path, table.set_axis(["id", "time", "y"], axis=1))
    for flags in ([], ["--dry-run"]):
        error = cluster.submit(job, None, *flags, code=2).stderr
        assert "to 999000" in error
        assert "stray time" in error
    status = Path(f"/proc/{cluster.coordinator.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 200_000
