"""From a CSV file to a tested and saved model, with pandas and Lightning."""

import sys
import tempfile

import pandas as pd
import torch
from torch.utils.data import DataLoader, TensorDataset

from bench.peers import workload
from bench.peers.lightning_script import Classifier, quiet_trainer


class TestedClassifier(Classifier):
    def test_step(self, batch: list[torch.Tensor]) -> None:
        self.log("accuracy", (self.model(batch[0]).argmax(1) == batch[1]).float().mean())


def main() -> None:
    workload.use_one_thread()
    table = pd.read_csv(sys.argv[1])
    labels, classes = pd.factorize(table.pop("Cover_Type"), sort=True)
    x, y = torch.tensor(table.to_numpy("float32")), torch.tensor(labels)
    test, train = torch.randperm(len(y)).tensor_split([len(y) // 5])
    x = ((x - x[train].mean(0)) / x[train].std(0).clamp(min=1e-9)).contiguous()

    model = workload.perceptron([x.shape[1], 256, 256, len(classes)])
    job = workload.Workload(x[train], y[train], model, epochs=5, batch_size=256, lr_gamma=1)
    trainer, classifier = quiet_trainer(job.epochs), TestedClassifier(job)
    trainer.fit(classifier, DataLoader(TensorDataset(job.x, job.y), job.batch_size, shuffle=True))
    trainer.test(classifier, DataLoader(TensorDataset(x[test], y[test]), 1024), verbose=False)
    with tempfile.TemporaryFile() as saved:
        torch.save(model.state_dict(), saved)


if __name__ == "__main__":
    main()
