"""Times kernels on sparse fields beside Taichi and Quadrants, and shows how they scale."""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from pathlib import Path

import packages
import resident
from tables import Figures, Table, run_script
from trial import agrees_with_first, seconds_for

NAMES = ("particle_transfer", "shell_stencil", "masked_update", "cell_lists")
SCALINGS = {"as above": (1, 1), "10x the cells": (10, 1), "10x as wide": (1, 10)}


def trial(package: str, name: str, folder: str, cells: int = 1, width: int = 1) -> Figures:
    packages.adopt(package)
    job = getattr(importlib.import_module("sparse_kernels"), name)(cells, width)
    first = seconds_for(job.step)
    times: list[float] = []
    while len(times) < 5 or (sum(times) < 0.5 and len(times) < 300):
        times.append(seconds_for(job.step))
    seconds = statistics.median(times)
    figures = {"seconds": seconds, "compile": first - seconds, "memory": resident.peak()}
    result, answer = job.result(), Path(folder, f"{name}-{cells}.npy")
    return figures | {"right": agrees_with_first(result, answer, rtol=1e-3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    columns = [each for each in packages.COMPATIBLE if importlib.util.find_spec(each)]
    with tempfile.TemporaryDirectory() as folder:

        def measure(package: str, name: str, cells: int = 1, width: int = 1) -> Figures:
            return run_script(
                Path(__file__).name, "trial", json.dumps([package, name, folder, cells, width])
            )

        table = Table("sparse fields", columns, options.rounds)
        for name in options.only:
            table.add(name, lambda package: measure(package, name))
        table.summarise()

        print(f"\n{'peak MiB of the process':24}{''.join(f'{column:>13}' for column in columns)}")
        for name, row in table.rows.items():
            print(
                f"{name:24}"
                + "".join(f"{each.get('memory', 0) / 2**20:13.0f}" for each in row.values())
            )

        print(f"\n{'ms and peak MiB':24}{''.join(f'{title:>20}' for title in SCALINGS)}")
        right = table.is_right()
        for name in options.only:
            scaled = [measure(packages.OURS, name, *factors) for factors in SCALINGS.values()]
            right = right and all(each["right"] for each in scaled)
            print(
                f"{name:24}"
                + "".join(
                    f"{table.cell(each):>14}{each.get('memory', 0) / 2**20:6.0f}" for each in scaled
                )
            )
    sys.exit(0 if right else 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["trial"]:
        print(json.dumps(trial(*json.loads(sys.argv[2]))))
    else:
        main()
