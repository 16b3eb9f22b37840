"""PyTorch's own losses, optimizers, schedulers and metrics as arguments of `submit`."""

import collections
import copy
import random

import pandas as pd
import pytest
import torch
from harness import MUSTER
from sklearn.metrics import accuracy_score
from torch import nn
from torch.nn import functional
from torch.optim import SGD, Adam, AdamW, RMSprop, lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

import muster

X = torch.randn(48, 4, generator=torch.Generator().manual_seed(0))
LABELS = X[:, :3].argmax(1)
NUMBERS = X.sum(1)
Pair = collections.namedtuple("Pair", ["logits", "code"])


@pytest.fixture
def shared(pool):
    return muster.Cluster(pool.address, program=MUSTER)


def network(outputs=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, outputs))


def loader(targets=LABELS):
    return DataLoader(TensorDataset(X, targets), 12)


def run_loop(net, train, loss, optimizer, epochs=3, each_step=None, each_epoch=None):
    for _ in range(epochs):
        for x, y in train:
            optimizer.zero_grad()
            loss(net(x), y).backward()
            optimizer.step()
            if each_step:
                each_step.step()
        if each_epoch:
            each_epoch.step()


def assert_weights_of(job, net):
    torch.testing.assert_close(job.state_dict(), dict(net.state_dict()), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("make", "per", "given"),
    [
        (lambda o: lr_scheduler.StepLR(o, 1, 0.3), "epoch", None),
        (lambda o: lr_scheduler.CosineAnnealingLR(o, 3), "epoch", None),
        (lambda o: lr_scheduler.OneCycleLR(o, [0.3, 0.1], 12), "step", None),
        (lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.3, 3), "step", None),
        (lambda o: lr_scheduler.ExponentialLR(o, 0.8), "step", "step"),
        (lambda o: lr_scheduler.LambdaLR(o, [lambda n: n, lambda n: 1]), "epoch", "epoch"),
    ],
)
def test_a_scheduler_steps_as_its_users_loop_would(shared, make, per, given):
    net = network()
    groups = [{"params": net[0].parameters()}, {"params": net[2].parameters(), "momentum": 0.5}]
    optimizer = SGD(groups, 0.1, 0.9)
    scheduler = make(optimizer)
    job = shared.submit(
        model=net, train=loader(), scheduler=scheduler, scheduler_per=given, epochs=3
    )
    job.wait()
    run_loop(net, loader(), functional.cross_entropy, optimizer, **{f"each_{per}": scheduler})
    assert_weights_of(job, net)


def test_reduce_on_plateau_cuts_the_rate_in_pytorchs_epochs(shared):
    net = network()
    optimizer = SGD(net.parameters(), 0.5)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1, threshold=0.1)
    job = shared.submit(
        model=net, train=loader(), validation=loader(), scheduler=scheduler, epochs=20
    )
    for stats in job.epochs():
        assert stats.lr == optimizer.param_groups[0]["lr"]
        scheduler.step(stats.val_loss)
    assert stats.lr < 0.2


def test_parameters_outside_the_optimizer_stay_as_they_are(shared):
    net = network()
    optimizer = Adam(net[2].parameters(), 0.05, weight_decay=0.1, decoupled_weight_decay=True)
    job = shared.submit(model=net, train=loader(), optimizer=optimizer, epochs=3)
    job.wait()
    assert all(each.requires_grad for each in net.parameters())
    run_loop(net, loader(), functional.cross_entropy, optimizer)
    assert_weights_of(job, net)
    torch.testing.assert_close(job.state_dict("last"), job.state_dict())


def focal(logits, labels):
    losses = functional.cross_entropy(logits, labels, reduction="none")
    return ((1 - (-losses).exp()) ** 2 * losses).mean()


def masked(output, numbers):
    counted = numbers > 0
    return ((output.squeeze(1) - numbers).abs() * counted).sum() / counted.sum().clamp(min=1)


