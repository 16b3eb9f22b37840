"""Streams, ragged lists and images give on a device what they give on the CPU."""

import json
import struct
import zlib

import pytest
import torch
from device_workers import ON_CPU, ON_DEVICE, losses
from harness import line_job, write_job
from torch import nn


def assert_as_on_the_cpu(pool, job):
    for workers in (1, 2):
        on_device, on_cpu = (
            pool.submit(job, each | {"resources.workers": workers}) for each in (ON_DEVICE, ON_CPU)
        )
        assert losses(on_device) == pytest.approx(losses(on_cpu), 1e-3)
        assert {epoch["ledger"] for epoch in on_device.epochs} == {"ok"}


def test_a_stream_is_placed_and_trains(device_pool, tmp_path):
    data = {"read": "stream", "segment_rows": 70, "repeat": True}
    assert_as_on_the_cpu(
        device_pool, line_job(tmp_path, 500, data=data, train={"epochs": 3, "batch_size": 16})
    )


def png(pixels):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = struct.pack(">IIBBBBB", pixels.shape[1], len(pixels), 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + bytes(row.flatten().tolist()) for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def test_augmented_images_train(device_pool, tmp_path):
    for index in range(20):
        (tmp_path / f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"photos/{index % 2}/{index}.png").write_bytes(
            png(torch.randint(256, (12, 15, 3)))
        )
    torch.jit.save(
        torch.jit.script(nn.Sequential(nn.Conv2d(3, 2, 8), nn.Flatten())), tmp_path / "net.pt"
    )
    inputs = [{"column": "image", "image": {"size": 8, "augment": ["resized_crop", "flip"]}}]
    data = {"train": {"images": "photos"}, "target": "label"}
    job = write_job(
        tmp_path,
        data=data,
        model={"path": "net.pt", "inputs": inputs},
        train={"epochs": 2, "batch_size": 8},
    )
    assert_as_on_the_cpu(device_pool, job)


def test_ragged_lists_train(device_pool, tmp_path):
    rows = [{"tokens": list(range(1, 2 + index % 7)), "y": index % 2} for index in range(20)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    torch.jit.save(
        torch.jit.script(
            nn.Sequential(nn.Embedding(9, 2), nn.AdaptiveAvgPool2d((1, 2)), nn.Flatten())
        ),
        tmp_path / "net.pt",
    )
    model = {"path": "net.pt", "inputs": [{"column": "tokens", "dtype": "int64"}]}
    job = write_job(
        tmp_path,
        data={"train": "rows.jsonl", "target": "y"},
        model=model,
        train={"epochs": 2, "batch_size": 4},
    )
    assert_as_on_the_cpu(device_pool, job)
