"""Training recipes as PyTorch users write them, and the plain loop that Muster takes the place of.

Each call makes a recipe anew, with the same weights and batches. None has dropout. The first three
need the packages of env/models.yml.
"""

import gzip
import io
import random
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler, swa_utils
from torch.utils.data import DataLoader, TensorDataset

from bench.peers import networks
from bench.runs import DATA

STEPS_PER_EPOCH = 10
BERT = "sentence-transformers/all-MiniLM-L6-v2"
PAD = -1


@dataclass
class Recipe:
    """`keys` are the arguments of muster.submit that the loop uses too, and `more` the others."""

    model: Any
    train: Any
    validation: Any
    keys: dict[str, Any]
    more: dict[str, Any] = field(default_factory=dict)

    def arguments(self) -> dict[str, Any]:
        parts = {"model": self.model, "train": self.train, "validation": self.validation}
        return parts | self.keys | self.more

    def loss_of(self, batch: Any) -> Any:
        if "loss" in self.keys:
            return self.keys["loss"](self.model(batch[0]), batch[-1])
        return self.model(*batch)[1] if isinstance(batch, list) else self.model(**batch).loss

    def loop(self) -> tuple[list[float], Any]:
        """Trains the model. Returns each step's loss, and the moving average if there is one."""
        model, keys = self.model, self.keys
        average = None
        if "ema" in keys:
            decay = swa_utils.get_ema_multi_avg_fn(keys["ema"])  # type: ignore[no-untyped-call]
            average = swa_utils.AveragedModel(model, multi_avg_fn=decay, use_buffers=True)
        losses = []
        model.train()
        for _ in range(keys["epochs"]):
            for batch in self.train:
                keys["optimizer"].zero_grad()
                loss = self.loss_of(batch)
                loss.backward()
                if "clip_norm" in keys:
                    nn.utils.clip_grad_norm_(model.parameters(), keys["clip_norm"])
                keys["optimizer"].step()
                if "scheduler" in keys:
                    keys["scheduler"].step()
                if average is not None:
                    average.update_parameters(model)
                losses.append(loss.item())
        return losses, average and average.module


def loaders(batch_size: int, steps: int, *tensors: torch.Tensor) -> tuple[Any, Any]:
    """One for training, and one of three batches for validation."""
    end = steps * batch_size
    parts = (slice(end), slice(end, end + 3 * batch_size))
    train, validation = (TensorDataset(*(each[part] for each in tensors)) for part in parts)
    return DataLoader(train, batch_size), DataLoader(validation, batch_size)


def top5(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (logits.topk(5).indices == labels[:, None]).any(1).float().mean()


def image_classifier(
    model: Any, head: str, lr: float, epochs: int, *tensors: torch.Tensor
) -> Recipe:
    """Fine-tunes. `head` begins the new parameters' names, and `lr` is for the others."""
    groups = [
        {
            "params": [
                parameter
                for name, parameter in model.named_parameters()
                if name.startswith(head) == new and (parameter.dim() > 1) == decays
            ],
            "lr": 0.02 if new else lr,
            "weight_decay": 5e-4 if decays else 0,
        }
        for new in (False, True)
        for decays in (True, False)
    ]
    optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    warmup = lr_scheduler.LinearLR(optimizer, 0.1, total_iters=5)
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, epochs * STEPS_PER_EPOCH - 5)
    keys = {
        "loss": nn.CrossEntropyLoss(label_smoothing=0.1),
        "optimizer": optimizer,
        "scheduler": lr_scheduler.SequentialLR(optimizer, [warmup, cosine], [5]),
        "ema": 0.9,
        "epochs": epochs,
    }
    more = {"scheduler_per": "step", "metrics": {"top5": top5}, "keep_best": "top5"}
    return Recipe(model, *loaders(32, STEPS_PER_EPOCH, *tensors), keys, more)


