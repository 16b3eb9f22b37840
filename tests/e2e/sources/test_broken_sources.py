"""A source that breaks half way fails with the cause, and leaves no dataset."""

import gzip
import json
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ipc_stream, line_job, line_rows, wait_for

ROWS = line_rows(400_000).encode()
TABLE = pa.table({"x": range(400_000), "y": [n / 3 for n in range(400_000)]})


def datasets(cluster):
    return list((cluster.folder / "state/datasets").iterdir())


def assert_nothing_is_left(cluster):
    wait_for(lambda: not datasets(cluster), "the partial dataset to go")
    assert cluster.muster("list", "--json").lines == []
    assert cluster.coordinator.metrics()[("muster_dataset_bytes",)] == 0


def wait_for_blocks(cluster):
    wait_for(
        lambda: any(path.stat().st_size for top in datasets(cluster) for path in top.iterdir()),
        "a block",
    )


def parquet_bytes():
    sink = pa.BufferOutputStream()
    pq.write_table(TABLE, sink, row_group_size=100_000, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def flipped(whole, at):
    return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(ROWS)[:-100_000], "the gzip data is cut short"),
        (lambda: gzip.compress(ROWS)[:-4], "the gzip data is cut short"),
        (lambda: flipped(gzip.compress(ROWS), -6), "the gzip data is cut short or damaged"),
        (lambda: pa.compress(ROWS, "zstd", asbytes=True)[:-10], "the zstd data is cut short"),
        (lambda: ipc_stream(TABLE, 1000)[:-8], "it stops before its end marker"),
        (lambda: parquet_bytes()[:-10], "the file is cut short or damaged"),
        (lambda: flipped(parquet_bytes(), -300_000), "the file is cut short or damaged"),
        (lambda: ROWS + b"5", "rows:400002: this row has 1 field"),
    ],
    ids=["gzip", "trailer", "checksum", "zstd", "arrow", "parquet", "page", "csv"],
)
def test_a_cut_or_damaged_file(cluster, tmp_path, make, cause):
    (tmp_path / "rows").write_bytes(make())
    assert cause in cluster.submit(line_job(tmp_path), {"data.train": "rows"}, code=2).stderr
    assert_nothing_is_left(cluster)


def test_a_dropped_database_connection(cluster, postgres, tmp_path):
    # Rows without end, so that they can only be streamed.
    query = "SELECT generate_series(1, 1e15::int8) AS x, 0.5 AS y"
    source = json.dumps({"postgres": postgres.url, "query": query})
    client = cluster.start_client("submit", line_job(tmp_path), "--set", f"data.train={source}")
    wait_for_blocks(cluster)
    ended = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'muster'"
    )
    assert postgres.sql(ended) == "t"
    _, stderr = client.communicate(timeout=60)
    assert client.returncode == 2
    assert "postgres: the query failed after" in stderr
    assert "connection" in stderr
    assert_nothing_is_left(cluster)


@pytest.mark.parametrize("victim", ["client", "coordinator"])
def test_a_process_killed_during_the_upload(cluster, tmp_path, victim):
    client = cluster.start_client("submit", line_job(tmp_path), "--set", "data.train=-")
    client.stdin.write(ROWS.decode())
    client.stdin.flush()
    wait_for_blocks(cluster)
    if victim == "client":
        client.kill()
    else:
        cluster.coordinator.process.kill()
        cluster.coordinator.process.wait()
        _, stderr = client.communicate(timeout=60)
        assert (client.returncode, "cannot reach the coordinator" in stderr) == (3, True)
        cluster.start_coordinator()
    assert_nothing_is_left(cluster)


def test_a_disk_that_takes_no_more(cluster, tmp_path):
    """A limit on the size of files fails a write as a full disk does, and needs no root."""
    cluster.add_workers()
    coordinator = cluster.coordinator.process.pid
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
    job = line_job(tmp_path, 400_000, train={"max_steps": 1})
    stderr = cluster.submit(job, code=3).stderr
    assert "the coordinator could not store the data" in stderr
    assert "File too large" in stderr
    assert_nothing_is_left(cluster)
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert cluster.submit(job).finished["state"] == "succeeded"


@pytest.mark.parametrize(
    ("start", "unit", "cause"),
    [
        ("x,y\n1,", "a", "<stdin>:2: the row is over the limit of 8 MiB"),
        ('{"x": "', "a", "<stdin>:1: the row is over the limit of 8 MiB"),
        ("", "1," * 20_000 + "1\n", "20001 columns; the limit is 20000"),
        ("x,y\n", "word{},0.5\n", 'column "x" has over 100000 categories'),
    ],
    ids=["line", "json", "columns", "categories"],
)
def test_endless_input_past_a_limit_is_refused_without_being_read(
    cluster, tmp_path, start, unit, cause
):
    client = cluster.start_client("submit", line_job(tmp_path), "--set", "data.train=-")

    def pour():
        client.stdin.write(start)
        for count in range(50_000_000 // max(100, len(unit))):
            client.stdin.write((unit * (100 if len(unit) == 1 else 1)).format(count))
            if "{" in unit:
                client.stdin.write("word,0.5\n" * 10)

    with pytest.raises(BrokenPipeError):
        pour()
    assert cause in client.communicate(timeout=60)[1]
    assert_nothing_is_left(cluster)


def test_a_job_file_past_its_limit(cluster, tmp_path):
    job = line_job(tmp_path, name="n" * 2**20)
    assert "the file is over the limit of 1 MiB" in cluster.submit(job, code=2).stderr
