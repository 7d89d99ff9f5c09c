"""Times recursive functions beside Taichi's."""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import packages
from tables import Figures, Table, run_script
from trial import agrees_with_first, seconds_for

NAMES = (
    "fibonacci",
    "ackermann",
    "collatz",
    "hofstadter",
    "queens",
    "quicksort",
    "flood_fill",
    "tree_walk",
    "ray_tracer",
)


def trial(package: str, name: str, folder: str, shrink: int) -> Figures:
    packages.adopt(package)
    job = getattr(importlib.import_module("recursive_kernels"), name)(shrink)
    first = seconds_for(job.step)
    seconds = statistics.median(seconds_for(job.step) for _ in range(5))
    result, answer = job.result(), Path(folder, f"{name}.npy")
    tolerance = 1e-3 if name == "ray_tracer" else 0
    right = agrees_with_first(result, answer, rtol=tolerance, atol=0)
    return {"seconds": seconds, "compile": first - seconds, "right": right}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--shrink", type=int, default=1, choices=[2**k for k in range(11)])
    options = parser.parse_args(arguments)
    columns = [each for each in (packages.OURS, "taichi") if importlib.util.find_spec(each)]
    table = Table("recursion", columns, options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            table.add(
                name,
                lambda package: run_script(
                    Path(__file__).name,
                    "trial",
                    json.dumps([package, name, folder, options.shrink]),
                ),
            )
    table.summarise()
    return 0 if table.is_right() else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["trial"]:
        print(json.dumps(trial(*json.loads(sys.argv[2]))))
    else:
        sys.exit(main())