def cifar(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Some of CIFAR-10's images, at twice their size and normalized, and their labels."""
    with tarfile.open(DATA / "images/cifar10-subset.tar.gz") as archive:
        files = {each.name: file.read() for each in archive if (file := archive.extractfile(each))}
    names = random.Random(0).sample(sorted(name for name in files if "train/" in name), count)
    classes = [name.split("/")[-2] for name in names]
    pixels = np.array([Image.open(io.BytesIO(files[name])).resize((64, 64)) for name in names])
    images = (torch.tensor(pixels).permute(0, 3, 1, 2).contiguous() / 255 - 0.45) / 0.225
    return images, torch.tensor([sorted(set(classes)).index(name) for name in classes])


def resnet(epochs: int) -> Recipe:
    import timm

    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    # These weights amplify rounding: at 2e-3, PyTorch on one thread and on two ends 0.01 apart.
    return image_classifier(model, "fc.", 1e-5, epochs, *cifar(416))


def classifier(epochs: int, *, lora: bool = False) -> Recipe:
    import peft
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        BERT, num_labels=2, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    if lora:
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", r=4))
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    with (DATA / "text/sms.tsv").open(encoding="utf-8") as lines:
        messages = [line.rstrip("\n").split("\t", 1) for line in lines]
    end = 16 * STEPS_PER_EPOCH
    rows: Any = [
        {**tokenizer(text, truncation=True), "label": int(kind == "spam")}
        for kind, text in messages[: end + 48]
    ]
    collate = transformers.DataCollatorWithPadding(tokenizer)
    train, validation = (
        DataLoader(part, 16, collate_fn=collate) for part in (rows[:end], rows[end:])
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3 if lora else 2e-5)
    scheduler = transformers.get_linear_schedule_with_warmup(optimizer, 3, epochs * len(train))
    keys = {"optimizer": optimizer, "scheduler": scheduler, "clip_norm": 1.0, "epochs": epochs}
    return Recipe(model, train, validation, keys)


def lora(epochs: int) -> Recipe:
    return classifier(epochs, lora=True)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.attend = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> Any:
        rows, length, width = x.shape
        heads = self.attend(self.norms[0](x)).view(rows, length, 3, 4, width // 4)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(seen.transpose(1, 2).reshape(rows, length, width))
        return x + self.mlp(self.norms[1](x))


class CausalModel(nn.Module):
    """Returns its logits and its mean loss, as nanoGPT does. Its head is tied to its embedding."""

    def __init__(self, letters: int = 128, width: int = 64) -> None:
        super().__init__()
        self.letters = nn.Embedding(letters, width)
        self.places = nn.Embedding(128, width)
        self.blocks = nn.Sequential(Block(width), Block(width), nn.LayerNorm(width))
        self.head = nn.Linear(width, letters, bias=False)
        self.letters.weight = self.head.weight

    def forward(self, idx: torch.Tensor, targets: torch.Tensor | None = None) -> Any:
        places = torch.arange(idx.size(1), device=idx.device)
        logits = self.head(self.blocks(self.letters(idx) + self.places(places)))
        if targets is None:
            return logits, None
        flat = logits.view(-1, logits.size(-1))
        return logits, functional.cross_entropy(flat, targets.view(-1), ignore_index=PAD)


def language_model(epochs: int) -> Recipe:
    """On the lines of a play, which differ in length."""
    text = gzip.decompress((DATA / "text/tinyshakespeare.txt.gz").read_bytes())
    lines: Any = [torch.tensor(list(line)) for line in text[:30_000].splitlines() if len(line) > 2]

    def collate(batch: list[torch.Tensor]) -> list[torch.Tensor]:
        pad = nn.utils.rnn.pad_sequence
        return [pad([x[:-1] for x in batch], True), pad([x[1:] for x in batch], True, PAD)]

    torch.manual_seed(0)
    model, end = CausalModel(), 32 * STEPS_PER_EPOCH
    parts = (lines[:end], lines[end : end + 90])
    train, validation = (DataLoader(part, 32, collate_fn=collate) for part in parts)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.1)
    scheduler = lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs * len(train))
    keys = {"optimizer": optimizer, "scheduler": scheduler, "clip_norm": 1.0, "epochs": epochs}
    return Recipe(model, train, validation, keys, {"keep_best": "perplexity"})


def with_adam(
    model: nn.Module, loss: Any, epochs: int, steps: int, *tensors: torch.Tensor
) -> Recipe:
    keys = {"loss": loss, "optimizer": torch.optim.Adam(model.parameters()), "epochs": epochs}
    return Recipe(model, *loaders(64, steps, *tensors), keys)


def autoencoder(epochs: int, steps: int = STEPS_PER_EPOCH) -> Recipe:
    torch.manual_seed(0)
    code = nn.Sequential(nn.Flatten(), nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 16))
    image = nn.Sequential(
        nn.Linear(16, 256), nn.GELU(), nn.Linear(256, 64), nn.Unflatten(1, (1, 8, 8))
    )
    return with_adam(nn.Sequential(code, image), nn.MSELoss(), epochs, steps, networks.digits()[0])


def segmentation(epochs: int, steps: int = STEPS_PER_EPOCH) -> Recipe:
    """Tells ink from paper and their border. The pixels of the first row are void."""
    torch.manual_seed(0)
    images = functional.interpolate(networks.digits()[0], size=16, mode="bilinear")
    masks = (images[:, 0] / images.max() * 2.99).long()
    masks[:, 0] = 255
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, stride=2, padding=1),
        nn.GELU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.GELU(),
        nn.ConvTranspose2d(32, 3, 2, stride=2),
    )
    loss = nn.CrossEntropyLoss(torch.tensor([0.5, 2, 1]), ignore_index=255)
    return with_adam(model, loss, epochs, steps, images, masks)


def multi_label(epochs: int, steps: int = STEPS_PER_EPOCH) -> Recipe:
    """Gives the four bits of a digit."""
    torch.manual_seed(0)
    images, digits = networks.digits()
    bits = (digits[:, None] >> torch.arange(4) & 1).float()
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 4))
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([1, 1.5, 1.5, 4]))
    return with_adam(model, loss, epochs, steps, images, bits)


RECIPES: dict[str, Callable[..., Recipe]] = {
    recipe.__name__: recipe
    for recipe in (resnet, classifier, lora, language_model, autoencoder, segmentation, multi_label)
}
