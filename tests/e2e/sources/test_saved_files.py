"""Files as other programs save them give the rows that were meant."""

import datetime
import os
import sqlite3
import uuid
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import inspect, muster
from series import notices
from tables import line_table, predictions, source_text, table_job, weights


def columns(source):
    return {column["name"]: column for column in inspect(source)["columns"]}


def mixed_table():
    return line_table(60).assign(
        day=pd.date_range("2024-01-01 06:30", periods=60),
        city=['Zürich "old"', "a, b", "東京"] * 20,
        gaps=[1.25, None, 1234.567] * 20,
    )


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_workbook_gives_the_model_of_the_same_rows_in_csv(pool, tmp_path, engine):
    table = mixed_table()
    table.to_csv(tmp_path / "rows.csv", index=False)
    with pd.ExcelWriter(tmp_path / "rows.xlsx", engine=engine) as book:
        table.to_excel(book, sheet_name="Rows", index=False)
        table[:30].to_excel(book, sheet_name="Placed", index=False, startrow=3, startcol=2)
    want = weights(pool.submit(table_job(tmp_path)))
    assert weights(pool.submit(table_job(tmp_path, "rows.xlsx"))) == want
    for sheet in ("Placed", 2):
        found = inspect({"path": str(tmp_path / "rows.xlsx"), "sheet": sheet})
        assert (found["rows"], len(found["columns"])) == (30, 5)
    wrong = source_text({"path": tmp_path / "rows.xlsx", "sheet": "Place"})
    assert 'did you mean "Placed"' in muster("inspect", wrong, code=2).stderr


