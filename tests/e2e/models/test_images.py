"""Images, which workers decode and augment. Pillow and torchvision are the references."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from harness import MUSTER, inspect, write_job
from PIL import Image, ImageOps
from torch import nn
from torchvision import datasets, transforms

import muster

SIDE = 24
RNG = np.random.default_rng(0)


def photo(width=90, height=60):
    """Smooth colours with some grain, different at each corner."""
    coarse = Image.fromarray(RNG.integers(0, 256, (5, 7, 3), np.uint8)).resize(
        (width, height), Image.BICUBIC
    )
    grain = RNG.normal(0, 8, (height, width, 3))
    return Image.fromarray(np.clip(np.array(coarse) + grain, 0, 255).astype(np.uint8))


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


def write_folder(folder, files):
    """The files go into two classes in turn."""
    for index, (name, content) in enumerate(files.items()):
        (folder / "01"[index % 2]).mkdir(parents=True, exist_ok=True)
        (folder / "01"[index % 2] / name).write_bytes(content)
    return folder


class Pixels(nn.Module):
    """Its outputs are its pixels, and a 0 from which their softmax gives them back."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(()))

    def forward(self, image):
        return nn.functional.pad(image.flatten(1), [1, 0]) + 0 * self.unused


def image_job(folder, image, net=None, **sections):
    torch.jit.save(torch.jit.script(net or Pixels()), folder / "net.pt")
    data = {"train": {"images": "photos"}, "target": "label", **sections.pop("data", {})}
    model = {"path": "net.pt", "inputs": [{"column": "image", "image": image}]}
    return write_job(folder, data=data, model=model, **{"train": {"epochs": 1}, **sections})


def held_out_pixels(pool, folder, image):
    """What the model is given for each of the folder's photos, by path."""
    pool.submit(image_job(folder, image), {}, "--out", folder / "out")
    pool.muster(
        "predict", folder / "out", "--data", folder / "photos", "--out", folder / "pixels.parquet"
    )
    table = pd.read_parquet(folder / "pixels.parquet").set_index("path")
    chances = np.log(table.iloc[:, 1:].to_numpy(float))
    return dict(zip(table.index, chances[:, 1:] - chances[:, :1], strict=True))


def assert_like_pillow(pixels, folder, transform):
    for path, ours in pixels.items():
        image = ImageOps.exif_transpose(Image.open(folder / path))
        if image.mode == "I;16":
            image = Image.fromarray((np.array(image) / 257).round().astype(np.uint8))
        theirs = transforms.ToTensor()(transform(image.convert("RGB"))).flatten().numpy()
        assert np.abs(ours - theirs).mean() < 1 / 255, path


def test_every_kind_of_file_is_read_as_pillow_reads_it(pool, tmp_path):
    clear = photo().convert("RGBA")
    clear.putalpha(photo().convert("L"))
    files = {
        "plain.jpg": encoded(photo(), "JPEG"),
        "large.JPEG": encoded(photo(1003, 701), "JPEG"),
        "tall.jpg": encoded(photo(40, 333), "JPEG", progressive=True, subsampling=0),
        "grey.jpg": encoded(photo().convert("L"), "JPEG"),
        "inks.jpg": encoded(photo().convert("CMYK"), "JPEG"),
        "really a png.jpg": encoded(photo()),
        "tiny.png": encoded(photo(5, 7)),
        "one pixel.png": encoded(photo(1, 1)),
        "alpha.png": encoded(clear),
        "grey alpha.png": encoded(clear.convert("LA")),
        "palette.png": encoded(photo().quantize(16), transparency=3),
        "bits.png": encoded(photo().convert("1")),
        "deep.png": encoded(
            Image.fromarray(np.array(photo().convert("L")).astype(np.uint16) * 257)
        ),
        "turned.png": encoded(photo(), exif=turned(6)),
        "lossy.webp": encoded(photo(), "WEBP"),
        "alpha.webp": encoded(clear, "WEBP", lossless=True),
        "turned.webp": encoded(photo(), "WEBP", exif=turned(8)),
        **{
            f"turned {code}.jpg": encoded(photo(320, 200), "JPEG", exif=turned(code))
            for code in range(1, 9)
        },
    }
    folder = write_folder(tmp_path / "photos", files)
    pixels = held_out_pixels(
        pool, tmp_path, {"size": SIDE, "augment": ["resized_crop", "flip", "erase"]}
    )
    assert len(pixels) == len(files)
    assert_like_pillow(
        pixels, folder, transforms.Compose([transforms.Resize(SIDE), transforms.CenterCrop(SIDE)])
    )


