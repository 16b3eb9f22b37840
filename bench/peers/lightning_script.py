"""A Lightning script with its logger, checkpoints, summary and progress bar all turned off."""

import time

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch.utils.data import DataLoader, TensorDataset

from bench.peers import workload


class Classifier(lightning.LightningModule):
    def __init__(self, job: workload.Workload) -> None:
        super().__init__()
        self.job = job
        self.model = job.model
        self.start = 0.0
        self.loss = torch.zeros(())

    def on_train_start(self) -> None:
        self.start = time.perf_counter()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        self.loss = torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])
        return self.loss

    def on_train_end(self) -> None:
        workload.report(time.perf_counter() - self.start, self.global_step, self.loss.item())

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer, schedule = self.job.optimizers()
        return [optimizer], [schedule]


def quiet_trainer(epochs: int) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def main() -> None:
    job = workload.from_command_line()
    batches = DataLoader(TensorDataset(job.x, job.y), job.batch_size, shuffle=True)
    quiet_trainer(job.epochs).fit(Classifier(job), batches)


if __name__ == "__main__":
    main()
