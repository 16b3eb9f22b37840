"""Whole recipes, given to Muster as their authors wrote them, against PyTorch's own loop."""

import math
import os
import signal

import pytest
import torch
from device_workers import ON_CPU, ON_DEVICE
from harness import MUSTER, wait_for
from sklearn.metrics import f1_score, jaccard_score
from torch import nn

import muster
from bench.peers import networks, recipes

published = pytest.mark.large_models
pytestmark = pytest.mark.usefixtures("data")


def small_cnn(epochs):
    """ResNet's recipe, for a network that needs no download."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 8, 3, bias=False), nn.BatchNorm2d(8), nn.GELU(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(288, 10))
    return recipes.image_classifier(model, "4.", 0.002, epochs, *networks.digits())


def submit(cluster, recipe, **keys):
    return muster.Cluster(cluster.address, program=MUSTER).submit(**recipe.arguments() | keys)


def worst_difference(ours, theirs):
    """Running statistics are compared relatively: float32 cannot hold 100,000 to within 1e-4."""
    assert ours.keys() == theirs.keys()
    units = {name: 1 + theirs[name].abs() if "running_" in name else 1 for name in theirs}
    return max(((ours[name] - theirs[name]).abs() / units[name]).max().item() for name in theirs)


def case(recipe, *workers, marks=()):
    return [pytest.param(recipe, n, id=f"{recipe.__name__}-{n}", marks=marks) for n in workers]


@pytest.mark.parametrize(
    ("make", "workers"),
    [
        *case(recipes.resnet, 1, marks=published),
        *case(recipes.classifier, 1, 2, marks=published),
        *case(recipes.lora, 1, 2, marks=published),
        *case(small_cnn, 1),
        *case(recipes.language_model, 1, 2),
        *case(recipes.autoencoder, 1, 2),
        *case(recipes.segmentation, 1, 2),
        *case(recipes.multi_label, 1, 2),
    ],
)
def test_twenty_steps_give_the_weights_of_pytorchs_loop(pool, make, workers):
    recipe = make(2)
    start = {name: tensor.clone() for name, tensor in recipe.model.state_dict().items()}
    job = submit(pool, recipe, workers=workers, every_n_steps=1)
    steps = [event for event in job.events() if event["event"] == "step"]
    ours = [step["loss"] for step in steps if step["stage"] == "fit"]
    assert job.wait()["workers"] == workers
    assert worst_difference(recipe.model.state_dict(), start) == 0

    losses, average = recipe.loop()
    worst = worst_difference(job.state_dict("last"), recipe.model.state_dict())
    print(f"the weights differ by {worst:.1e}")
    assert len(losses) == 20
    assert ours == pytest.approx(losses, rel=1e-3)
    assert worst < 1e-4 < worst_difference(recipe.model.state_dict(), start)
    if average is not None:
        # PyTorch averages BatchNorm's count of batches too, which Muster copies.
        counts = {
            name: each for name, each in recipe.model.state_dict().items() if "tracked" in name
        }
        assert worst_difference(job.state_dict("ema"), average.state_dict() | counts) < 1e-4


@pytest.mark.parametrize("make", [small_cnn, recipes.language_model, recipes.segmentation])
def test_a_recipe_gives_the_same_on_a_device(device_pool, make):
    ours, theirs = (
        submit(device_pool, make(1), workers=1, device=on["resources.device"])
        for on in (ON_DEVICE, ON_CPU)
    )
    assert worst_difference(ours.state_dict(), theirs.state_dict()) < 1e-4
    assert ours.wait()["validation"]["loss"] == pytest.approx(
        theirs.wait()["validation"]["loss"], 1e-4
    )
    assert ours.wait()["device"] != "cpu"


def trained(pool, recipe, **keys):
    """Returns the job, and its validation's outputs and targets in PyTorch."""
    job = submit(pool, recipe, **keys)
    recipe.model.load_state_dict(job.state_dict())
    with torch.no_grad():
        outputs = [recipe.model.eval()(batch[0]) for batch in recipe.validation]
    return job, outputs, [batch[-1] for batch in recipe.validation]


@pytest.mark.parametrize("keys", [{"workers": 1}, {"workers": 2, "micro_batch_size": 7}])
def test_perplexity_is_of_the_tokens_and_not_of_the_batches(pool, keys):
    job, outputs, targets = trained(pool, recipes.language_model(2), **keys)
    logits = torch.cat([each.flatten(0, 1) for each, _ in outputs])
    labels = torch.cat([each.flatten() for each in targets])
    loss = nn.functional.cross_entropy(logits, labels, ignore_index=recipes.PAD).item()
    scores = job.wait()["validation"]
    print(f"the perplexity is {scores['perplexity']:.5f}, and PyTorch's {math.exp(loss):.5f}")
    assert scores["perplexity"] == pytest.approx(math.exp(loss), rel=1e-5)
    counted = labels != recipes.PAD
    assert scores["accuracy"] == pytest.approx((logits.argmax(1) == labels)[counted].float().mean())
    assert scores["top5"] == pytest.approx(recipes.top5(logits[counted], labels[counted]))