def test_real_photos_match_pillows_resize(pool, data, tmp_path):
    files = {path.name: path.read_bytes() for path in (data / "images").glob("*.jpg")}
    folder = write_folder(tmp_path / "photos", files)
    pixels = held_out_pixels(pool, tmp_path, {"size": [40, 56], "resize": 64})
    assert len(pixels) == 3
    assert_like_pillow(
        pixels, folder, transforms.Compose([transforms.Resize(64), transforms.CenterCrop((40, 56))])
    )


def test_grey_inputs_are_normalised(pool, tmp_path):
    folder = write_folder(
        tmp_path / "photos", {"a.png": encoded(photo()), "b.png": encoded(photo())}
    )
    pixels = held_out_pixels(pool, tmp_path, {"size": 8, "channels": 1, "mean": 0.4, "std": 0.5})
    steps = [transforms.Resize(8), transforms.CenterCrop(8), transforms.Grayscale()]
    assert_like_pillow(
        {path: each * 0.5 + 0.4 for path, each in pixels.items()}, folder, transforms.Compose(steps)
    )


class Moments(nn.Module):
    """Each step of SGD adds its batch's mean pixels, and their mean squares, to its weights."""

    def __init__(self):
        super().__init__()
        self.sums = nn.Parameter(torch.zeros(2, 3, 12, 12))

    def forward(self, image):
        return -(torch.stack([image, image.square()], 1) * self.sums).sum((1, 2, 3, 4))


SQUARE = [transforms.Resize(12), transforms.CenterCrop(12)]
AUGMENTS = {
    "resized_crop": ("resized_crop", [transforms.RandomResizedCrop(12)]),
    "padded_crop": ({"padded_crop": {"padding": 3}}, [*SQUARE, transforms.RandomCrop(12, 3)]),
    "flip": ({"type": "flip", "p": 0.3}, [*SQUARE, transforms.RandomHorizontalFlip(0.3)]),
    "color_jitter": ("color_jitter", [*SQUARE, transforms.ColorJitter(0.4, 0.4, 0.4)]),
    "hue": ({"color_jitter": {"hue": 0.3}}, [*SQUARE, transforms.ColorJitter(hue=0.3)]),
    "erase": ("erase", [*SQUARE, transforms.RandomErasing()]),
}


@pytest.mark.parametrize("kind", AUGMENTS)
def test_an_augmentation_draws_as_torchvisions_does(pool, kind):
    ours, theirs = AUGMENTS[kind]
    image, draws = photo(40, 30), 4000
    torch.manual_seed(0)
    normalise = {"mean": [0.5, 0.4, 0.3], "std": [0.9, 0.8, 1.0]}
    steps = [*theirs, transforms.Normalize(**normalise)]
    if kind == "erase":
        steps[-2:] = reversed(steps[-2:])
    transform, tensor = transforms.Compose(steps), transforms.ToTensor()(image)
    samples = torch.stack([transform(tensor) for _ in range(draws)])
    inputs = [{"column": "image", "image": {"size": 12, "augment": [ours], **normalise}}]
    keys = {"loss": "model", "optimizer": "sgd", "lr": 1 / 40, "epochs": 40, "batch_size": 100}
    job = muster.Cluster(pool.address).submit(
        model=Moments(), train=[{"image": image}] * 100, inputs=inputs, **keys
    )
    mean, square = job.state_dict()["sums"]
    assert samples.std(0).mean() > 0.05
    error = samples.std(0).mean() * (2 / draws) ** 0.5  # Of the difference between two means.
    assert (mean - samples.mean(0)).abs().mean() < 3 * error
    assert ((square - mean.square()).clamp(0).sqrt() - samples.std(0)).abs().mean() < 3 * error


