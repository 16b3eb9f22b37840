"""The same rows from every kind of source."""

import datetime
import decimal
import gzip
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT, command, inspect, ipc_stream, muster, next_event, write_job
from postgres import PASSWORD


def test_ionosphere_gives_the_same_weights_from_every_source(data, pool, postgres, tmp_path):
    csv = (data / "ionosphere.csv").read_bytes()
    names = [f"c{n}" for n in range(1, 36)]
    table = pd.read_csv(data / "ionosphere.csv", names=names, float_precision="round_trip")
    with closing(sqlite3.connect(tmp_path / "radar.db")) as database:
        table.to_sql("radar", database, index=False)
    columns = ", ".join(f"{name} float8" for name in names[:-1])
    postgres.sql(f"CREATE TABLE radar ({columns}, c35 text, id serial)")
    postgres.sql(f"COPY radar ({', '.join(names)}) FROM STDIN CSV", csv.decode())
    table.to_parquet(tmp_path / "radar.parquet", row_group_size=100)
    table.to_feather(tmp_path / "radar.arrow")
    (tmp_path / "radar.gz").write_bytes(gzip.compress(csv[:9999]) + gzip.compress(csv[9999:]))
    (tmp_path / "radar.zst").write_bytes(pa.compress(csv, "zstd", asbytes=True))
    table[:200].to_csv(tmp_path / "part-1", index=False, sep=";", decimal=",", encoding="utf-16")
    table[200:][names[::-1]].to_parquet(tmp_path / "part-2", index=False)
    json_lines = "".join(json.dumps(row) + "\n" for row in table.to_dict("records")).encode()

    def weights(source, stdin=b""):
        overrides = {"data.train": json.dumps(source), "train.epochs": 20, "resources.workers": 2}
        run = pool.submit(ROOT / "examples/ionosphere.yaml", overrides, stdin=stdin, cwd=tmp_path)
        assert run.epochs[-1]["num_samples"] == 351
        return run.finished["weights_sha256"]

    expected = weights(str(data / "ionosphere.csv"))
    query = f"SELECT {', '.join(names)} FROM radar"
    for source in [
        {"sqlite": "radar.db", "query": query},
        {"postgres": postgres.url, "query": query + " ORDER BY id"},
        *["radar.parquet", "radar.arrow", "radar.gz", "radar.zst", "part-*", ["part-1", "part-2"]],
    ]:
        assert weights(source) == expected, source
    for piped in [csv, gzip.compress(csv), json_lines, ipc_stream(pa.table(table), 50)]:
        assert weights("-", piped) == expected, piped[:20]
    assert weights(["part-2", "part-1"]) != expected


TYPED = [
    {"name": "n", "type": "number", "missing": 1, "min": -1, "max": 2.5, "mean": 0.75},
    {"name": "price", "type": "number", "missing": 1, "min": 0.1, "max": 0.3, "mean": 0.2},
    {
        "name": "day",
        "type": "time",
        "missing": 1,
        "min": "2024-01-02",
        "max": "2024-01-04",
        "mean": "2024-01-03",
    },
    {
        "name": "at",
        "type": "time",
        "missing": 2,
        **dict.fromkeys(["min", "max", "mean"], "2024-01-02T08:00:00.5Z"),
    },
    {"name": "land", "type": "text", "missing": 1, "min": "007", "max": "NA", "distinct": 2},
    {"name": "ok", "type": "text", "missing": 1, "min": "false", "max": "true", "distinct": 2},
    {"name": "v", "type": "list", "missing": 1, "width": 4, "min": 1, "max": 7, "mean": 4},
]


