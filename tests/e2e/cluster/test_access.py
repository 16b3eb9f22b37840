"""Tokens, TLS and versions."""

import json
import os
import re
import subprocess
from contextlib import closing

import pytest
from harness import (
    BUILD,
    TIMEOUT,
    Cluster,
    command,
    endless_job,
    line_job,
    muster,
    next_event,
    wait_for,
)
from network import Network

TOKEN = "correct-horse-battery"


@pytest.fixture(autouse=True)
def no_token(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("MUSTER_TOKEN")
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def cluster(tmp_path):
    """One that takes any caller."""
    with closing(Cluster(tmp_path, "--insecure")) as started:
        yield started


def grpcurl(*arguments, data="{}"):
    flags = ["-d", data] if "/" in arguments[-1] else []
    line = ["grpcurl", "-plaintext", "-max-time", "20", *flags, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT)
    return done.stdout + done.stderr


def fails(program, *flags, code=2, **settings):
    """A server's last words."""
    line = [BUILD / "bin" / program, "--metrics-listen=off", *flags]
    env = os.environ | settings
    done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT, env=env)
    assert done.returncode == code, done.stderr
    return done.stderr


@pytest.fixture
def closed(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    with closing(Cluster(tmp_path, "--token-file", tmp_path / "token")) as cluster:
        yield cluster


def test_every_rpc_refuses_no_token_and_a_wrong_one(closed, tmp_path):
    right = ["-H", f"authorization: Bearer {TOKEN}"]
    described = grpcurl(*right, "-protoset-out", tmp_path / "api", closed.address, "describe")
    calls = [
        f"{service}/{method}"
        for service, body in re.findall(r"^(\S+) is a service:\n(.*?)^}", described, re.M | re.S)
        for method in re.findall(r"^\s+rpc (\w+)", body, re.M)
    ]
    wanted = ["WorkerService/GetKey", "BlobService/GetBlob", "Health/Check", "ServerReflectionInfo"]
    assert all(any(call.endswith(name) for call in calls) for name in wanted)
    assert len(calls) >= 23
    for call in calls:
        known = ["-protoset", tmp_path / "api"]
        assert "needs its token" in grpcurl(*known, closed.address, call), call
        for wrong in (TOKEN[:-1], TOKEN + "x", TOKEN.upper()):
            answer = grpcurl(*known, "-H", f"authorization: Bearer {wrong}", closed.address, call)
            assert "Unauthenticated" in answer, call
            assert "token is wrong" in answer, call
        if not call.endswith("Watch"):
            assert "Unauthenticated" not in grpcurl(*known, *right, closed.address, call), call


def test_a_job_runs_with_the_token_from_a_flag_or_the_environment(closed, tmp_path, monkeypatch):
    job = line_job(tmp_path, resources={"workers": 2})
    assert "needs its token" in closed.submit(job, code=3).stderr
    closed.add_workers(flags=["--token-file", tmp_path / "token"])
    monkeypatch.setenv("MUSTER_TOKEN", TOKEN)
    closed.add_workers()
    assert closed.submit(job).finished["workers"] == 2
    monkeypatch.setenv("MUSTER_TOKEN", "another")
    assert "token is wrong" in closed.muster("list", code=3).stderr
    assert len(closed.muster("list", "--json", "--token-file", tmp_path / "token").lines) == 1
    assert all(TOKEN not in log.read_text() for log in tmp_path.glob("*.log"))


def test_a_worker_that_is_refused_says_so_and_ends(closed):
    error = fails("muster-worker", "--coordinator", closed.address, code=3, MUSTER_TOKEN="wrong")
    assert "refused: the token is wrong" in error


@pytest.mark.parametrize("text", ["", "\n", "two words", "naïve"])
def test_a_token_that_cannot_be_one_does_not_open_the_cluster(tmp_path, text):
    (tmp_path / "token").write_text(text)
    flags = ["--listen=127.0.0.1:0", "--state-dir", tmp_path, "--token-file", tmp_path / "token"]
    assert f"{tmp_path}/token: " in fails("muster-coordinator", *flags)


def test_a_made_token_lasts_and_is_private_like_the_state(tmp_path):
    flags = ["--token-file", tmp_path / "token", "--make-token"]
    with closing(Cluster(tmp_path, *flags)) as cluster:
        token = (tmp_path / "token").read_text()
        cluster.coordinator.stop()
        cluster.start_coordinator(*flags)
        cluster.muster("list", code=3)
        cluster.muster("list", env=os.environ | {"MUSTER_TOKEN": token})
    assert len(token.strip()) == 64
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o700


def test_targets_leave_out_metrics_on_another_hosts_loopback(tmp_path):
    targets = tmp_path / "targets.json"
    with closing(Network(2)) as network:
        flags = ["--insecure", "--targets-file", targets]
        head = Cluster(tmp_path, *flags, host=network.address(0), prefix=network.on(0))
        with closing(head):
            head.add_workers(prefix=network.on(1))
            (worker,) = head.muster("workers", "--json").lines
    assert worker["worker"] == head.workers[0].name
    assert "metrics_address" not in worker
    assert json.loads(targets.read_text()) == []


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1"])
def test_a_worker_serves_no_metrics_beyond_loopback_without_a_token(cluster, host):
    program = BUILD / "bin/muster-worker"
    line = [program, "--coordinator", cluster.address, f"--metrics-listen={host}:0"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 2
    assert "beyond loopback" in done.stderr
    assert "--insecure" in done.stderr


def test_a_coordinator_that_cannot_keep_a_token_does_not_start(tmp_path):
    (tmp_path / "file").touch()
    for home in ("", str(tmp_path / "file")):
        flags = ["--listen=127.0.0.1:0", "--state-dir", tmp_path / "state"]
        assert "--token-file" in fails("muster-coordinator", *flags, HOME=home)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to act as another user")
def test_a_private_cluster_is_closed_to_other_users(tmp_path):
    line = command("run", endless_job(tmp_path), "--json", "--verbose", "--out", tmp_path / "out")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, text=True, **pipes) as client:
        try:
            path = next(
                found[1] for text in client.stderr if (found := re.search(r"unix:(\S+)", text))
            )
            next_event(client, "epoch")
            muster("list", "--address", f"unix:{path}")
            assert subprocess.run(["test", "-e", path]).returncode == 0
            assert subprocess.run(["test", "-e", path], user=65534, group=65534).returncode == 1
        finally:
            client.kill()


def test_versions_that_do_not_fit_are_told_which_to_upgrade(cluster):
    call = "muster.v1.ClientService/ListJobs"
    newer = grpcurl("-rpc-header", "muster-caller: client/99.0.0", cluster.address, call)
    assert "Upgrade the coordinator" in newer
    older = grpcurl("-rpc-header", "muster-caller: worker/0.0.1", cluster.address, call)
    assert "Upgrade the worker" in older
    assert (
        json.loads(grpcurl("-rpc-header", "muster-caller: client/0.0.1", cluster.address, call))
        == {}
    )


def test_names_stay_text_and_never_become_paths(tmp_path):
    name = '../../evil"}\n{x="1\x1b[2J\x9b\u202e'
    flags = ["--insecure", "--targets-file", tmp_path / "targets.json"]
    with closing(Cluster(tmp_path, *flags)) as cluster:
        cluster.add_workers()
        done = cluster.submit(line_job(tmp_path, name=name), None, "--out", tmp_path / "a/b/out")
        assert done.events("submitted")[0]["name"] == name
        request = json.dumps({"host": name, "threads": 1, "metrics_address": "127.0.0.1:1"})
        assert "token" in grpcurl(cluster.address, "muster.v1.WorkerService/Register", data=request)
        wait_for(lambda: "evil" in (tmp_path / "targets.json").read_text(), "the new target")
        targets = json.loads((tmp_path / "targets.json").read_text())
        assert targets[1]["labels"]["instance"] == f"{name}-0"
        for call, field in [("GetBlob", "digest"), ("GetBlock", "dataset")]:
            request = json.dumps({field: "../muster.db"})
            assert "ERROR" in grpcurl(
                cluster.address, f"muster.v1.BlobService/{call}", data=request
            )
        assert cluster.coordinator.metrics()["muster_jobs", "succeeded"] == 1
        shown = cluster.coordinator.log.read_text() + cluster.muster("list").stdout
    assert not set("\x1b\x9b\u202e") & set(shown)
    assert "\n{x=" not in shown
    assert list(tmp_path.parent.rglob("*evil*")) == []


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """The CAs `ca` and `rival`, and certificates that they signed."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *flags):
        line = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-subj", f"/CN={name}"]
        line += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        subprocess.run([*line, "-out", name, *flags], cwd=folder, check=True, capture_output=True)

    make("ca")
    make("rival")
    for name, signer, address in [
        ("server", "ca", "127.0.0.1"),
        ("elsewhere", "ca", "127.0.0.9"),
        ("caller", "ca", "127.0.0.1"),
        ("stranger", "rival", "127.0.0.1"),
    ]:
        names = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
        make(name, "-CA", signer, "-CAkey", f"{signer}.key", *names)
    return folder


def showing(certificate):
    return ["--tls-cert", certificate, "--tls-key", f"{certificate}.key"]


def test_tls_takes_only_a_client_that_trusts_the_certificate(tmp_path, keys):
    with closing(Cluster(tmp_path, *showing(keys / "server"))) as cluster:
        cluster.muster("list", "--tls-ca", keys / "ca")
        cluster.muster("list", env=os.environ | {"MUSTER_TLS_CA": str(keys / "ca")})
        assert "give --tls-ca" in cluster.muster("list", code=3).stderr
        assert "--tls-ca's CA" in cluster.muster("list", "--tls-ca", keys / "rival", code=3).stderr


@pytest.mark.parametrize("certificate", ["elsewhere", "stranger"])
def test_a_client_refuses_a_wrong_certificate(tmp_path, keys, certificate):
    with closing(Cluster(tmp_path, *showing(keys / certificate))) as cluster:
        assert "cannot reach" in cluster.muster("list", "--tls-ca", keys / "ca", code=3).stderr


def test_mutual_tls_takes_only_callers_of_its_ca_and_still_wants_the_token(tmp_path, keys):
    token = ["--token-file", tmp_path / "token"]
    flags = [*showing(keys / "server"), "--tls-client-ca", keys / "ca", *token, "--make-token"]
    trusting = ["--tls-ca", keys / "ca"]
    with closing(Cluster(tmp_path, *flags)) as cluster:
        cluster.muster("list", *trusting, *token, code=3)
        cluster.muster("list", *trusting, *token, *showing(keys / "stranger"), code=3)
        known = [*trusting, *showing(keys / "caller")]
        assert "needs its token" in cluster.muster("list", *known, code=3).stderr
        cluster.start_worker(flags=[*trusting, *token, *showing(keys / "stranger")])
        cluster.workers[0].logged("cannot reach the coordinator")
        cluster.add_workers(2, flags=[*known, *token])
        job = line_job(tmp_path, resources={"workers": {"min": 1}})
        done = cluster.submit(job, None, *known, *token)
        assert done.finished["workers"] == 2


def test_tls_files_that_do_not_fit_are_named(tmp_path, keys):
    start = ["muster-coordinator", "--listen=127.0.0.1:0", "--state-dir", tmp_path]
    own = ["--tls-cert", keys / "server"]
    assert "go together" in fails(*start, *own)
    assert "is not the key of" in fails(*start, *own, "--tls-key", keys / "caller.key")
    assert "no unencrypted key" in fails(*start, *own, "--tls-key", keys / "server")
    assert "no certificate" in fails(*start, *showing(keys / "server.key"))
