"""evaluate and predict, checked against scikit-learn and model.pt."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from harness import line_job, muster, write_job
from sklearn import metrics

TWO_WORKERS = ["--set", "resources.workers=2"]


def people(rows, seed):
    """Gaps, a few colours, towns enough for embeddings, a list, weights, and three targets."""
    random = np.random.default_rng(seed)
    town = random.integers(0, 150 + 10 * seed, rows)
    table = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "colour": random.choice(["red", "blue", None], rows),
            "town": [f"town {n}" if n else None for n in town],
            "zone": town * 7 % 131,
            "pair": list(random.normal(size=(rows, 2))),
            "share": random.integers(0, 4, rows),
        }
    )
    amount = table["size"].fillna(0) + town % 3 + random.normal(0, 0.3, rows)
    return table.assign(
        amount=1e6 + amount,
        rich=(amount > 1).astype(int),
        band=pd.cut(amount, [-9, 0.5, 1.5, 9], labels=["low", "mid", "top"]).astype(str),
    )


def train(pool, folder, target, **data):
    """Returns the job's id, and new rows, which are also in new.parquet."""
    people(4000, 0).to_parquet(folder / "train.parquet")
    new = people(1001, 1)
    new.to_parquet(folder / "new.parquet")
    features = ["size", "colour", "town", "zone", "pair"]
    data |= {"train": "train.parquet", "test": "new.parquet", "target": target}
    job = write_job(folder, data=data | {"features": features, "categorical": ["zone"]})
    return pool.submit(job, {}, "--out", folder / "model").finished, new


def apply(pool, folder, finished):
    """Returns the scores of three workers and the predictions of two."""
    source = [finished["job_id"], "--data", folder / "new.parquet"]
    scored = pool.muster("evaluate", *source, "--json", "--set", "resources.workers=3").finished
    pool.muster("predict", *source, "--out", folder / "out.parquet", *TWO_WORKERS)
    assert scored["workers"] == 3
    assert scored["test"]["loss"] == pytest.approx(finished["test"]["loss"], rel=1e-12)
    return scored["test"], pd.read_parquet(folder / "out.parquet")


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("target", ["rich", "band"])
def test_class_scores_are_scikit_learns(pool, tmp_path, target, weighted):
    finished, new = train(pool, tmp_path, target, **({"weight": "share"} if weighted else {}))
    scores, out = apply(pool, tmp_path, finished)
    truth, chances = new[target], out.filter(like="p_").to_numpy()
    assert list(out) == ["prediction", *(f"p_{name}" for name in sorted(set(truth)))]
    weights = {"sample_weight": new.share if weighted else None}
    ranked = chances[:, 1] if target == "rich" else chances
    counted = new.share > 0 if weighted else slice(None)
    assert (
        scores.pop("confusion")
        == metrics.confusion_matrix(truth[counted], out.prediction[counted]).tolist()
    )
    assert scores.pop("classes") == [str(name) for name in sorted(set(truth))]
    assert scores == pytest.approx(
        {
            "num_samples": 1001,
            "loss": metrics.log_loss(truth, chances, **weights),
            "accuracy": metrics.accuracy_score(truth, out.prediction, **weights),
            "f1": metrics.f1_score(truth, out.prediction, average="macro", **weights),
            "auc": metrics.roc_auc_score(truth, ranked, multi_class="ovr", **weights),
        },
        rel=1e-9,
    )
    assert scores["auc"] > 0.88, "only the towns' embeddings can give this"


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_amount_scores_are_scikit_learns(pool, tmp_path, weighted):
    finished, new = train(pool, tmp_path, "amount", **({"weight": "share"} if weighted else {}))
    scores, out = apply(pool, tmp_path, finished)
    for name, score in [
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
        ("r2", metrics.r2_score),
    ]:
        expected = score(new.amount, out.prediction, sample_weight=new.share if weighted else None)
        assert scores[name] == pytest.approx(expected, rel=1e-6)
    assert scores["r2"] > 0.8


def test_model_pt_and_both_engines_give_the_predictions_with_embeddings_and_lists(pool, tmp_path):
    finished, new = train(pool, tmp_path, "band")
    _, out = apply(pool, tmp_path, finished)
    chances = out.filter(like="p_").to_numpy()
    module = torch.jit.load(tmp_path / "model/model.pt")
    new[["pair[0]", "pair[1]"]] = np.stack(new.pair)
    for name in ("colour", "town"):
        new[name] = module.encode(name, list(new[name].fillna(""))).numpy()
    logits = module(torch.tensor(new[module.columns].to_numpy("float64")))
    assert module.embeddings_weight.shape == (150 + 131, 16)
    assert logits.softmax(1).detach().numpy() == pytest.approx(chances, abs=1e-5)
    flags = ["--data", tmp_path / "new.parquet", "--out", "-", "--set", "resources.engine=torch"]
    text = muster("predict", tmp_path / "model", *flags).stdout
    assert pd.read_csv(io.StringIO(text)).filter(like="p_").to_numpy() == pytest.approx(
        chances, abs=1e-5
    )


@pytest.fixture(scope="module")
def line_model(pool, tmp_path_factory):
    """The results folder of a model that gives 2x + 0.5."""
    folder = tmp_path_factory.mktemp("line")
    train = {"epochs": 100, "optimizer": {"type": "sgd", "lr": 0.3}}
    pool.submit(line_job(folder, model="linear", train=train), {}, "--out", folder / "model")
    return folder / "model"


