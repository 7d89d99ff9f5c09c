"""Prints the time from importing a package to the end of the gallery's first MPM step."""

import importlib
import json
import sys
import time

import packages
import resident


def main(package: str, cache_folder: str) -> None:
    start = time.perf_counter()
    ti = packages.adopt(package, offline_cache=True, offline_cache_file_path=cache_folder)
    importlib.import_module("taichi_lite.examples.mpm").Simulation().step()
    ti.sync()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "memory": resident.peak()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
