"""Compressed exchanges: their speed over 1 Gbit/s, and what they cost in accuracy."""

import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import mean

from bench.cluster import running, wait_for_workers
from bench.images import cifar_folders, image_job
from bench.peers.image_loop import model_for
from bench.race import Race, Ratio
from bench.runs import BUILD, WIDE, Job, Run, json_lines, run_of, script
from examples.cifar_net import save

FIRST = "10.78.0.1"
CLIENT = [str(BUILD / "bin/muster"), "--json", f"--address={FIRST}:7070"]
LOW_RANK = "{type: low_rank, warmup: 0}"
GIGABIT = "tbf rate 1gbit burst 64kb latency 50ms"
Hosts = list[list[str]]


def ip(arguments: str) -> None:
    if subprocess.run(["ip", *arguments.split()], check=False).returncode != 0:
        sys.exit("this benchmark needs iproute2, and the right to make network namespaces")


@contextmanager
def two_hosts() -> Iterator[Hosts]:
    """Network namespaces, joined at 1 Gbit/s and to nothing else. Each starts a command line."""
    names = [f"muster-bench-{secrets.token_hex(4)}" for _ in range(2)]
    with ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add eth0 type veth peer eth0 netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.78.0.{number}/24 dev eth0")
            ip(f"-n {name} link set lo up")
            ip(f"-n {name} link set eth0 up")
            ip(f"netns exec {name} tc qdisc add dev eth0 root {GIGABIT}")
        yield [["ip", "netns", "exec", name] for name in names]


@contextmanager
def cluster_on(hosts: Hosts) -> Iterator[None]:
    """A coordinator on the first host, and a one-thread worker on each."""
    with ExitStack() as stack:
        state = stack.enter_context(tempfile.TemporaryDirectory())
        commands = [(hosts[0], "coordinator", f"--listen={FIRST}:7070", f"--state-dir={state}")]
        commands += [(on, "worker", f"--coordinator={FIRST}:7070", "--threads=1") for on in hosts]
        for host, program, *flags in commands:
            path = BUILD / f"bin/muster-{program}"
            stack.enter_context(running(*host, path, *flags, "--metrics-listen=off"))
        wait_for_workers([*hosts[0], *CLIENT], len(hosts))
        yield


def submit(hosts: Hosts, job: Job, workers: int, exchange: str = "exact") -> Run:
    job = job.with_(f"resources.workers={workers}", f"train.exchange={exchange}")
    with tempfile.TemporaryDirectory() as out:
        return run_of(*json_lines(*hosts[0], *CLIENT, "submit", *job.arguments(), "--out", out))


def ddp_with_power_sgd(hosts: Hosts, job: Job) -> Run:
    settings = ["WORLD_SIZE=2", f"MASTER_ADDR={FIRST}", "MASTER_PORT=29500", "POWER_SGD_RANK=4"]
    first, second = (
        [*host, "env", *settings, "GLOO_SOCKET_IFNAME=eth0", f"RANK={rank}", sys.executable]
        for rank, host in enumerate(hosts)
    )
    with running(*second, "-m", "bench.peers.tight_loop", *job.sizes()):
        return script("tight_loop", *job.sizes(), python=first)


def slow_network(rounds: int) -> Iterator[Ratio]:
    job = Job(WIDE.dataset, 5, WIDE.batch_size, WIDE.settings)
    with two_hosts() as hosts, cluster_on(hosts):
        race = Race(
            "A 64-2048-2048-10 MLP, batch 256, on one-thread workers joined at 1 Gbit/s",
            rounds,
            one_worker=lambda: submit(hosts, job, 1),
            low_rank=lambda: submit(hosts, job, 2, LOW_RANK),
            ddp_power_sgd=lambda: ddp_with_power_sgd(hosts, job),
            bf16=lambda: submit(hosts, job, 2, "bf16"),
            exact=lambda: submit(hosts, job, 2),
        )
        job = Job(WIDE.dataset, 5, 1024, WIDE.settings)
        larger = Race(
            "The same at batch 1,024",
            rounds,
            one_worker=lambda: submit(hosts, job, 1),
            low_rank=lambda: submit(hosts, job, 2, LOW_RANK),
        )
    yield Ratio("two with low_rank, over one", race.speedup("low_rank", "one_worker"), 1.5)
    yield Ratio("over DDP with PowerSGD", race.speedup("low_rank", "ddp_power_sgd"), 1)
    yield Ratio("over two with exact", race.speedup("low_rank", "exact"))
    yield Ratio("two with bf16, over two with exact", race.speedup("bf16", "exact"))
    yield Ratio(
        "two with low_rank, over one, at batch 1,024", larger.speedup("low_rank", "one_worker")
    )


def cifar_exchanges(_rounds: int) -> Iterator[Ratio]:
    """A round for each of three seeds."""
    print("\nA small CNN on CIFAR-10's subset, 20 epochs on two workers", flush=True)
    scores: dict[str, list[float]] = {"exact": [], "low_rank": []}
    with cifar_folders() as folder:
        for seed in range(3):
            save(model_for(32, seed), f"{folder}/net.pt2")
            for exchange, own in scores.items():
                settings = {"train.seed": seed, "train.exchange": exchange}
                two = {"resources.workers": 2, "resources.threads": 1}
                own.append(100 * image_job(2, folder, settings | two)[0]["test"]["accuracy"])
    for exchange, own in scores.items():
        yield Ratio(f"test accuracy with {exchange}", own)
    lost = mean(scores["exact"]) - mean(scores["low_rank"])
    yield Ratio("points that low_rank's mean is lower", [lost], at_most=1)
