"""Runs clang-tidy on every source of a build folder: tidy.py CLANG_TIDY FOLDER [CHANGED_FILE...].

Most of clang-tidy's time goes to walking other projects' headers. So it takes a target's files in
batches, which share that walk. Batches and precompiled headers would hide a missing #include, so
each changed file is also parsed alone and without them. So is a file that has anything for the few
checks that look only at a main file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

BATCH_FILES = 14
NEVER_BATCHED = ["kernels.cc"]  # It includes itself again for each instruction set.
# These checks skip a file that is included, or take it for a header.
MAIN_FILE_CHECKS = [
    "bugprone-suspicious-include",
    "google-global-names-in-headers",
    "misc-unused-alias-decls",
    "misc-unused-using-decls",
    "readability-redundant-preprocessor",
]
# What they look at: a using-declaration, a namespace's alias, an #if, or an included source.
FOR_MAIN_FILE_CHECKS = re.compile(r'\busing [^=;]*;|\bnamespace \w+ =|# *if|# *include.*\.c\w*[">]')
PRECOMPILED = re.compile(r" -Xclang -include-pch -Xclang \S+ -Xclang -include -Xclang \S+")


def runs(folder: Path, changed: set[str]) -> Iterator[list[str]]:
    """The arguments of each run of clang-tidy, the long ones first."""
    entries = json.loads((folder / "compile_commands.json").read_text())
    own = {e["file"]: e for e in entries if not Path(e["file"]).is_relative_to(folder.resolve())}
    commands = {source: entry["command"].partition(" -o ")[0] for source, entry in own.items()}
    targets = defaultdict(list)
    for source, entry in own.items():
        alone = Path(source).name in NEVER_BATCHED
        targets[source if alone else entry["output"].partition(".dir/")[0]].append(source)

    checks = f"--checks=-{',-'.join(MAIN_FILE_CHECKS)}"
    for sources in targets.values():
        for *others, last in batched(sources, BATCH_FILES):
            included = [part for source in others for part in ("-include", source)]
            yield [checks, last, "--", *shlex.split(commands[last])[1:], *included]
    checks = f"--checks=-*,{','.join(MAIN_FILE_CHECKS)}"
    for source, command in commands.items():
        if source in changed or FOR_MAIN_FILE_CHECKS.search(Path(source).read_text()):
            yield [checks, source, "--", *shlex.split(PRECOMPILED.sub("", command))[1:]]


def main() -> None:
    program, folder, *changed = sys.argv[1:]

    def passes(arguments: list[str]) -> bool:
        done = subprocess.run([program, "--quiet", *arguments], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout + done.stderr, flush=True)
        return done.returncode == 0

    all_runs = runs(Path(folder), {str(Path(name).resolve()) for name in changed})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, all_runs))
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
