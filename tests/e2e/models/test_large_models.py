"""Published models, and one of a gigabyte. They are slow, and the first need a model hub."""

import copy
import runpy
import time

import psutil
import pytest
import torch
from harness import MUSTER, ROOT
from torch import nn

import muster
from bench.peers import networks

pytestmark = pytest.mark.large_models


def fine_tune(net, train, loss_now, **keys):
    before = loss_now()
    with muster.local(2, program=MUSTER):
        job = muster.submit(
            model=net, train=train, target="label", task="classification", workers=2, **keys
        )
        first, *_, last = job.epochs()
        net.load_state_dict(job.state_dict())
    print(f"epochs from {first.train_loss:.3f} to {last.train_loss:.3f}")
    print(f"in Python, from {before:.3f} to {loss_now():.3f}")
    assert last.train_loss < first.train_loss
    assert loss_now() < 0.8 * before


def test_resnet_18_learns_the_digits(data):
    import timm

    torch.manual_seed(0)
    net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    images, labels = (part[:256] for part in networks.digits())
    images = nn.functional.interpolate(images, size=64).expand(-1, 3, -1, -1)

    @torch.no_grad()
    def loss_now():
        return nn.functional.cross_entropy(net.eval()(images), labels).item()

    fine_tune(net, (images, labels), loss_now, epochs=5, batch_size=32)


def test_a_small_bert_learns_which_sentences_praise():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.manual_seed(0)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    net = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)
    things = ["film", "old book", "meal", "long trip to the sea", "song", "game", "room", "show"]
    words = ["awful", "great", "dull", "lovely", "poor", "superb", "bad", "fine"]
    texts = [f"The {thing} was {word}." for thing in things for word in words]
    labels = torch.arange(len(texts)) % 2
    tokens = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")

    @torch.no_grad()
    def loss_now():
        return net.eval()(**tokens, labels=labels).loss.item()

    fine_tune(net, {**tokens, "label": labels}, loss_now, epochs=5, batch_size=16, lr=1e-4)


def test_a_bert_with_dynamic_padding_has_pytorchs_losses(data):
    example = runpy.run_path(ROOT / "examples/sms.py")
    torch.manual_seed(0)
    net = example["classifier"](
        num_hidden_layers=2, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    ).train()

    def batches():
        return example["loader"](example["messages"](data), torch.Generator().manual_seed(0))

    peer, losses, lengths = copy.deepcopy(net), [], set()
    optimizer = torch.optim.AdamW(peer.parameters(), 2e-5)
    for batch in batches():
        optimizer.zero_grad()
        (loss := peer(**batch).loss).backward()
        optimizer.step()
        losses.append(loss.item())
        lengths.add(batch["input_ids"].shape[1])
    with muster.local(2, threads=1, program=MUSTER):
        keys = {"optimizer": "adamw", "lr": 2e-5, "epochs": 1, "every_n_steps": 1, "workers": 2}
        job = muster.submit(model=net, train=batches(), target="labels", **keys)
        ours = [event["loss"] for event in job.events() if event["event"] == "step"]
        job.wait()
    worst = max(abs(a - b) for a, b in zip(ours, losses, strict=True))
    print(f"{len(losses)} steps of {len(lengths)} lengths, from {ours[0]:.4f} to {ours[-1]:.4f}")
    print(f"the losses differ by at most {worst:.1e}")
    assert len(lengths) > 10
    assert worst < 1e-4


def peak_gigabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e6


def test_a_model_of_a_gigabyte_travels_and_checkpoints(cluster):
    worker = cluster.add_workers()
    net = nn.Sequential(
        nn.Linear(4, 8192), *(nn.Linear(8192, 8192) for _ in range(4)), nn.Linear(8192, 1)
    )
    x = torch.randn(8, 4)
    started = time.monotonic()
    job = muster.Cluster(cluster.address).submit(
        model=net, train=(x, x.sum(1)), target="y", epochs=2, lr=1e-6
    )
    first, last = job.epochs()
    coordinator = peak_gigabytes(psutil.Process(cluster.coordinator.process.pid))
    print(f"{time.monotonic() - started:.0f} s, with the coordinator at {coordinator:.2f} GB")
    print(f"the worker took {peak_gigabytes(worker.child()):.1f} GB")
    assert coordinator < 0.5
    cluster.muster("resume", job.id, "--set", "train.epochs=3")
    *_, resumed = job.epochs()
    assert first.train_loss > last.train_loss > resumed.train_loss
    net.load_state_dict(job.state_dict())
    assert nn.functional.mse_loss(net(x).squeeze(1), x.sum(1)) < resumed.train_loss
