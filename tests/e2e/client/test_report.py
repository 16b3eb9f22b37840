"""report.html, and users' text wherever a job shows it."""

import csv
from html.parser import HTMLParser

import pandas as pd
import pytest
from harness import line_job, wait_for, write_job
from series import HORIZON, forecast, hourly, series_job

# All that a report may be made of.
TAGS = {"html", "head", "meta", "title", "style", "body", "header", "section", "div", "span", "p"}
TAGS |= {"b", "i", "h1", "h2", "h3", "ul", "li", "table", "tr", "th", "td", "figure", "figcaption"}
TAGS |= {"small", "svg", "path", "text", "circle"}
ATTRIBUTES = {"lang", "charset", "http-equiv", "content", "name", "class", "style", "title", "role"}
ATTRIBUTES |= {"viewbox", "aria-label", "d", "x", "y", "text-anchor", "cx", "cy", "r"}
HOSTILE = [
    "=cmd|' /C calc'!A0",
    '"><script>alert(1)</script><img src=x onerror=alert(2)>',
    "a\\\",b='c'} 1\n# &amp; </style></title>",
]


class Report(HTMLParser):
    """It checks that the page can neither run nor load anything."""

    def __init__(self, folder):
        super().__init__()
        self.texts = {}
        self.classes = []
        self.tag = None
        self.feed((folder / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS
        assert {name for name, _ in attributes} <= ATTRIBUTES
        assert not any(word in dict(attributes).get("d", "") for word in ("nan", "inf"))
        self.tag = tag
        self.classes += dict(attributes).get("class", "").split()

    def handle_data(self, text):
        assert self.tag != "style" or ("url(" not in text and "@import" not in text)
        if text.strip():
            self.texts.setdefault(self.tag, []).append(text)


def shown(text):
    return text.replace("\n", "\\x0a")


def test_a_classifier_has_its_curves_time_ledger_and_confusion_matrix(pool, tmp_path):
    pd.DataFrame({"x": range(300), "y": ["low", "mid", "high"] * 100}).to_csv(
        tmp_path / "rows.csv", index=False
    )
    data = {"train": "rows.csv", "validation": "rows.csv", "test": "rows.csv", "target": "y"}
    run = pool.submit(
        write_job(tmp_path, data=data), {"resources.workers": 1}, "--out", tmp_path / "out"
    )
    report = Report(tmp_path / "out")
    assert report.texts["h2"] == [
        "Scores",
        "Importance of the features",
        "Training",
        "Confusion matrix",
        "Where the time went",
        "Devices",
        "Ledger",
        "Regroups",
        "Notices",
    ]
    assert report.texts["figcaption"][:2] == ["Loss", "Learning rate"]
    cells = " ".join(report.texts["td"])
    assert (
        " ".join(str(count) for row in run.finished["test"]["confusion"] for count in row) in cells
    )
    assert "1 to 10 300 5 1 ok" in cells
    assert f"training: {run.epochs[-1]['train_loss']:#.4g}" in report.texts["title"]
    assert {"fit", "forward", "backward"} <= set(report.texts["td"])


@pytest.mark.parametrize("workers", [1, 2])
def test_a_forecaster_shows_the_forecasts_that_predict_gives(pool, tmp_path, workers):
    table = hourly()
    job = series_job(tmp_path, table, test={"last": HORIZON})
    run = pool.submit(job, {"resources.workers": workers}, "--out", tmp_path / "out")
    report = Report(tmp_path / "out")
    assert {"s0", "s1", "s2"} <= set(report.texts["figcaption"])
    assert report.classes.count("band") == 2 * 3, "one in each chart, and one in its legend"

    table.drop(table.groupby("id").tail(HORIZON).index).to_csv(tmp_path / "past.csv", index=False)
    predicted = forecast(pool, run, tmp_path / "past.csv")
    for preview in run.events("preview"):
        own = predicted[predicted["series"] == preview["series"]]
        actual = table[table["id"] == preview["series"]]["y"]
        assert preview["actual"] == pytest.approx(list(actual.tail(len(preview["actual"]))))
        # The paths are drawn anew, so they agree only within the band.
        assert all(preview["low"] < own["q0.5"])
        assert all(own["q0.5"] < preview["high"])
        assert all(own["q0.1"] < preview["median"])
        assert all(preview["median"] < own["q0.9"])


def test_a_regroup_is_listed_with_its_reason(cluster, tmp_path):
    leaver = cluster.add_workers(2)
    job_id = cluster.detach(
        line_job(tmp_path, train={"epochs": 10**6, "steps_per_epoch": 50}, resources={"workers": 2})
    )
    cluster.wait_until_training(job_id)
    leaver.stop()
    wait_for(lambda: cluster.muster("logs", job_id, "--json").events("regrouped"), "a regroup")
    cluster.muster("logs", job_id, "--out", tmp_path / "out")
    report = Report(tmp_path / "out")
    assert f"worker {leaver.name} left" in report.texts["td"]
    assert "is running" in report.texts["p"][0]


def test_a_failed_job_has_a_report_that_says_why(pool, tmp_path):
    job = line_job(tmp_path, train={"epochs": 100, "optimizer": {"type": "sgd", "lr": 1e6}})
    run = pool.submit(job, {}, "--out", tmp_path / "out", code=1)
    assert run.finished["error"] in Report(tmp_path / "out").texts["div"]


@pytest.mark.parametrize("text", HOSTILE)
def test_names_stay_text_in_the_report_the_csv_logs_and_the_metrics(pool, tmp_path, text):
    out = tmp_path / "out"
    constant = text + " too"
    table = pd.DataFrame({"x": range(40), constant: 1, text: [text, "plain"] * 20})
    table.to_parquet(tmp_path / "rows.parquet")
    data = {"train": "rows.parquet", "test": "rows.parquet", "target": text}
    run = pool.submit(
        write_job(tmp_path, name=text, data=data, log={"every_n_steps": 1}), {}, "--out", out
    )

    report = Report(out)
    assert report.texts["h1"] == [shown(text)]
    assert f"classification of {shown(text)}, from" in report.texts["p"][1]
    assert report.texts["th"].count(shown(text)) == 2
    for name in ("metrics", "steps", "devices", "scores"):
        with (out / f"{name}.csv").open(newline="") as file:
            names = {row["name"] for row in csv.DictReader(file)}
        assert names == {("'" if text.startswith("=") else "") + shown(text)}
    assert pool.coordinator.metrics()["muster_job_info", run.finished["job_id"], text] == 1
    assert shown(text) in pool.muster("explain", out).stdout.splitlines()[0]


def test_the_names_of_series_stay_text(pool, tmp_path):
    table = hourly().replace({"id": dict(zip(["s0", "s1", "s2"], HOSTILE, strict=True))})
    pool.submit(series_job(tmp_path, table, test={"last": HORIZON}), {}, "--out", tmp_path / "out")
    assert set(map(shown, HOSTILE)) <= set(Report(tmp_path / "out").texts["figcaption"])