def small_net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(2 * 6 * 6, 2))


def test_augmented_images_do_not_depend_on_the_workers_or_the_source(pool, tmp_path):
    files = {f"{index:02}.jpg": encoded(photo(), "JPEG") for index in range(30)}
    folder = write_folder(tmp_path / "photos", files)
    rows = [
        {"image": {"bytes": path.read_bytes(), "path": path.name}, "label": path.parent.name}
        for path in sorted(folder.glob("*/*"))
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "hub.parquet")
    pq.write_table(
        pa.Table.from_pylist([row | {"image": row["image"]["bytes"]} for row in rows]),
        tmp_path / "bytes.parquet",
    )
    image = {"size": 8, "augment": ["resized_crop", "flip", "color_jitter"]}
    job = image_job(
        tmp_path, image, small_net(), train={"epochs": 3, "batch_size": 7, "reproducible": True}
    )
    variants = [
        {},
        {"resources.workers": 3},
        {"data.read": "each_pass"},
        {"data.train": "hub.parquet"},
        {"data.train": "bytes.parquet"},
    ]
    assert len({pool.submit(job, each).finished["weights_sha256"] for each in variants}) == 1
    for name in ("hub.parquet", "bytes.parquet"):
        assert inspect(str(tmp_path / name))["columns"][0] == inspect(str(folder))["columns"][0]
    # Without updates, only the images can change the loss.
    assert (
        len({epoch["train_loss"] for epoch in pool.submit(job, {"train.optimizer.lr": 0}).epochs})
        == 3
    )


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 50_000, 8, 2, 0, 0, 0)
    return (
        encoded(photo())[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + encoded(photo())[33:]
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (encoded(photo(), "JPEG")[:1200], "is damaged"),
        (encoded(photo(), "JPEG", progressive=True)[:1200], "is damaged"),
        (encoded(photo())[:3000], "is damaged"),
        (encoded(photo(), "WEBP")[:300], "is damaged"),
        (b"<html>Not found</html>", "is not a JPEG, PNG or WebP image"),
        (b"", "is empty"),
        (huge_png(), "has 60000 x 50000 pixels; the limit is 100 million"),
    ],
    ids=["jpeg", "progressive", "png", "webp", "html", "empty", "huge"],
)
def test_a_bad_file_is_named_before_training_or_skipped(pool, tmp_path, content, said):
    write_folder(
        tmp_path / "photos",
        {"a.png": encoded(photo()), "b.png": encoded(photo()), "bad.jpg": content},
    )
    job = image_job(tmp_path, {"size": 8}, small_net())
    refused = pool.submit(job, code=2)
    assert refused.stdout == ""
    assert f'photos/0/bad.jpg: column "image" {said}' in refused.stderr
    run = pool.submit(job, {"data.train.on_bad_row": "skip"})
    assert run.epochs[0]["num_samples"] == 2
    assert "bad.jpg" in run.events("notice")[0]["message"]