@pytest.mark.parametrize(
    ("loss", "outputs", "targets"),
    [
        (focal, 3, LABELS),
        (masked, 1, NUMBERS),
        (nn.CrossEntropyLoss(torch.tensor([5, 0, 1, 0, 0.2])[::2]), 3, LABELS),
        (nn.CrossEntropyLoss(reduction="sum"), 3, LABELS),
        (nn.CrossEntropyLoss(ignore_index=1), 3, LABELS),
        (
            nn.CrossEntropyLoss(torch.tensor([5, 1, 0.2]), label_smoothing=0.2),
            3,
            X[:, :3].softmax(1),
        ),
        (nn.CrossEntropyLoss(), 3, LABELS.masked_fill(NUMBERS > 1, -100)),
        (nn.BCEWithLogitsLoss(), 1, (NUMBERS > 0).float()[:, None]),
        (nn.SmoothL1Loss(beta=0.3), 1, NUMBERS.round()[:, None]),
        (lambda output, y: (output - y).square().sum() / len(y), 4, X),
    ],
)
def test_a_loss_is_weighted_rightly_over_workers_and_micro_batches(shared, loss, outputs, targets):
    net = network(outputs)
    optimizer = SGD(net.parameters(), 0.05)
    keys = {"workers": 3, "micro_batch_size": 3, "epochs": 3, "validation": (X, targets)}
    job = shared.submit(model=net, train=loader(targets), loss=loss, optimizer=optimizer, **keys)
    scores = job.wait()["validation"]
    run_loop(net, loader(targets), loss, optimizer)
    assert_weights_of(job, net)
    divisor = len(X) if getattr(loss, "reduction", None) == "sum" else 1
    assert scores["loss"] == pytest.approx(loss(net(X), targets).item() / divisor, rel=1e-4)


def test_labels_that_are_numbers_in_text_reach_a_loss_as_those_numbers(shared):
    net, labels = network(12), torch.arange(48) % 12
    table = pd.DataFrame(X.numpy(), columns=list("abcd")).assign(label=labels.numpy().astype(str))
    keys = {"shuffle": False, "batch_size": 12, "epochs": 3, "loss": nn.CrossEntropyLoss()}
    job = shared.submit(model=net, train=table, target="label", **keys)
    job.wait()
    run_loop(net, loader(labels), keys["loss"], Adam(net.parameters()))
    assert_weights_of(job, net)


def test_a_loss_without_a_count_takes_whole_batches(shared):
    def dice(logits, y):
        p = logits.sigmoid()
        return 1 - 2 * (p * y).sum() / (p.sum() + y.sum())

    net, targets = network(4), (X > 0).float()
    keys = {"model": net, "loss": dice, "optimizer": SGD(net.parameters(), 0.5), "epochs": 3}
    for split in ({"workers": 2}, {"micro_batch_size": 4}, {"micro_batch_size": 1}):
        with pytest.raises(muster.JobFailed, match="whole"):
            shared.submit(train=loader(targets), **keys, **split).wait()
    job = shared.submit(train=loader(targets), **keys)
    assert job.wait()["workers"] == 1
    run_loop(net, loader(targets), dice, keys["optimizer"])
    assert_weights_of(job, net)


def test_a_models_own_mean_loss_trains_from_a_table(shared):
    class Net(nn.Linear):
        def forward(self, x, y):
            return functional.cross_entropy(super().forward(x), y)

    net, labels = Net(4, 2), (NUMBERS > 0).long()
    table = pd.DataFrame(X.numpy(), columns=list("abcd")).assign(y=labels)
    keys = {"shuffle": False, "batch_size": 12, "epochs": 3, "workers": 2}
    job = shared.submit(model=net, train=table, target="y", loss="model", **keys)
    job.wait()
    run_loop(lambda x: x, loader(labels), net, Adam(net.parameters()))
    assert_weights_of(job, net)


@pytest.mark.parametrize(
    "loss", [nn.MSELoss(), lambda out, y: (out - y.type_as(out)).square().mean()]
)
def test_a_column_is_never_broadcast_against_the_batch(shared, loss):
    net = network(1)
    table = pd.DataFrame(X.numpy(), columns=list("abcd")).assign(price=NUMBERS)
    keys = {"shuffle": False, "batch_size": 12, "epochs": 3}
    job = shared.submit(model=net, train=table, target="price", loss=loss, **keys)
    job.wait()
    run_loop(net, loader(NUMBERS[:, None]), loss, Adam(net.parameters()))
    assert_weights_of(job, net)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, x):
        code = self.net[:2](x)
        return Pair(self.net[2](code), code)


