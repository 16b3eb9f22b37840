"""examples/air_passengers.yaml in Darts, validated after each epoch."""

import os
from pathlib import Path

import pandas as pd
import pytorch_lightning
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.models import RNNModel

from bench.peers import quiet_lightning, workload


class Clock(quiet_lightning.Clock, pytorch_lightning.Callback):
    pass


def main() -> None:
    workload.use_one_thread()
    table = pd.read_csv(Path(os.environ["MUSTER_DATA_DIR"]) / "AirPassengers.csv")
    series = TimeSeries.from_dataframe(table, "Month").astype("float32")
    train, validation = series.split_after(pd.Timestamp("1959-01-01"))
    scaler = Scaler().fit(train)
    model = RNNModel(
        model="RNN",
        hidden_dim=20,
        input_chunk_length=14,
        training_length=20,
        batch_size=40,
        n_epochs=300,
        optimizer_kwargs={"lr": 0.001, "fused": True},
        random_state=0,
        pl_trainer_kwargs=quiet_lightning.SETTINGS | {"callbacks": [Clock()]},
    )
    model.fit(scaler.transform(train), val_series=scaler.transform(validation))


if __name__ == "__main__":
    main()
