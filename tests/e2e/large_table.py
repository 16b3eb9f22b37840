"""A table that workers stream."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import write_job

ROWS = 720_000  # Of 100 numbers, which is more than a worker holds.


def write_large_job(folder):
    """Five classes that overlap, in a file sorted by label and in a shuffled copy."""
    random = np.random.default_rng(0)
    labels = np.sort(random.integers(0, 5, ROWS + 20_000))
    values = random.integers(0, 200, (len(labels), 100), np.uint8)
    values += random.integers(0, 30, (5, 100), np.uint8)[labels]
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(values.ravel(), 100), "y": labels})
    order = random.permutation(len(labels))
    for name, rows in [
        ("test", order[ROWS:]),
        ("shuffled", order[:ROWS]),
        ("sorted", np.sort(order[:ROWS])),
    ]:
        pq.write_table(table.take(rows), folder / name, use_dictionary=False)
    data = {"train": "sorted", "test": "test", "target": "y", "task": "classification"}
    return write_job(folder, data=data, train={"epochs": 1, "batch_size": 256})