def test_the_best_by_a_metric_is_the_average_of_the_best_epoch(pool):
    job, outputs, targets = trained(pool, small_cnn(4))
    scores = [stats.validation["top5"] for stats in job.epochs()]
    assert job.wait()["best_epoch"] == 1 + scores.index(max(scores))
    assert max(scores) == pytest.approx(recipes.top5(torch.cat(outputs), torch.cat(targets)))
    assert worst_difference(job.state_dict("best"), job.state_dict()) == 0


def test_a_mask_is_scored_by_its_pixels_and_predicted_whole(pool):
    recipe = recipes.segmentation(3)
    job, outputs, targets = trained(pool, recipe, workers=2)
    logits, masks = torch.cat(outputs), torch.cat(targets)
    scores, seen = job.wait()["validation"], masks != 255
    assert scores["loss"] == pytest.approx(recipe.keys["loss"](logits, masks), rel=1e-5)
    iou = jaccard_score(masks[seen], logits.argmax(1)[seen], average="macro")
    assert scores["iou"] == pytest.approx(iou, abs=1e-4)
    torch.testing.assert_close(job.predict(recipe.validation.dataset.tensors[0]), logits)


def test_several_labels_are_scored_each(pool):
    job, outputs, targets = trained(pool, recipes.multi_label(5), workers=2)
    predicted, labels = torch.cat(outputs) > 0, torch.cat(targets) > 0
    scores = job.wait()["validation"]
    assert scores["accuracy"] == pytest.approx((predicted == labels).float().mean())
    assert scores["f1"] == pytest.approx(f1_score(labels, predicted, average="micro"))


@published
def test_lora_checkpoints_only_what_it_trains_and_predicts_from_the_tokenizers_output(
    pool, tmp_path
):
    from transformers import AutoTokenizer

    recipe = recipes.lora(1)
    job = submit(pool, recipe, out=tmp_path)
    recipe.model.load_state_dict(job.state_dict())
    values = sum(each.numel() for each in recipe.model.parameters() if each.requires_grad)
    size = (tmp_path / "checkpoint.bin").stat().st_size
    print(f"{values} trained values have a checkpoint of {size} bytes")
    assert size < 3 * 4 * values + 100_000
    texts = ["Win a free prize now", "See you at noon, then"]
    tokens = AutoTokenizer.from_pretrained(recipes.BERT)(texts, padding=True, return_tensors="pt")
    torch.testing.assert_close(job.predict(tokens), recipe.model.eval()(**tokens).logits)
    assert job.wait()["validation"]["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("make", "epochs"),
    [
        pytest.param(recipes.resnet, 4, marks=published),
        pytest.param(recipes.classifier, 4, marks=published),
        pytest.param(recipes.lora, 4, marks=published),
        pytest.param(recipes.autoencoder, 30, marks=published),
        pytest.param(recipes.segmentation, 20, marks=published),
        pytest.param(recipes.multi_label, 30, marks=published),
        (small_cnn, 20),
        (recipes.language_model, 10),
    ],
)
def test_all_state_survives_a_killed_worker_and_a_resume(cluster, make, epochs):
    cluster.add_workers(2)
    keys = {"reproducible": True, "ema": 0.9, "keep_best": make(1).more.get("keep_best", "loss")}

    def outcome(job):
        result = job.wait()
        sets = [job.state_dict(which) for which in ("last", "best", "ema")]
        return [result[key] for key in ("weights_sha256", "best_epoch", "validation")], sets

    calm = outcome(submit(cluster, make(epochs), workers=1, **keys))
    # Its source is only read while `status` is called, so the job cannot run ahead of the test.
    job = submit(cluster, make(epochs), workers=2, **keys)
    wait_for(lambda: job.status()["step"] > 3, "some steps")
    os.kill(cluster.workers[0].process.pid, signal.SIGKILL)
    wait_for(lambda: len(job.status()["workers"]) == 1, "the loss to be noticed")
    killed_at = job.status()["step"] + recipes.STEPS_PER_EPOCH
    wait_for(lambda: job.status()["step"] > killed_at, "steps on the other worker")
    job.cancel()
    assert job.status()["state"] == "cancelled"
    troubled = outcome(job.resume(workers=1))
    assert {"regrouped", "resumed"} <= {event["event"] for event in job.events()}
    assert troubled[0] == calm[0]
    torch.testing.assert_close(troubled[1], calm[1], rtol=0, atol=0)
