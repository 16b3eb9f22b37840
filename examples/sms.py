"""Fine-tunes a small BERT to find spam, with each batch padded to its longest message.

It needs the transformers package, and text/sms.tsv under MUSTER_DATA_DIR.
"""

import os
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import muster

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def messages(data: Path) -> list[list[str]]:
    with (data / "text/sms.tsv").open(encoding="utf-8") as lines:
        return [line.rstrip("\n").split("\t", 1) for line in lines]


def classifier(**settings: float) -> Any:
    return AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2, **settings)


def loader(rows: Any, shuffler: torch.Generator | None = None) -> DataLoader[Any]:
    tokenizer = AutoTokenizer.from_pretrained(NAME)

    def collate(batch: list[list[str]]) -> dict[str, torch.Tensor]:
        texts = [text for _, text in batch]
        tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return {**tokens, "labels": torch.tensor([int(label == "spam") for label, _ in batch])}

    return DataLoader(rows, 32, shuffle=bool(shuffler), generator=shuffler, collate_fn=collate)


def main() -> None:
    rows = messages(Path(os.environ["MUSTER_DATA_DIR"]))
    model = classifier()
    with muster.local():
        job = muster.submit(
            model=model,
            train=loader(rows[:5000], torch.Generator()),
            validation=loader(rows[5000:]),
            optimizer=torch.optim.AdamW(model.parameters(), 2e-5),
            epochs=2,
        )
        for stats in job.epochs():
            print(stats.epoch, stats.train_loss, stats.validation)


if __name__ == "__main__":
    main()