def test_functions_get_the_models_own_structure_and_predict_gives_any_of_it(shared):
    def accuracy(output, labels):
        return 100 * (output.logits.argmax(1) == labels).sum().item() / len(labels)

    def spread(output):
        return output.code.std()

    net = Encoder()
    job = shared.submit(
        model=net,
        train=loader(),
        validation=loader(),
        test=(X[:7], LABELS[:7]),
        loss=lambda output, y: functional.cross_entropy(output.logits, y),
        metrics=[accuracy, spread],
        keep_best="spread",
        keep_best_mode="min",
        workers=2,
        epochs=3,
    )
    net.load_state_dict(job.state_dict())
    result, output = job.wait(), net(X)
    assert result["validation"]["accuracy"] == pytest.approx(accuracy(output, LABELS))
    assert result["validation"]["spread"] == pytest.approx(spread(output).item())
    assert result["test"]["spread"] == pytest.approx(spread(net(X[:7])).item())
    torch.testing.assert_close(job.predict(X), output.logits)
    torch.testing.assert_close(job.predict(X, output="code"), output.code)
    codes = job.predict(X.numpy(), output="code")["prediction"]
    torch.testing.assert_close(torch.tensor(codes[5]), output.code[5], check_dtype=False)


@pytest.mark.parametrize("model", [network, lambda: torch.jit.script(network()), lambda: None])
@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss(label_smoothing=0.1)])
def test_pairs_need_no_target_and_no_task(shared, model, loss):
    pairs = TensorDataset(X, LABELS)
    job = shared.submit(model=model(), train=pairs, test=pairs, loss=loss, lr=0.05, epochs=40)
    accuracy = job.wait()["test"]["accuracy"]
    assert accuracy == accuracy_score(LABELS, job.predict(X).argmax(1)) > 0.9


def test_soft_labels_are_validated_on_plain_ones(shared):
    def wrong(logits, labels):
        return (logits.argmax(1) != labels).sum()

    net, soft = network(), loader(X[:, :3].softmax(1))
    with pytest.raises(muster.BadInput, match=r"^loss: is required"):
        shared.submit(model=net, train=soft)
    keys = {"loss": nn.CrossEntropyLoss(), "metrics": [wrong], "keep_best": "accuracy"}
    job = shared.submit(model=net, train=soft, validation=loader(), **keys)
    net.load_state_dict(job.state_dict())
    scores = job.wait()["validation"]
    assert scores.keys() == {"num_samples", "loss", "accuracy", "f1", "wrong"}
    assert scores["loss"] == pytest.approx(keys["loss"](net(X), LABELS).item())
    assert scores["wrong"] == wrong(net(X), LABELS) == round(48 * (1 - scores["accuracy"]))


class Shifting(nn.Embedding):
    """Has the arguments and the loss of Hugging Face's causal language models."""

    def forward(self, input_ids, attention_mask=None, labels=None):
        logits = super().forward(input_ids)
        if labels is None:
            return {"logits": logits}
        loss = functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
        return {"loss": loss, "logits": logits}


def test_a_sequence_is_shifted_exactly_once(shared):
    tokens = (torch.arange(48)[:, None] + torch.arange(6)) % 9
    keys = {"model": Shifting(9, 9), "lr": 0.3, "epochs": 30}
    named = {"input_ids": tokens, "labels": tokens}
    for train in ((tokens[:, :-1], tokens[:, 1:]), named):
        predicted = shared.submit(train=train, **keys).predict(
            tokens[:, :5] if train is not named else tokens
        )
        assert predicted.argmax(2)[:, :5].equal(tokens[:, 1:])
    with pytest.raises(muster.BadInput, match="teach the model to copy"):
        shared.submit(train=named, loss="cross_entropy", **keys)


def test_an_output_that_depends_on_the_target_is_no_prediction(shared):
    class Margin(nn.Linear):
        def forward(self, x, labels):
            logits = super().forward(x) - (labels[:, None] == torch.arange(3)).float()
            return {"loss": functional.cross_entropy(logits, labels), "logits": logits}

    with pytest.raises(muster.JobFailed, match="depends on its target"):
        shared.submit(model=Margin(4, 3), train=loader(), epochs=1).predict(X)


def test_an_autoencoder_needs_only_its_inputs(shared):
    net = network(4)
    job = shared.submit(
        model=net, train=X, loss=nn.MSELoss(), shuffle=False, batch_size=12, epochs=3
    )
    job.wait()
    run_loop(net, loader(X), nn.MSELoss(), Adam(net.parameters()))
    assert_weights_of(job, net)
    torch.testing.assert_close(job.predict(X), net(X))


def test_a_tables_column_is_not_taken_for_the_target_by_its_name(shared):
    with pytest.raises(muster.BadInput, match=r"^target: is required"):
        shared.submit(train=pd.DataFrame(X.numpy(), columns=list("xyzt")))


def stepped(net):
    optimizer = Adam(net.parameters())
    net(X).sum().backward()
    optimizer.step()
    return optimizer


