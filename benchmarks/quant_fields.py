"""Times kernels on quantised fields beside Taichi and Quadrants."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import json
import statistics
import sys
import tempfile
from pathlib import Path

import packages
from tables import Figures, Table, run_script
from trial import agrees_with_first, seconds_for

NAMES = ("bit_vectorized_copy", "life", "four_bit_blur", "packed_particles")


def trial(package: str, name: str, folder: str) -> Figures:
    packages.adopt(package)
    job = getattr(importlib.import_module("quant_kernels"), name)()
    first = seconds_for(job.step)
    seconds = statistics.median(seconds_for(job.step) for _ in range(9 if first < 0.3 else 3))
    result, answer = job.result(), Path(folder, f"{name}.npy")
    right = agrees_with_first(result, answer, rtol=0, atol=1e-5)
    return {"seconds": seconds, "compile": first - seconds, "right": right}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    installed = list(filter(importlib.util.find_spec, packages.COMPATIBLE))
    table = Table("quantised fields", installed, options.rounds)
    with tempfile.TemporaryDirectory() as folder:

        def measure(name: str, package: str) -> Figures:
            return run_script(Path(__file__).name, "trial", json.dumps([package, name, folder]))

        for name in options.only:
            table.add(name, functools.partial(measure, name))
    table.summarise()
    sys.exit(0 if table.is_right() else 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["trial"]:
        print(json.dumps(trial(*json.loads(sys.argv[2]))))
    else:
        main()
