"""Finds the `muster` command, which runs private clusters and predictions."""

import os
import shutil

from muster._errors import Unreachable


def find_program(program: str | os.PathLike[str], purpose: str) -> str:
    found = shutil.which(os.fspath(program))
    if found is None:
        raise Unreachable(
            f"{purpose} needs Muster's programs, and there is no {program}. "
            "Put their folder on the PATH, or pass program=."
        )
    return found
