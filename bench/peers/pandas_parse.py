"""Parses files of the Bitbrains trace with pandas' C reader, and keeps nothing."""

import glob
import json
import sys
import time

import pandas as pd


def main() -> None:
    start = time.perf_counter()
    for path in glob.glob(sys.argv[1]):
        # The tab after each semicolon is padding to it. Given both, it would use its slow reader.
        pd.read_csv(path, sep=";")
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
