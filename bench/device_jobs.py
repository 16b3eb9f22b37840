"""Times the step of users' models in real jobs: device_jobs.py DEVICE MODEL...

The models and their batches are those of bench/peers/eager_steps.py.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from bench.peers.eager_steps import users_model


def step_seconds(device: str, name: str, folder: Path) -> float:
    model, inputs, labels, batch = users_model(name, device)
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(model, (inputs[:4].clone(),), dynamic_shapes=shapes)
    torch.export.save(program, folder / "net.pt2")
    rows = pa.FixedSizeListArray.from_arrays(inputs.flatten().numpy(), inputs[0].numel())
    table = pa.table({"x": rows, "y": labels.numpy()})
    pq.write_table(table, folder / "rows.parquet")  # type: ignore[no-untyped-call]
    given = {"column": "x", "shape": list(inputs.shape[1:])}
    steps = 8 if name == "resnet18" else 200
    job = {
        "data": {"train": "rows.parquet", "target": "y", "task": "classification"},
        "model": {"type": "torch", "path": "net.pt2", "inputs": [given]},
        "train": {"epochs": 2, "steps_per_epoch": steps, "batch_size": batch},
        "resources": {"device": device, "workers": 1, "threads": 1},
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    muster = Path(os.environ["MUSTER_BUILD_DIR"]) / "bin/muster"
    printed = subprocess.check_output([muster, "run", "job.yaml", "--json"], cwd=folder, text=True)
    # The first epoch warms up.
    *_, last = (each for each in map(json.loads, printed.splitlines()) if each["event"] == "epoch")
    return float(last["seconds"]) / steps


def main() -> None:
    device, *names = sys.argv[1:]
    failed = False
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            try:
                print(json.dumps({name: step_seconds(device, name, Path(folder))}))
            except subprocess.CalledProcessError:  # It has said why.
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
