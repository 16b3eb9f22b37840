"""With no flags a cluster is closed, and beyond loopback its calls are encrypted."""

import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TIMEOUT, Cluster, csv_text, line_job, muster, write_job
from network import Network

ROW = "a-customers-secret-name"
TOKEN = "correct-horse-battery"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("MUSTER_TOKEN")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python"))


def python(script, prefix=(), **settings):
    line = [*prefix, sys.executable, "-c", f"import muster; {script}"]
    env = os.environ | settings
    done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT, env=env)
    return done.stdout + done.stderr


SUBMIT = f"""rows = {{'name': ['{ROW}', 'other'] * 9, 'y': [0.5, 1.5] * 9}}
print(muster.submit(train=rows, target='y').wait()['state'])"""


def test_one_user_needs_no_flags_and_others_are_refused(tmp_path):
    with closing(Cluster(tmp_path)) as cluster:
        cluster.add_workers()
        job_id = cluster.submit(line_job(tmp_path)).finished["job_id"]
        assert python(SUBMIT, MUSTER_ADDRESS=cluster.address) == "succeeded\n"
        (tmp_path / "stranger").mkdir()
        stranger = os.environ | {"HOME": str(tmp_path / "stranger")}
        for words in (["list"], ["rm", job_id], ["submit", tmp_path / "job.yaml"]):
            assert "needs its token" in cluster.muster(*words, env=stranger, code=3).stderr
        worker = [BUILD / "bin/muster-worker", f"--coordinator={cluster.address}"]
        assert subprocess.run([*worker, "--metrics-listen=off"], env=stranger).returncode == 3
        cluster.coordinator.stop()
        cluster.start_coordinator()
        assert len(cluster.muster("list", "--json").lines) == 2
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in (".muster", ".muster/token")]
    assert modes == [0o700, 0o600]


@contextmanager
def capturing(prefix, path):
    line = [*prefix, sys.executable, Path(__file__).with_name("capture.py"), "eth0"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with path.open("wb") as sink, subprocess.Popen(line, stdout=sink, **pipes) as capture:
        assert capture.stderr.readline() == b"listening\n"
        yield


@pytest.mark.parametrize("insecure", [False, True], ids=["default", "insecure"])
def test_neither_the_token_nor_a_row_crosses_the_network_in_the_clear(
    tmp_path, monkeypatch, insecure
):
    monkeypatch.setenv("MUSTER_TOKEN", TOKEN)
    (tmp_path / "rows.csv").write_text(csv_text(["name", "y"], [(ROW, 0.5), ("other", 1.5)] * 9))
    job = write_job(tmp_path, data={"train": "rows.csv", "target": "y"})
    flags = ["--insecure"] if insecure else []
    with closing(Network(2)) as network, capturing(network.on(0), tmp_path / "packets"):
        head = Cluster(tmp_path, *flags, host=network.address(0), prefix=network.on(0))
        with closing(head):
            away = {"prefix": network.on(1), "MUSTER_ADDRESS": head.address}
            submit = ["submit", job, "--address", head.address]
            if insecure:
                assert "no TLS" in muster(*submit, prefix=network.on(1), code=3).stderr
                assert "no TLS" in python(SUBMIT, **away)
                assert TOKEN.encode() not in (tmp_path / "packets").read_bytes()
                monkeypatch.setenv("MUSTER_INSECURE", "1")
            head.add_workers(prefix=network.on(1))
            muster(*submit, prefix=network.on(1))
            assert python(SUBMIT, **away) == "succeeded\n"
    packets = (tmp_path / "packets").read_bytes()
    assert len(packets) > 20_000
    # The insecure cluster shows that the capture would find them.
    assert [secret.encode() in packets for secret in (TOKEN, ROW)] == [insecure] * 2


def test_a_worker_follows_a_coordinator_that_comes_back_with_tls_or_without(tmp_path):
    with closing(Network(1)) as network, closing(Cluster(tmp_path, prefix=network.on(0))) as head:
        head.add_workers(prefix=network.on(0))
        loopback = head.address
        for host in ("0.0.0.0", "127.0.0.1"):
            head.coordinator.stop()
            head.address = loopback.replace("127.0.0.1", host)
            head.start_coordinator()
            head.address = loopback
            assert head.submit(line_job(tmp_path)).finished["state"] == "succeeded"


def test_the_listener_decides_on_tls_and_other_clients_get_its_ca(tmp_path, monkeypatch):
    with closing(Network(1)) as network:
        head = Cluster(tmp_path, host="0.0.0.0", prefix=network.on(0))
        with closing(head):
            head.address = head.address.replace("0.0.0.0", "127.0.0.1")
            head.muster("list")
            token = (tmp_path / ".muster/token").read_text().strip()
            trusting = ["-cacert", tmp_path / "state/ca.pem", "-authority", "muster-coordinator"]
            line = ["grpcurl", *trusting, "-H", f"authorization: Bearer {token}", head.address]
            assert b"ClientService" in subprocess.check_output([*network.on(0), *line, "list"])
            monkeypatch.setenv("MUSTER_TOKEN", "another")
            (error,) = head.muster("list", code=3).stderr.splitlines()
            assert "token is wrong" in error
            assert "token is wrong" in python(SUBMIT, network.on(0), MUSTER_ADDRESS=head.address)


def test_openssl_is_not_finalized_under_grpcs_threads_at_exit(tmp_path):
    with closing(Cluster(tmp_path, prefix=["env", "LD_DEBUG=files"])) as head:
        told = [head.muster("list").stderr]
        assert head.coordinator.stop() == 0
    for text in [*told, (tmp_path / "coordinator.log").read_text()]:
        assert re.search("calling init: .*libcrypto", text)
        assert not re.search("calling fini: .*libcrypto", text)
