"""The project's own checks fail when they should."""

import os
import subprocess
import sys

import pytest
from harness import ROOT, TIMEOUT

from scripts.check_layers import LAYERS, problems
from scripts.check_reports import SEPARATOR, counts


def write_sources(root, sources):
    for name, header in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f'// A file.\n#include "{header}"\n')


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("core/base/a.h", "core/data/b.h"),
        ("engine/fused/kernels/a.inc", "engine/fused/b.h"),
        ("engine/train/a.cc", "core/wire/b.h"),
        ("engine/models/mlp/a.cc", "engine/models/user/b.h"),
        ("worker/job/a.cc", "engine/models/mlp/b.h"),
        ("client/commands/a.cc", "coordinator/storage/b.h"),
        ("report/a.cc", "client/results/b.h"),
    ],
)
def test_an_include_against_the_layers_is_named(tmp_path, source, header):
    write_sources(
        tmp_path, {source: header, "worker/task/model_factory.cc": "engine/models/mlp/b.h"}
    )
    (problem,) = problems(tmp_path)
    assert problem.startswith(f"{source}:2: {header} is not in a layer below")


def test_a_folder_that_is_too_large_or_in_no_layer_is_named(tmp_path):
    write_sources(tmp_path, {f"core/data/{n}.h": "core/base/a.h" for n in range(30)})
    assert list(problems(tmp_path)) == []
    write_sources(tmp_path, {"core/data/more.cc": "vector", "core/misc/a.h": "vector"})
    large, stray = problems(tmp_path)
    assert large.startswith("core/data: has 31 source files")
    assert stray.startswith("core/misc/a.h: its folder is in no layer")


def test_the_map_of_the_manual_has_every_layer_in_its_order():
    rows = (ROOT / "docs/architecture.md").read_text()
    folders = [
        f"{component}/{name}/".replace("/./", "/").replace("*", "NAME")
        for component, names in LAYERS.items()
        for name in names.split()
    ]
    places = [rows.find(f"| `{folder}` |") for folder in folders]
    assert [folder for folder, place in zip(folders, places, strict=True) if place < 0] == []
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("body", "allowed"),
    [
        ("def test_a(): pytest.skip('NO DOCKER')", False),
        ("@pytest.mark.skipif(True, reason='it takes root')\ndef test_a(): pass", False),
        ("pytest.importorskip('no_such_module')", False),
        ("def test_a(): pytest.skip('this machine has no docker-compose of its own')", True),
    ],
)
def test_in_ci_only_a_listed_skip_passes(tmp_path, body, allowed):
    (tmp_path / "test_skipping.py").write_text(f"import pytest\n{body}\n")
    (tmp_path / "test_passing.py").write_text("def test_b(): pass\n")
    for strict in ("", "1"):
        env = os.environ | {"MUSTER_STRICT_SKIPS": strict, "PYTHONPATH": str(ROOT / "tests/e2e")}
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        arguments = [sys.executable, "-m", "pytest", "-p", "skips"]
        done = subprocess.run(
            arguments, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=TIMEOUT
        )
        assert (done.returncode == 0) == (allowed or not strict), done.stdout
        assert ("this skip is not allowed" in done.stdout) == (done.returncode != 0)


def test_the_suite_itself_has_that_plugin(request):
    hooks = request.config.hook.pytest_runtest_makereport.get_hookimpls()
    assert "skips" in [hook.function.__module__ for hook in hooks]


LIBRARY = "    #0 free <null> (libtsan.so.2+0x5a)\n    #1 gloo::Run() <null> (libtorch.so+0x9f)\n"
OWN = LIBRARY + "    #2 muster::Sum() engine/group/a.cc:9 (muster-worker+0x34)\n"


def race(first, second, kind="data race"):
    return (
        f"{SEPARATOR}WARNING: ThreadSanitizer: {kind} (pid=1)\n"
        f"  Write of size 8 at 0x1 by thread T2:\n{first}\n"
        f"  Previous atomic read of size 1 at 0x1 by thread T1:\n{second}\n"
        f"  Thread T2 (tid=3, running) created by main thread at:\n{OWN}\n{SEPARATOR}"
    )


@pytest.mark.parametrize(
    ("report", "counted"),
    [
        ("", False),
        (race(OWN, LIBRARY), True),
        (race(LIBRARY, OWN), True),
        (race(LIBRARY, "    [failed to restore the stack]\n"), True),
        (race(LIBRARY, LIBRARY, "heap-use-after-free"), True),
        ("a.cc:1:2: runtime error: signed integer overflow\n", True),
    ],
    ids=["none", "first", "second", "unknown", "no race", "undefined"],
)
def test_a_sanitizers_report_counts_unless_it_is_a_race_within_libraries(tmp_path, report, counted):
    (tmp_path / "report").write_text(race(LIBRARY, LIBRARY) + report)
    assert counts(tmp_path / "report") == counted
