"""The same model and data as the tight loop's, given to Muster through its Python client."""

import os

import torch

import muster
from bench.peers import workload
from bench.runs import BUILD


def main() -> None:
    job = workload.from_command_line()
    workers = int(os.environ["WORKERS"])
    with muster.local(workers, threads=1, program=BUILD / "bin/muster"):
        submitted = muster.submit(
            model=torch.jit.script(job.model) if os.environ["FORMAT"] == "script" else job.model,
            train=(job.x, job.y),
            target="label",
            task="classification",
            epochs=job.epochs,
            batch_size=job.batch_size,
            workers=workers,
        )
        *_, last = submitted.epochs()
        result = submitted.wait()
    workload.report(result["seconds"]["fit"], result["steps"], last.train_loss)


if __name__ == "__main__":
    main()
