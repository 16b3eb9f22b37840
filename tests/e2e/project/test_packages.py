"""Archives and installs, run in a bare Debian that has nothing of the toolchain."""

import json
import subprocess
import tarfile

import pytest
from harness import MUSTER, ROOT, TOOLS, muster
from images import run

pytestmark = pytest.mark.unsanitized


def in_debian(base, folder, *command):
    isolation = ["--rm", "--network=none", "--user=nobody", "--workdir=/tmp"]
    return run("docker", "run", *isolation, f"--volume={folder}:/any where:ro", base, *command)


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top


def assert_runs_the_demo(base, prefix, *flags):
    demo = "/any where/share/muster/examples/demo.yaml"
    output = in_debian(base, prefix, "/any where/bin/muster", "run", demo, "--json", *flags)
    finished = json.loads(output.splitlines()[-1])
    assert (finished["state"], finished["workers"]) == ("succeeded", 2)
    assert finished["test"]["accuracy"] > 0.9


def test_the_archive_runs_the_demo_elsewhere(base_image, archive, tmp_path):
    top = unpack(archive, tmp_path)
    assert_runs_the_demo(base_image, top, "--set=resources.engine=torch", "--set=train.epochs=5")
    assert (top / "share/muster/deploy/grafana/dashboard.json").exists()
    assert "libtorch-2.10" in (top / "share/muster/licenses/packages.txt").read_text()


def test_an_install_runs_the_demo_and_leaves_other_files_alone(base_image, tmp_path):
    (tmp_path / "my prefix/bin").mkdir(parents=True)
    (tmp_path / "my prefix/bin/mine").touch()
    run(ROOT / "dev", "install", "my prefix", cwd=tmp_path)
    assert_runs_the_demo(base_image, tmp_path / "my prefix")
    assert (tmp_path / "my prefix/bin/mine").exists()
    assert str(TOOLS) not in run("ldd", *(tmp_path / "my prefix/bin").glob("muster*"))


def test_the_client_comes_without_libtorch(base_image, tmp_path):
    archive = run(ROOT / "dev", "package", "--client", tmp_path / "dist").strip()
    top = unpack(archive, tmp_path / "unpacked")
    assert [path.name for path in (top / "bin").iterdir()] == ["muster"]
    assert [path for path in top.rglob("*.so*") if "torch" in path.name or "mkl" in path.name] == []
    (top / "rows.csv").write_text("x,y\n1,2\n3,4\n")
    command = ["/any where/bin/muster", "inspect", "/any where/rows.csv", "--json"]
    assert json.loads(in_debian(base_image, top, *command))["rows"] == 2


def configure(folder, *flags):
    prefix = TOOLS / "build"
    settings = {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    run("cmake", "--preset", "conda", "-B", folder, *flags, cwd=ROOT, env=settings)
    return folder


def test_a_second_configure_changes_no_compiler_command(tmp_path):
    first, second = (
        json.loads((configure(tmp_path) / "compile_commands.json").read_text()) for _ in range(2)
    )
    assert first == second


def test_the_client_alone_configures_without_libtorch(tmp_path):
    flags = ["-DMUSTER_CLIENT_ONLY=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_Torch=ON"]
    plan = (configure(tmp_path, *flags) / "build.ninja").read_text()
    assert "build bin/muster:" in plan
    assert "libtorch" not in plan


def test_the_three_programs_give_one_version():
    versions = {run(f"{MUSTER}{name}", "--version") for name in ("", "-coordinator", "-worker")}
    assert [version.split()[0] for version in versions] == ["muster"]


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("muster su", ["submit"]),
        ("muster --json logs --f", ["--follow"]),
        ("muster submit job.yaml --tok", ["--token-file"]),
        ("muster run --tok", []),
        ("muster run jo", []),
        ("muster --token-file s", []),
        ("muster completion f", ["fish"]),
    ],
)
def test_bash_completes_commands_and_their_flags(line, offers):
    words = f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}"
    script = f'{muster("completion", "bash").stdout}\n{words}; _muster; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offers