def scheduled(make, **keys):
    return lambda net: {"scheduler": make(SGD(net.parameters(), 0.1)), **keys}


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, logits, labels):
        return functional.cross_entropy(logits, labels) / self.calls.add_(1)


def with_penalty(net):
    return lambda out, y: functional.cross_entropy(out, y) + net[0].weight.square().sum()


REFUSED = {
    "optimizer: .*not torch.optim.*RMSprop": lambda n: {"optimizer": RMSprop(n.parameters())},
    "optimizer: .*amsgrad=True": lambda n: {"optimizer": AdamW(n.parameters(), amsgrad=True)},
    "optimizer: .*dampening=0.1": lambda n: {"optimizer": SGD(n.parameters(), 1, 0.9, 0.1)},
    "optimizer: is a class": lambda _: {"optimizer": Adam},
    "optimizer: has made steps": lambda n: {"optimizer": stepped(n)},
    "optimizer: .*the model lacks": lambda n: {"optimizer": Adam(copy.deepcopy(n).parameters())},
    "optimizer: .*needs a torch.nn.Module": lambda n: {
        "optimizer": Adam(n.parameters()),
        "model": "mlp",
    },
    "lr: the PyTorch optimizer": lambda n: {"optimizer": Adam(n.parameters()), "lr": 0.1},
    "scheduler: the optimizer has one": lambda n: {
        "optimizer": lr_scheduler.StepLR(Adam(n.parameters()), 1).optimizer
    },
    "scheduler: belongs to another": lambda n: {
        "scheduler": lr_scheduler.StepLR(Adam(n.parameters()), 1),
        "optimizer": Adam(n.parameters()),
    },
    "scheduler_per: a LambdaLR": scheduled(lambda o: lr_scheduler.LambdaLR(o, lambda _: 1)),
    "scheduler_per: .* counts to 12": scheduled(lambda o: lr_scheduler.CosineAnnealingLR(o, 12)),
    "scheduler_per: .* counts to 13": scheduled(
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o), lr_scheduler.CosineAnnealingLR(o, 13)], [5]
        )
    ),
    "scheduler: fails at step 7 of the job's 12": scheduled(
        lambda o: lr_scheduler.OneCycleLR(o, 1, 5)
    ),
    "scheduler: .*mode='max'": scheduled(lambda o: lr_scheduler.ReduceLROnPlateau(o, "max")),
    "scheduler_per: needs a scheduler": lambda _: {"scheduler_per": "step"},
    "label_smoothing: .*give it to that": lambda _: {"loss": focal, "label_smoothing": 0.1},
    "loss: reads a parameter": lambda n: {"loss": with_penalty(n)},
    "loss: changes its buffers": lambda _: {"loss": Counting()},
    "loss: it does not do the same twice": lambda _: {
        "loss": lambda out, y: focal(out, y) * random.random()
    },
    "loss: has no gradient": lambda _: {"loss": lambda out, y: (out.argmax(1) != y).float().mean()},
    r"loss: returns the shape \[5, 3\]": lambda _: {"loss": lambda out, y: out * 2},
    r"loss: fails on an output of \[5, 3\]": lambda _: {"loss": nn.BCEWithLogitsLoss()},
    "loss: its weight needs": lambda _: {"loss": nn.CrossEntropyLoss(X[0, :3]), "model": "mlp"},
    "metrics: .*pass validation or test": lambda _: {"metrics": {"focal": focal}},
    "metrics: expected functions": lambda _: {"metrics": ["accuracy"], "validation": loader()},
    r"metrics\['a'\]: .*only PyTorch's operators": lambda _: {
        "metrics": {"a": lambda out, y: accuracy_score(y.numpy(), out.argmax(1).numpy())},
        "validation": loader(),
    },
    "keep_best_mode: is required": lambda _: {
        "metrics": {"focal": focal},
        "keep_best": "focal",
        "validation": loader(),
    },
    'unknown argument "resources"; give its keys': lambda _: {"resources": {"workers": 1}},
    'unknown argument "max_epochs"; did you mean "epochs"': lambda _: {"max_epochs": 2},
    'unknown argument "criterion"; did you mean "loss"': lambda _: {"criterion": focal},
    'unknown argument "callbacks"$': lambda _: {"callbacks": []},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(shared, message):
    net = network()
    with pytest.raises(muster.BadInput, match=f"(?s)^{message}"):
        shared.submit(**{"model": net, "train": loader(), "epochs": 3} | REFUSED[message](net))