def test_postgres_and_parquet_types_are_read_alike(postgres, tmp_path):
    query = """SELECT * FROM (VALUES
        (-1::float4, 0.10::numeric, '2024-01-02'::date, '2024-01-02 10:00:00.5+02'::timestamptz,
         'NA'::char(5), true, '{{1,2},{3,4}}'::int[]),
        (2.5, 0.3, '2024-01-04', NULL, '007', false, '{{5,6},{7,NULL}}'),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL)) AS typed (n, price, day, at, land, ok, v)"""
    assert inspect({"postgres": postgres.url, "query": query})["columns"] == TYPED
    table = {
        "n": pa.array([-1, 2.5, None], pa.float32()),
        "price": [decimal.Decimal("0.10"), decimal.Decimal("0.3"), None],
        "day": [datetime.date(2024, 1, 2), datetime.date(2024, 1, 4), None],
        "at": [datetime.datetime.fromisoformat("2024-01-02 10:00:00.5+02"), None, None],
        "land": pa.array(["NA", "007", None]).dictionary_encode(),
        "ok": [True, False, None],
        "v": [[[1, 2], [3, 4]], [[5, 6], [7, None]], None],
    }
    pq.write_table(pa.table(table), tmp_path / "typed.parquet")
    assert inspect(tmp_path / "typed.parquet")["columns"] == TYPED


def test_a_list_column_trains_as_its_elements_would(pool, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(300, 3))
    labels = vectors @ [1, -2, 0.5] > 0
    pq.write_table(
        pa.table({"v": list(vectors), "y": labels, "x": [{"a": 1}] * 300}), tmp_path / "lists"
    )
    pd.DataFrame(vectors, columns=list("abc")).assign(y=labels, x=0).to_csv(
        tmp_path / "flat", index=False
    )
    job = write_job(tmp_path, data={"train": "lists", "target": "y", "ignore": ["x"]})
    runs = [pool.submit(job, {"data.train": name}) for name in ("lists", "flat")]
    assert runs[0].finished["weights_sha256"] == runs[1].finished["weights_sha256"]
    stderr = pool.submit(job, {"data.ignore": "null"}, code=2).stderr
    assert 'column "x" has the type struct<a: int64>' in stderr


def test_the_database_example_runs_on_both_databases(pool, postgres, tmp_path, monkeypatch):
    shop = (ROOT / "examples/database.sql").read_text()
    with closing(sqlite3.connect(tmp_path / "orders.db")) as database:
        database.executescript(shop)
    postgres.sql(shop)
    example = (ROOT / "examples/database.yaml").read_text()
    (tmp_path / "job.yaml").write_text(
        example.replace("sqlite:", "#").replace("# postgres:", "postgres:")
    )
    monkeypatch.setenv("ORDERS_DB", str(tmp_path / "orders.db"))
    monkeypatch.setenv("DATABASE_URL", postgres.url)
    ends = [
        pool.submit(job, {"resources.workers": 1}).finished
        for job in (ROOT / "examples/database.yaml", tmp_path / "job.yaml")
    ]
    assert ends[0]["weights_sha256"] == ends[1]["weights_sha256"]
    assert ends[0]["test"]["num_samples"] == 1500
    assert ends[0]["test"]["accuracy"] > 0.95


