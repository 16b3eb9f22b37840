"""A job's progress bar, for terminals and notebooks."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def with_bar(news: Iterable[Any], job: Any) -> Iterator[Any]:
    """Passes on what `Connection.read_events` gives, and shows it. `job` is from GetJob."""
    from tqdm import tqdm

    # An interrupt may leave tqdm's lock held, and its monitor's thread would then block the exit.
    unmonitored = type("Bar", (tqdm,), {"monitor_interval": 0})
    epochs, total = job.epochs, job.steps or None
    unit, search = "trial" if job.HasField("search") else "step", job.search
    scores = [search.best_score] if search.HasField("best_score") else []
    with unmonitored(total=total, initial=job.step, unit=unit, desc=job.name, miniters=0) as bar:
        for item in news:
            if isinstance(item, int):
                bar.update(item - bar.n if item else 0)
            elif item.HasField("started"):
                bar.total, epochs = item.started.steps or None, item.started.epochs
            elif item.trial.HasField("validation"):
                scores = [(max if search.mode == "max" else min)([*scores, item.trial.score])]
                bar.set_postfix_str(f"best {search.metric} {scores[0]:.4g}", refresh=False)
            elif item.HasField("epoch") and item.epoch.step >= job.step:
                stats = item.epoch
                shown = f"epoch {stats.epoch}/{epochs}, loss {stats.train_loss:.4g}"
                if stats.HasField("val_loss"):
                    shown += f", validation {stats.val_loss:.4g}"
                bar.set_postfix_str(shown, refresh=False)
            if not isinstance(item, int) and item.WhichOneof("event") in ("epoch", "notice"):
                bar.clear()  # A line may be printed now.
            yield item
