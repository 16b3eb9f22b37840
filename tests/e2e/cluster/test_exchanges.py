"""Compressed exchanges of gradients, with built-in and users' models."""

import pytest
from device_workers import losses
from exchange_jobs import LOW_RANK, TWO, users_job, wide_job
from harness import line_job, next_event, sets
from torch_files import trained


# The coordinator fails a job whose ledger is wrong, or whose members end with different weights.
@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_a_built_in_model_learns_nearly_as_with_exact_sums(pool, tmp_path, engine):
    settings = TWO | {"resources.engine": engine}
    exact = losses(pool.submit(wide_job(tmp_path), settings))
    for exchange in ("bf16", LOW_RANK):
        rough = losses(pool.submit(wide_job(tmp_path, exchange=exchange), settings))
        assert exact != rough == pytest.approx(exact, abs=0.05 * exact[0])


def test_the_warm_up_is_exact(pool, tmp_path):
    exact = losses(pool.submit(wide_job(tmp_path), TWO))
    rough = losses(pool.submit(wide_job(tmp_path, exchange=LOW_RANK | {"warmup": 0.25}), TWO))
    at_once = pool.submit(wide_job(tmp_path, exchange=LOW_RANK | {"warmup": "none"}), TWO)
    assert losses(at_once) == losses(pool.submit(wide_job(tmp_path, exchange=LOW_RANK), TWO))
    assert [one == other for one, other in zip(exact, rough, strict=True)][:3] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("exchange", "words"),
    [({"rank": 64}, "still sends 100% of the bytes"), ({"warmup": 1000}, "none is compressed")],
)
def test_a_low_rank_that_compresses_nothing_says_so(pool, tmp_path, exchange, words):
    assert words in pool.submit(wide_job(tmp_path, exchange=LOW_RANK | exchange), TWO).stdout


def test_a_resumed_job_may_change_its_exchange(pool, tmp_path):
    job_id = pool.submit(wide_job(tmp_path, exchange="low_rank"), TWO).finished["job_id"]
    changes = sets({"train.epochs": 9, "train.exchange.type": "bf16"})
    assert pool.muster("resume", job_id, *changes, "--json").lines[-1]["epochs"] == 9


@pytest.mark.parametrize("exchange", ["bf16", LOW_RANK])
def test_a_users_model_learns_and_its_unused_layer_stays(pool, tmp_path, exchange):
    exact = losses(pool.submit(users_job(tmp_path)[1], TWO))
    model, job = users_job(tmp_path, exchange=exchange)
    rough = losses(pool.submit(job, TWO, "--out", tmp_path / "out"))
    assert rough != exact
    assert rough[-1] == pytest.approx(exact[-1], rel=0.25)
    after = trained(model, tmp_path / "out")
    assert after.unused.weight.equal(model.unused.weight)
    assert after.body[1].num_batches_tracked == 36


@pytest.mark.parametrize("exchange", ["exact", "bf16", LOW_RANK])
def test_survivors_of_a_large_sum_stay_identical(cluster, tmp_path, exchange):
    victim = cluster.add_workers(3)
    train = {"epochs": 30, "batch_size": 12, "exchange": exchange}
    job = line_job(tmp_path, 36, model={"hidden": [1100, 1100]}, train=train)
    client = cluster.start_client("submit", job, "--set", "resources.workers=3")
    next_event(client, "epoch")
    victim.child().kill()
    assert "was lost" in next_event(client, "regrouped")["reason"]
    finished = next_event(client, "finished")
    assert finished["state"] == "succeeded"
    assert finished["workers"] > 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"train.reproducible": "true"}, "which train.reproducible rules out"),
        ({"search.trials": 2, "model.dropout": "{uniform: [0, 0.5]}"}, "exchanges nothing"),
        ({"search.trials": 2, "train.exchange": "{choice: [exact, bf16]}"}, "exchanges nothing"),
        ({"train.precision": "bfloat16"}, 'did you mean "bf16"'),
        ({"train.exchange": "lowrank"}, 'did you mean "low_rank"'),
        ({"train.exchange": "{rank: 4}"}, "train.exchange.type: is required"),
        ({"train.exchange": "{type: bf16, rank: 4}"}, "applies only to type: low_rank"),
        ({"train.exchange": "{type: low_rank, rank: 0}"}, "rank: must be at least 1"),
        ({"train.exchange": "{type: low_rank, warmup: 2.5}"}, "a number of steps, or a share"),
    ],
)
def test_a_wrong_exchange_is_refused(pool, tmp_path, settings, words):
    assert words in pool.submit(wide_job(tmp_path, exchange="bf16"), settings, code=2).stderr
