"""How ./dev finds an installer. The installer here is a stand-in that records its arguments."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest
from harness import ROOT, TIMEOUT

INSTALLER = b'#!/bin/sh\nmkdir -p "$4" && echo "$0 $*" >> "$4/../calls"\n'
PROGRAMS = "bash cat chmod cmp cp curl cut dirname mkdir mv rm sed sha256sum tail uname wget"


@pytest.fixture
def releases(tmp_path):
    """A local server in place of micromamba's releases: its folder and its address."""
    folder = tmp_path / "releases"
    folder.mkdir()
    (folder / "micromamba-linux-64").write_bytes(INSTALLER)
    (folder / "micromamba-linux-64.sha256").write_text(hashlib.sha256(INSTALLER).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def setup(tmp_path, releases):
    """Runs `./dev setup` with nothing on the PATH but the basic programs in tmp_path/bin."""
    (tmp_path / "bin").mkdir()
    for name in PROGRAMS.split():
        if found := shutil.which(name):
            (tmp_path / "bin" / name).symlink_to(found)
    env = {
        "PATH": tmp_path / "bin",
        "MUSTER_TOOLS_DIR": tmp_path / "tools",
        "MUSTER_MICROMAMBA_URL": releases[1],
    }
    return lambda: subprocess.run(
        [ROOT / "dev", "setup"], env=env, capture_output=True, text=True, timeout=TIMEOUT
    )


def test_fetches_micromamba_when_there_is_none_and_installs_once(setup, tmp_path):
    assert setup().returncode == setup().returncode == 0
    (call,) = (tmp_path / "tools/calls").read_text().splitlines()
    assert call.startswith(f"{tmp_path}/tools/bin/micromamba create ")
    assert "--override-channels --channel conda-forge" in call
    assert " libtorch=2.10.0=cpu_mkl* " in call


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_uses_an_installer_that_is_there(setup, tmp_path, name):
    (tmp_path / "bin" / name).write_bytes(INSTALLER)
    (tmp_path / "bin" / name).chmod(0o755)
    assert setup().returncode == 0
    assert (tmp_path / "tools/calls").read_text().startswith(f"{tmp_path}/bin/{name} create ")
    assert not (tmp_path / "tools/bin").exists()


@pytest.mark.parametrize(
    ("served", "message"), [(INSTALLER[:-5], "has the checksum"), (None, "could not fetch")]
)
def test_runs_no_download_that_is_cut_or_missing(setup, tmp_path, releases, served, message):
    binary = releases[0] / "micromamba-linux-64"
    binary.unlink()
    if served:
        binary.write_bytes(served)
    done = setup()
    assert done.returncode == 1
    assert message in done.stderr
    assert list((tmp_path / "tools/bin").iterdir()) == []


def test_deletes_no_folder_that_it_did_not_make(setup, tmp_path):
    (tmp_path / "tools/build/mine").mkdir(parents=True)
    assert "is in the way" in setup().stderr
    assert (tmp_path / "tools/build/mine").exists()
