"""Fails if the sanitizers have left a report of Muster's code: check_reports.py FOLDER.

ThreadSanitizer cannot see how a prebuilt library orders its own threads, and now and then takes
that for a race. So a race does not count if both accesses are wholly within shared libraries.
"""

import re
import sys
from pathlib import Path

SEPARATOR = "==================\n"
ACCESS = re.compile(r"(?:read|write) of size .*\n((?: {4}.*\n)*)", re.IGNORECASE)
LIBRARY_FRAMES = re.compile(r"(?: {4}#.* \(lib[^ /]+\.so[.\d]*\+0x\w+\).*\n)+")


def is_within_libraries(report: str) -> bool:
    stacks = ACCESS.findall(report)
    return (
        report.startswith("WARNING: ThreadSanitizer: data race ")
        and len(stacks) == 2
        and all(map(LIBRARY_FRAMES.fullmatch, stacks))
    )


def counts(path: Path) -> bool:
    reports = path.read_text(errors="replace").split(SEPARATOR)
    closing = r"\s*(ThreadSanitizer: reported \d+ warnings\s*)?"
    return not all(is_within_libraries(each) or re.fullmatch(closing, each) for each in reports)


def main() -> None:
    found = [str(path) for path in sorted(Path(sys.argv[1]).iterdir()) if counts(path)]
    sys.exit("\n".join(["the sanitizers left reports:", *found]) if found else None)


if __name__ == "__main__":
    main()
