"""Small tables and searches over them."""

import numpy as np
import pandas as pd
from harness import write_job

RATES = {"log": [1e-4, 1e-1]}


def mixed_table(rows=600, seed=0):
    """`y` and `label` follow x, kind and shop. `noise` tells nothing."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": random.normal(size=rows),
            "noise": random.normal(size=rows),
            "kind": random.choice(["a", "b", "c"], rows),
            "shop": random.integers(30, size=rows),
        }
    )
    signal = np.sin(2 * table["x"]) + (table["kind"] == "a") / 2 + table["shop"] % 2 / 4
    table["y"] = signal + random.normal(size=rows) / 10
    odds = np.exp(3 * (signal - 0.3))
    table["label"] = np.where(random.random(rows) < odds / (1 + odds), "yes", "no")
    return table


def search_job(folder, target="y", rows=600, *, data=None, **sections):
    mixed_table(rows).to_csv(folder / "rows.csv", index=False)
    other = {"y": "label", "label": "y"}[target]
    data = {"train": "rows.csv", "target": target, "ignore": [other], **(data or {})}
    if sections.get("model") != "auto":
        sections = {"train": {"optimizer": {"lr": RATES}}, "search": {"trials": 12}} | sections
    return write_job(folder, data=data, **sections)


def standings(run):
    """All of a search that must not depend on its cluster."""
    trials = {trial["trial"]: trial for trial in run.events("trial")}
    rows = [(n, t["state"], t.get("score"), t["settings"]) for n, t in sorted(trials.items())]
    finished = run.events("finished")[-1]
    return rows, finished["search"].get("members"), finished["weights_sha256"]