def test_a_password_reaches_no_server_log_or_result(cluster, postgres, tmp_path):
    cluster.add_workers()
    source = {
        "postgres": postgres.url,
        "query": "SELECT x, x % 2 AS y FROM generate_series(1, 9) x",
    }
    job = write_job(tmp_path, data={"train": source, "target": "y"})
    runs = [
        cluster.submit(job, {}, "--out", tmp_path / "out"),
        cluster.submit(job, {}, "--dry-run"),
    ]
    for mistake in [
        {"data.train.query": "SELECT nothing"},
        {"data.train.postgres": postgres.url.replace("/postgres", "/absent")},
        {"data.train.postgres": postgres.url.replace("muster:", "other:")},
        {"data.train.postgres": postgres.url.replace(PASSWORD, f"x@{PASSWORD}")},
        {"data.train.postgres": postgres.url.replace(PASSWORD, f"%zz{PASSWORD}")},
        {"data.train.postgres": postgres.url.replace(PASSWORD, f"a?b@127.0.0.1:{PASSWORD}")},
        {"data.train": postgres.url},
        {"data.train.header": postgres.url},
    ]:
        runs.append(cluster.submit(job, mistake, code=2))
    assert PASSWORD not in "".join(run.stdout + run.stderr for run in runs)
    files = [
        path
        for top in (cluster.folder, tmp_path / "out")
        for path in top.rglob("*")
        if path.is_file()
    ]
    assert len(files) > 10
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_a_private_cluster_does_not_inherit_a_password(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", postgres.url)
    source = {
        "postgres": "${DATABASE_URL}",
        "query": "SELECT x, x % 2 AS y FROM generate_series(1, 9) x",
    }
    job = write_job(tmp_path, data={"train": source, "target": "y"}, train={"epochs": 10**7})
    with psutil.Popen(
        command("run", job, "--json", "--out", tmp_path / "out"), stdout=-1, text=True
    ) as client:
        next_event(client, "started")
        settings = [
            str(child.environ()) + str(child.cmdline()) for child in client.children(recursive=True)
        ]
        client.kill()
    assert len(settings) == 3
    assert PASSWORD not in "".join(settings)


@pytest.mark.parametrize(
    "query", ["DELETE FROM kept RETURNING x", "SELECT x FROM kept; DROP TABLE kept"]
)
def test_a_query_cannot_write(postgres, tmp_path, query):
    create = "DROP TABLE IF EXISTS kept; CREATE TABLE kept AS SELECT 1 AS x"
    postgres.sql(create)
    with closing(sqlite3.connect(tmp_path / "kept.db")) as database:
        database.executescript(create)
        for source in ({"postgres": postgres.url}, {"sqlite": str(tmp_path / "kept.db")}):
            assert (
                "the query"
                in muster("inspect", json.dumps(source | {"query": query}), code=2).stderr
            )
        assert database.execute("SELECT x FROM kept").fetchall() == [(1,)]
    assert postgres.sql("SELECT x FROM kept") == "1"


def test_every_real_file_is_read_as_pandas_reads_it_when_told_how(data):
    files = [p for p in data.rglob("*") if {".csv", ".tsv", ".tra", ".tes"} & set(p.suffixes)]
    assert len(files) > 10
    for path in files:
        options = {"na_values": "?", "skipinitialspace": True}
        if path.name == "ionosphere.csv" or path.parent.name in ("adult", "digits"):
            options["header"] = None
        if path.name == "sms.tsv":
            continue  # It has a test of its own.
        sep = ";" if "bitbrains" in path.parts else "\t" if ".tsv" in path.suffixes else ","
        table = pd.read_csv(path, sep=sep, **options)
        report = inspect(path)
        assert (report["rows"], len(report["columns"]), report["notices"]) == (*table.shape, []), (
            path
        )
        for got, (name, values) in zip(report["columns"], table.items(), strict=True):
            assert got["name"] == (f"c{name + 1}" if isinstance(name, int) else name.strip()), path
            assert got["missing"] == values.isna().sum(), (path, name)
            figures = [got["min"], got["max"], got.get("mean")]
            if str(name).lower() in ("month", "date", "time") and path.name != "bank.csv.gz":
                times = pd.to_datetime(values, utc=True)
                assert got["type"] == "time", (path, name)
                assert [pd.to_datetime(each, utc=True) for each in figures[:2]] == [
                    times.min(),
                    times.max(),
                ]
            elif pd.api.types.is_bool_dtype(values):
                assert figures[:2] == ["false", "true"]
            elif pd.api.types.is_numeric_dtype(values):
                assert figures == pytest.approx([values.min(), values.max(), values.mean()]), (
                    path,
                    name,
                )
            else:
                assert (got["distinct"], *figures[:2]) == (
                    values.nunique(),
                    values.min(),
                    values.max(),
                )


def test_the_folders_of_partitioned_parquet_are_columns(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3], "land": ["a b", None, "c"], "year": [2023, 2024, 2024]})
    table.assign(odd=[{"a": 1}] * 3).to_parquet(tmp_path, partition_cols=["land", "year"])
    report = inspect(tmp_path / "*/*/*.parquet")
    assert [(c["name"], c["missing"], c["min"], c["max"]) for c in report["columns"]] == [
        ("x", 0, 1, 3),
        ("land", 1, "a b", "c"),
        ("year", 0, 2023, 2024),
    ]
    assert 'left out 1 column ("odd")' in report["notices"][0]
