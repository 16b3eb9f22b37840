"""Reads a model's weights from the files of a job: a checkpoint, and the model as it was sent."""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from muster._errors import BadInput

if TYPE_CHECKING:
    import torch

Weights = dict[str, "torch.Tensor"]

WEIGHTS_FILE = "model.safetensors"
PROGRAM_FILE = "program.bin"
# What each set's names begin with in a checkpoint, and why a checkpoint may lack it.
_SETS = {
    "last": ("weights.", ""),
    "best": ("best_weights.", "it needs keep_best or early_stopping, and one whole epoch"),
    "ema": ("average.", "it needs ema"),
}
_DIGEST_BYTES = 64
_NEWEST_CHECKPOINT = 2
# By the numbers in a .pt2 file.
_DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32"}
_DTYPES |= {8: "float64", 12: "bool", 13: "bfloat16"}


def check_choice(which: str | None) -> None:
    if which is not None and which not in _SETS:
        raise BadInput(f'state_dict: takes "best", "last" or "ema", not {which!r:.80}')


def from_safetensors(file: bytes) -> Weights:
    from safetensors.torch import load

    return dict(load(file))


def from_checkpoint(checkpoint: bytes, which: str) -> Weights:
    """It lacks frozen parameters. core/wire/checkpoint.h gives the format."""
    start = checkpoint.index(b"\n") + 1
    if int(checkpoint[:start].split()[-1]) > _NEWEST_CHECKPOINT:
        raise BadInput("the checkpoint is of a later version of Muster than this package")
    start += 8 + int.from_bytes(checkpoint[start : start + 8], "little")
    if any(checkpoint[start + 4 : start + 8]):  # A safetensors file begins with a small number.
        raise BadInput("state_dict: a search has only its model's weights; give no argument")
    prefix, need = _SETS[which]
    weights = {
        name.removeprefix(prefix): tensor
        for name, tensor in from_safetensors(checkpoint[start:-_DIGEST_BYTES]).items()
        if name.startswith(prefix)
    }
    if not weights:
        raise BadInput(f'state_dict: the job has no "{which}" weights; {need}')
    return weights


def frozen_in(program: bytes) -> Weights:
    """What a .pt2 or TorchScript file holds that requires no gradient, with floats as float32."""
    import torch

    frozen = {}
    with zipfile.ZipFile(io.BytesIO(program)) as archive:
        lists = [name for name in archive.namelist() if name.endswith("model_weights_config.json")]
        # torch.export.load would unpickle parts of a file that came from the cluster.
        for name, entry in json.loads(archive.read(lists[0]))["config"].items() if lists else ():
            meta = entry["tensor_meta"]
            if entry["is_param"] and not meta["requires_grad"]:
                raw = bytearray(archive.read(f"{lists[0].rpartition('/')[0]}/{entry['path_name']}"))
                dtype = getattr(torch, _DTYPES[meta["dtype"]])
                flat = torch.frombuffer(raw, dtype=dtype) if raw else torch.empty(0, dtype=dtype)
                sizes, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
                frozen[name] = flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])
    if not lists:
        script = torch.jit.load(io.BytesIO(program), map_location="cpu")  # type: ignore[no-untyped-call]
        every = script.state_dict(keep_vars=True)
        frozen = {name: each.detach() for name, each in every.items() if not each.requires_grad}
    return {
        name: each.float() if each.is_floating_point() else each for name, each in frozen.items()
    }


def read_checkpoint(folder: Path) -> bytes:
    """A results folder's last checkpoint that is not damaged."""
    paths = [folder / name for name in ("checkpoint.bin", "checkpoint-before.bin")]
    for path in filter(Path.is_file, paths):
        whole = path.read_bytes()
        digest = hashlib.sha256(memoryview(whole)[:-_DIGEST_BYTES]).hexdigest()
        if whole.endswith(digest.encode()):
            return whole
    raise BadInput(f"{folder} has no {'whole ' * paths[0].exists()}checkpoint.bin")


def load_state_dict(folder: str | os.PathLike[str], which: str | None = None) -> Weights:
    """The weights in a results folder: its model's, or as for `Job.state_dict` its checkpoint's.

    The folder of a job that never succeeded lacks the frozen parameters.
    """
    check_choice(which)
    folder = Path(folder)
    if which is None:
        if not (folder / WEIGHTS_FILE).is_file():
            raise BadInput(f'{folder} has no {WEIGHTS_FILE}; for its checkpoint, ask for "last"')
        return from_safetensors((folder / WEIGHTS_FILE).read_bytes())
    weights = from_checkpoint(read_checkpoint(folder), which)
    if not _holds_its_jobs_program(folder):
        return weights
    return frozen_in((folder / PROGRAM_FILE).read_bytes()) | weights


def _holds_its_jobs_program(folder: Path) -> bool:
    """An earlier job's model stays in a folder until there is a new one."""
    try:
        with (folder / "events.jsonl").open("rb") as events:
            job_id = json.loads(events.readline())["job_id"]
        card = json.loads((folder / "model.json").read_bytes())
    except FileNotFoundError:
        return False
    return (folder / PROGRAM_FILE).is_file() and card.get("job_id") == job_id