@pytest.mark.parametrize("rows", [11, 1])
def test_two_workers_give_each_piped_row_in_order_with_its_kept_columns(
    pool, line_model, tmp_path, rows
):
    notes = ["=1+1", 'a,"b"', "NA", "-5", ""]
    table = pd.DataFrame({"id": [f"0{n}" for n in range(rows)], "x": range(rows, 0, -1)})
    table["note"] = [notes[n % 5] for n in range(rows)]
    for name in ("out.csv", "out.parquet"):
        flags = [
            "--data",
            "-",
            "--keep",
            "id,note",
            "--keep",
            "x",
            "--out",
            tmp_path / name,
            "--json",
        ]
        run = pool.muster(
            "predict", line_model, *flags, *TWO_WORKERS, stdin=table.to_csv(index=False)
        )
        assert run.finished["workers"] == 2
    out = pq.read_table(tmp_path / "out.parquet").to_pandas().fillna("")
    assert out[list(table)].equals(table)
    assert list(out.prediction) == pytest.approx(list(2 * table.x + 0.5), abs=1e-3)
    text = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert list(text.id) == list(table.id)
    assert list(text.note) == list(table.note.replace("=1+1", "'=1+1"))
    assert list(text.prediction.map(float)) == list(out.prediction)


def test_millions_of_rows_are_shared_out_and_come_back_in_order(pool, line_model, tmp_path):
    x = np.random.default_rng(0).integers(0, 1000, 3_500_000)
    pd.DataFrame({"x": x}).to_parquet(tmp_path / "in.parquet")
    flags = ["--data", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet", "--json"]
    assert pool.muster("predict", line_model, *flags).finished["workers"] == 4
    assert np.abs(pd.read_parquet(tmp_path / "out.parquet").prediction - 2 * x - 0.5).max() < 0.1


def test_evaluate_takes_an_untrained_job_file_and_says_so(tmp_path):
    job = line_job(tmp_path, data={"test": {"fraction": 0.25}})
    for flags, samples in [([], 5), (["--data", tmp_path / "line.csv"], 20)]:
        run = muster("evaluate", job, "--json", "--out", tmp_path / "out", *flags)
        assert (run.finished["test"]["num_samples"], run.finished["steps"]) == (samples, 0)
        assert "untrained" in run.events("notice")[-1]["message"]
        assert (tmp_path / "out/events.jsonl").read_text() == run.stdout


def test_mistakes_are_refused_before_anything_is_written(line_model, tmp_path):
    (tmp_path / "in.csv").write_text("x,prediction\n1,2\n")
    (tmp_path / "other.csv").write_text("w,z\n1,2\n")
    damaged = tmp_path / "damaged"
    damaged.mkdir()
    (damaged / "model.json").write_text((line_model / "model.json").read_text())
    (damaged / "model.safetensors").write_text("rot")
    newer = tmp_path / "newer"
    newer.mkdir()
    (newer / "model.json").write_text(json.dumps({"format_version": 99, "target": {}}))
    before = sorted(tmp_path.rglob("*"))
    for model, flags, message in [
        (line_model, "--data in.csv --out in.csv", "is also the input"),
        (line_model, "--data in.csv --out out.xlsx", "expected a .csv or .parquet file"),
        (
            line_model,
            "--data in.csv --out o.csv --keep X",
            'there is no column "X"; did you mean "x"',
        ),
        (line_model, "--data in.csv --out o.csv --keep prediction", "two columns named"),
        (line_model, "--data other.csv --out o.csv", 'other.csv: there is no column "x"'),
        (line_model, "--data in.csv --out o.csv --set train.epochs=2", "only name, data.labels"),
        (line_model, "--out o.csv", "--data is required"),
        (damaged, "--data in.csv --out o.csv", "does not match the weights_sha256"),
        (newer, "--data in.csv --out o.csv", "Use a newer Muster"),
        (tmp_path, "--data in.csv --out o.csv", "holds no trained model"),
    ]:
        assert message in muster("predict", model, *flags.split(), code=2, cwd=tmp_path).stderr
    assert sorted(tmp_path.rglob("*")) == before
    assert (
        "holds a model"
        in muster("evaluate", line_model, "--data", "-", "--out", line_model, code=2).stderr
    )


def test_the_training_sources_missing_values_hold_for_test_and_predict(pool, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "x,y\n" + "".join(f"{n % 9 or -999},{n % 9}.5\n" for n in range(900))
    )
    data = {"train": {"path": "rows.csv", "missing": [-999]}, "test": "rows.csv", "target": "y"}
    run = pool.submit(write_job(tmp_path, data=data), {}, "--out", tmp_path / "model")
    assert run.finished["test"]["r2"] > 0.9
    out = muster(
        "predict", tmp_path / "model", "--data", "-", "--out", "-", stdin="x\n-999\n\nNA\n"
    )
    _, *predictions = out.stdout.split()
    assert predictions == predictions[:1] * 3


def test_kept_columns_become_numbers_only_where_nothing_is_lost(line_model, tmp_path):
    columns = {"x": [1.0, 2.5], "code": ["1.10", "1.1"], "id": [2**60 + 1, 2], "v": [[1, 2], None]}
    pd.DataFrame(columns).to_parquet(tmp_path / "in.parquet")
    flags = ["--data", "in.parquet", "--out", "out.parquet", "--keep", ",".join(columns)]
    muster("predict", line_model, *flags, cwd=tmp_path)
    out = pq.read_table(tmp_path / "out.parquet", columns=list(columns)).to_pydict()
    assert out == columns | {"v": ["[1, 2]", None]}
