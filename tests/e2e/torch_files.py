"""Saves models and tensors as users do, for jobs of type torch."""

import copy
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from harness import write_job
from safetensors.torch import load_file

FORMATS = ["pt2", "script"]


def export(model, *examples, batch=torch.export.Dim.DYNAMIC):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.export.export(model, examples, dynamic_shapes=[{0: batch}] * len(examples))


def save(folder, model, *examples, form="pt2", both_modes=True):
    """Returns the job's `model`, without its inputs."""
    model = copy.deepcopy(model)
    if form == "pt2":
        torch.export.save(export(model, *examples), folder / "net.pt2")
        if not both_modes:
            return {"type": "torch", "path": "net.pt2"}
        torch.export.save(export(model.eval(), *examples), folder / "eval.pt2")
        return {"type": "torch", "path": "net.pt2", "eval_path": "eval.pt2"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = form == "trace"
        module = (
            torch.jit.trace(model, examples, check_trace=False)
            if traced
            else torch.jit.script(model)
        )
        torch.jit.save(module, folder / "net.pt")
    return {"type": "torch", "path": "net.pt"}


def write_tensors(path, **tensors):
    def column(tensor):
        flat = pa.array(tensor.reshape(-1).numpy())
        return (
            flat
            if tensor.dim() == 1
            else pa.FixedSizeListArray.from_arrays(flat, tensor[0].numel())
        )

    pq.write_table(pa.table({name: column(tensor) for name, tensor in tensors.items()}), path)


def tensor_job(folder, model, x, y, *, form="pt2", both_modes=True, data=None, **sections):
    """Learns `y` from `x`, in their order and on one worker."""
    write_tensors(folder / "rows.parquet", x=x, y=y)
    dtype = "float32" if x.is_floating_point() else "int64"
    inputs = [{"column": "x", "shape": list(x.shape[1:]), "dtype": dtype}]
    task = "regression" if y.is_floating_point() else "classification"
    return write_job(
        folder,
        data={"train": "rows.parquet", "target": "y", "task": task, "shuffle": False}
        | (data or {}),
        model=save(folder, model, x[:4], form=form, both_modes=both_modes) | {"inputs": inputs},
        **{"resources": {"workers": 1}} | sections,
    )


def trained(model, folder):
    """A copy of `model` with the weights of a results folder."""
    model = copy.deepcopy(model)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model


def train_in_pytorch(model, optimize, x, y, batch_size, epochs=1):
    model = copy.deepcopy(model)
    optimizer = optimize(model.parameters())
    for _ in range(epochs):
        for inputs, targets in zip(x.split(batch_size), y.split(batch_size), strict=True):
            optimizer.zero_grad()
            outputs = model(inputs)
            if y.is_floating_point():
                torch.nn.functional.mse_loss(outputs.reshape(-1), targets).backward()
            else:
                torch.nn.functional.cross_entropy(outputs, targets).backward()
            optimizer.step()
    return model


def assert_same_weights(ours, theirs, tolerance=1e-4):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=tolerance, rtol=0)


def notices(run):
    return " ".join(event["message"] for event in run.events("notice"))