def test_pythons_images_are_checked_too_and_predicted(pool, tmp_path):
    path = write_folder(tmp_path, {"a.png": encoded(photo())}) / "0/a.png"
    rows = [
        {"image": each, "y": index % 2}
        for index, each in enumerate([path, path.read_bytes(), Image.open(path)])
    ]
    keys = {
        "model": small_net(),
        "target": "y",
        "inputs": [{"column": "image", "image": {"size": 8}}],
    }
    shared = muster.Cluster(pool.address)
    with pytest.raises(muster.BadInput, match='row 4, column "image": the image is damaged'):
        shared.submit(train=[*rows, {"image": path.read_bytes()[:200], "y": 0}], **keys)
    shared.submit(train=rows, **keys).save(tmp_path / "model")
    predicted = muster.load(tmp_path / "model", program=MUSTER).predict(pd.DataFrame(rows * 30))
    assert list(predicted.iloc[:, -1]) == pytest.approx([predicted.iloc[0, -1]] * 90)


def test_a_model_from_an_image_folder_in_python_predicts_on_files_however_they_are_named(
    pool, tmp_path
):
    folder = write_folder(
        tmp_path / "photos", {f"{index}.png": encoded(photo()) for index in range(4)}
    )
    inputs = [{"column": "c1", "image": {"size": 8}}]
    keys = {"model": small_net(), "target": "label", "read": "once", "inputs": inputs}
    muster.Cluster(pool.address).submit(
        train=datasets.ImageFolder(folder, loader=Path), **keys
    ).save(tmp_path / "model")
    model = muster.load(tmp_path / "model", program=MUSTER)
    whole = model.predict(folder)
    assert list(whole["path"]) == ["0/0.png", "0/2.png", "1/1.png", "1/3.png"]
    for rows in (
        folder / "0/*.png",
        folder / "0/0.png",
        [Image.open(folder / "0/0.png")],
        [folder / "0/0.png"],
    ):
        assert model.predict(rows).iloc[0, -1] == pytest.approx(whole.iloc[0, -1])


def test_inspect_notes_files_that_are_no_images(tmp_path):
    rows = [{"audio": {"bytes": b"RIFF\xff\xfe..WAVE", "path": "a.wav"}, "y": 1}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "sounds.parquet")
    assert "not JPEG, PNG or WebP" in inspect(str(tmp_path / "sounds.parquet"))["notices"][0]


def test_inspect_shows_a_folder_without_its_clutter(tmp_path):
    files = {
        "a.png": encoded(photo(9, 4)),
        "b.webp": encoded(photo(5, 7), "WEBP"),
        "._a.png": b"",
        "notes.txt": b"",
    }
    folder = write_folder(tmp_path / "photos", files)
    (folder / "0/up").symlink_to(folder)
    shown = inspect({"images": str(folder)})
    assert shown == inspect(str(folder))
    image, path, label = shown["columns"]
    assert (shown["rows"], image["widths"], image["heights"]) == (2, [5, 9], [4, 7])
    assert (path["min"], path["max"], label["distinct"]) == ("0/a.png", "1/b.webp", 2)
    assert "left out 1 file not named as JPEG, PNG or WebP" in shown["notices"][0]


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"model": "mlp"}, "which only a model of type torch can take"),
        ({"model.inputs": "[image]"}, "needs their size"),
        (
            {"model.inputs": "[{column: path, image: {size: 8}}]"},
            "must hold the bytes of image files",
        ),
        ({"model.inputs": "[{column: image, image: {mean: 0.5}}]"}, "image.size: is required"),
        (
            {"model.inputs": "[{column: image, image: {size: 8, mean: [124, 116, 104]}}]"},
            "from 0 to 1",
        ),
        (
            {"model.inputs": "[{column: image, image: {size: 8, augment: [colour_jitter]}}]"},
            'did you mean "color_jitter"',
        ),
        (
            {"model.inputs": "[{column: image, image: {size: 8, augment: {flip: {hue: 0.2}}}}]"},
            "no setting of flip",
        ),
        ({"data.train.images": "nowhere"}, "there is no folder"),
    ],
)
def test_mistakes_with_images_are_refused(pool, tmp_path, overrides, said):
    write_folder(tmp_path / "photos", {"a.png": encoded(photo()), "b.png": encoded(photo())})
    assert said in pool.submit(image_job(tmp_path, {"size": 8}), overrides, code=2).stderr