def test_a_workbook_without_its_results_or_its_end_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, "=A2*2"]):
        book.active.append(row)
    path = tmp_path / "rows.xlsx"
    book.save(path)
    assert "row 2, column 2 has a formula" in muster("inspect", path, code=2).stderr
    path.write_bytes(path.read_bytes()[:-100])
    assert "cut short or damaged" in muster("inspect", path, code=2).stderr


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp932", ["東京", "大阪", "京都"]),
        ("cp1251", ["да", "нет"]),
        ("koi8-r", ["Москва", "Казань"]),
        ("gbk", ["北京", "上海", "广州"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1250", [f"{n} {w}" for n in range(7) for w in ("Łódź", "Gdańsk", "Świdnica")]),
        ("cp1252", ["España", "niño"]),
        ("cp1252", ["naïve", "plain"]),
        ("cp1252", ["it\u2019s", "m²"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_in_an_old_encoding_keeps_its_letters(pool, tmp_path, encoding, words):
    table = pd.DataFrame({"x": np.arange(20 * len(words)) / 2, "y": words * 20})
    table.to_csv(tmp_path / "rows.csv", index=False, encoding=encoding)
    run = pool.submit(table_job(tmp_path, test="rows.csv", fit={"epochs": 1}))
    assert sorted(run.finished["test"]["classes"]) == sorted(words)


def test_the_files_of_a_glob_share_one_encoding(tmp_path):
    words = [f"{n} {word}" for n in range(7) for word in ("Łódź", "Gdańsk", "Świdnica")]
    for name, some in {"a": words * 20, "b": words[:2]}.items():
        table = pd.DataFrame({"x": 0.5, "city": some})
        table.to_csv(tmp_path / f"{name}.csv", index=False, encoding="cp1250")
    assert columns(tmp_path / "*.csv")["city"]["distinct"] == len(words)


def test_percentages_above_plain_numbers_are_names(tmp_path):
    (tmp_path / "rows.csv").write_text("10%,50%,90%,y\n" + "1.5,2.5,4,7\n" * 20)
    assert list(columns(tmp_path / "rows.csv")) == ["10%", "50%", "90%", "y"]


def test_a_format_with_a_months_name_settles_no_order_of_days(tmp_path):
    (tmp_path / "rows.csv").write_text("day,y\n01/02/2024,1.5\n")
    found = columns({"path": str(tmp_path / "rows.csv"), "date_format": "%b %d %Y"})
    assert found["day"]["ambiguous"]


def test_quotes_that_are_only_text_stay_text(tmp_path):
    texts = ['"Hi, he said', "plain", 'she is 5" tall"', '"Yes" or no'] * 25
    path = tmp_path / "rows.tsv"
    path.write_text("label\ttext\n" + "".join(f"{n % 2}\t{t}\n" for n, t in enumerate(texts)))
    assert (inspect(path)["rows"], columns(path)["text"]["distinct"]) == (100, 4)
    path.write_text("x,text\n1,'a, b'\n2,'c'\n")
    assert columns({"path": str(path), "quote": "'"})["text"]["distinct"] == 2
    path.write_text('x,text\n1,"a\n2,b\n')
    assert "set quote: none" in muster("inspect", path, code=2).stderr
    assert inspect({"path": str(path), "quote": "none"})["rows"] == 2


def test_real_messages_with_stray_quotes_are_all_read(data):
    assert inspect(data / "text/sms.tsv")["rows"] == 5574


def test_a_row_that_lacks_a_field_is_refused_where_lines_end_in_the_delimiter(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b,y,\n" + "1,2,3,\n" * 20 + "1,3,\n" + "1,2,3,\n" * 20)
    assert "rows.csv:22: " in muster("inspect", tmp_path / "rows.csv", code=2).stderr


def test_amounts_are_numbers(pool, tmp_path):
    table = line_table().assign(share=np.arange(400) % 50 / 100)
    table["x"] = (table.x * 1000 - 2000).round() + 0.25
    table.to_csv(tmp_path / "clean.csv", index=False)
    shown = table.assign(
        x=[f"{'-' if x < 0 else ''}${abs(x):,.2f}" for x in table.x],
        share=[f"{share:.0%}" for share in table.share],
    )
    shown.to_csv(tmp_path / "rows.csv", index=False)
    want = weights(pool.submit(table_job(tmp_path, "clean.csv")))
    assert weights(pool.submit(table_job(tmp_path))) == want
    path = tmp_path / "rows.csv"
    path.write_text("n;price\n1;1.234,50 €\n2;3,00 €\n")
    assert columns(path)["price"]["max"] == 1234.5
    path.write_text("n,price\n1,$12\n2,£3\n")
    assert "amounts in both $ and £" in muster("inspect", path, code=2).stderr


@pytest.mark.parametrize("labels", [["007", "010"], ["5%", "10%"]])
def test_labels_keep_their_spelling(pool, tmp_path, labels):
    table = pd.DataFrame({"x": [0.5, 1.5] * 50, "y": labels * 50})
    table.to_csv(tmp_path / "rows.csv", index=False)
    run = pool.submit(table_job(tmp_path, task="classification"))
    assert list(predictions(pool, run, tmp_path / "rows.csv").prediction) == list(table.y)


def test_a_far_date_of_spark_keeps_its_year(tmp_path):
    days = [datetime.datetime(2024, 1, 1), datetime.datetime(9999, 12, 31)]
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"day": days}), path, use_deprecated_int96_timestamps=True)
    assert columns(path)["day"]["max"].startswith("9999-12-31")


def test_uuids_and_the_categories_of_polars_are_text(pool, tmp_path):
    keys = [uuid.UUID(int=n % 2) for n in range(100)]
    words = pa.array(["a", "b"], pa.string_view())
    kinds = pa.DictionaryArray.from_arrays(pa.array([0, 1] * 50, pa.uint32()), words)
    table = pa.table({"kind": kinds, "y": pa.array([key.bytes for key in keys], pa.uuid())})
    with pa.ipc.new_file(tmp_path / "rows.arrow", table.schema) as writer:
        writer.write(table)
    run = pool.submit(table_job(tmp_path, "rows.arrow"))
    assert list(predictions(pool, run, tmp_path / "rows.arrow").prediction) == list(map(str, keys))


def test_columns_of_one_name_matter_only_if_they_are_used(pool, tmp_path):
    table = line_table()
    table.to_csv(tmp_path / "plain.csv", index=False)
    want = weights(pool.submit(table_job(tmp_path, "plain.csv")))
    table.assign(a=1, b=2).to_csv(tmp_path / "rows.csv", header=["x", "y", "n", "n"], index=False)
    for keys in ({"features": ["x"]}, {"ignore": ["n"]}):
        assert weights(pool.submit(table_job(tmp_path, **keys))) == want
    assert 'both named "n"' in pool.submit(table_job(tmp_path), code=2).stderr


def test_inspect_shows_the_rest_of_a_file_with_an_ambiguous_column(pool, tmp_path):
    (tmp_path / "rows.csv").write_text("day,y\n01/02/2024,1.5\n03/04/2024,2.5\n")
    found = columns(tmp_path / "rows.csv")
    assert (found["day"]["ambiguous"], found["y"]["max"]) == (True, 2.5)
    assert "date_format" in " ".join(inspect(tmp_path / "rows.csv")["notices"])
    assert "date_format" in pool.submit(table_job(tmp_path), code=2).stderr


def test_postgres_gives_each_type_its_meaning(postgres):
    postgres.sql("CREATE TYPE region AS ENUM ('NA', 'EU')")
    query = """SELECT r::region, m::money, i::interval, t::timestamptz FROM (VALUES
        ('NA', '-1234.5', '1 day 01:00:00', '1890-01-01 00:00Z'),
        ('EU', '2', '-00:00:01.5', '2024-01-01 00:00Z')) AS rows (r, m, i, t)"""
    url = f"{postgres.url}?options=-c%20TimeZone%3DEurope/Berlin"
    found = columns({"postgres": url, "query": query})
    postgres.sql("DROP TYPE region")
    assert (found["r"]["missing"], found["r"]["distinct"]) == (0, 2)
    assert [(found[name]["min"], found[name]["max"]) for name in "mi"] == [
        (-1234.5, 2),
        (-1.5, 90_000),
    ]
    assert (found["t"]["type"], found["t"]["min"]) == ("time", "1890-01-01")


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to mount a folder")
def test_a_wal_database_in_a_folder_that_cannot_be_written_is_read(tmp_path):
    script = f'mount --bind -o ro {tmp_path} {tmp_path} && exec "$@"'
    read_only = ["unshare", "--mount", "sh", "-c", script, "sh"]
    source = source_text({"sqlite": tmp_path / "shop.db", "query": "SELECT * FROM orders"})
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        line_table().to_sql("orders", database, index=False)
        log = (tmp_path / "shop.db-wal").read_bytes()
    assert muster("inspect", source, "--json", prefix=read_only).lines[0]["rows"] == 400
    (tmp_path / "shop.db-wal").write_bytes(log)
    assert "write-ahead log" in muster("inspect", source, prefix=read_only, code=2).stderr


@pytest.mark.parametrize("shape", ["one outlier", "log-normal", "rare with an outlier"])
def test_stray_values_of_a_feature_do_not_spoil_the_model(pool, tmp_path, shape):
    random = np.random.default_rng(0)
    signal = random.normal(size=900)
    if shape == "rare with an outlier":
        signal *= random.random(900) < 0.2
    table = pd.DataFrame(
        {"x": np.exp(2 * signal) if shape == "log-normal" else signal, "y": signal}
    )
    if shape != "log-normal":
        table.loc[7, "x"] = 9999
    table[:600].to_csv(tmp_path / "rows.csv", index=False)
    table[600:].to_csv(tmp_path / "test.csv", index=False)
    run = pool.submit(table_job(tmp_path, test="test.csv"))
    assert run.finished["test"]["r2"] > 0.9, notices(run)
