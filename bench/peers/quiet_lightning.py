"""What the forecasting peers, which bring their own Lightning modules, pass to its trainer."""

import time
from typing import Any

from bench.peers import workload

SETTINGS: dict[str, Any] = {
    "accelerator": "cpu",
    "logger": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
    "num_sanity_val_steps": 0,
}


class Clock:
    """Reports the time from the first step to the last. Mix it into a Lightning Callback."""

    start = 0.0

    def on_train_start(self, *_: object) -> None:
        self.start = time.perf_counter()

    def on_train_end(self, trainer: Any, _: object) -> None:  # noqa: ANN401
        seconds = time.perf_counter() - self.start
        workload.report(seconds, trainer.global_step, float(trainer.callback_metrics["train_loss"]))
