"""Times the jobs of one module beside Taichi, each in a process of its own."""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import packages
from tables import Figures, Table, run_script
from trial import agrees_with_first, seconds_for


def trial(module: str, package: str, name: str, folder: str, shrink: int, rtol: float) -> Figures:
    packages.adopt(package)
    job = getattr(importlib.import_module(module), name)(shrink)
    first = seconds_for(job.step)
    seconds = statistics.median(seconds_for(job.step) for _ in range(5))
    right = agrees_with_first(job.result(), Path(folder, f"{name}.npy"), rtol=rtol, atol=0)
    return {"seconds": seconds, "compile": first - seconds, "right": right}


def compare(
    title: str, module: str, tolerances: Mapping[str, float], arguments: Sequence[str] | None
) -> int:
    """`tolerances` names the jobs, with the relative difference that each result may have."""
    parser = argparse.ArgumentParser(description=f"Times {title} beside Taichi.")
    parser.add_argument("--only", nargs="+", default=list(tolerances), choices=list(tolerances))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--shrink", type=int, default=1, choices=[2**k for k in range(11)])
    options = parser.parse_args(arguments)
    columns = [each for each in (packages.OURS, "taichi") if importlib.util.find_spec(each)]
    table = Table(title, columns, options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            table.add(
                name,
                lambda package: run_script(
                    Path(__file__).name,
                    json.dumps([module, package, name, folder, options.shrink, tolerances[name]]),
                ),
            )
    table.summarise()
    return 0 if table.is_right() else 1


if __name__ == "__main__":
    print(json.dumps(trial(*json.loads(sys.argv[1]))))
