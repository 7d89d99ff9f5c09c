"""Times taichi_lite on the CPU beside the peers that are installed, and checks every answer.

A wrong answer of ours makes the exit status 1.
"""

from __future__ import annotations

import argparse
import compileall
import functools
import importlib
import importlib.util
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import limits
from everyday.workloads import EVERYDAY, PAIR_FORCES
from packages import COMPATIBLE, OURS
from simulations import EXAMPLES, GALLERY
from tables import Figures, Table, run_script, run_trial, speedups
from workloads import CALLS, OPS, WORKLOADS, Workload

PEERS = ["taichi", "quadrants", "numba", "torch"]
COMPILERS = [*COMPATIBLE, "numba"]
CHARTED = ["everyday", "forces", "kernels", "ops", "gallery", "examples"]
SECTIONS = [*CHARTED, "calls", "startup", "compiles", "threads"]
COMPUTE_BOUND = ["mandelbrot", "nbody", "raymarch", "great_circle"]


class Comparison:
    """It has a method for each section."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.packages = [OURS, *(p for p in options.peers if importlib.util.find_spec(p))]

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in (self.options.only or [name])]

    def among(self, packages: Sequence[str]) -> list[str]:
        return [package for package in self.packages if package in packages]

    def workload(self, name: str, package: str, threads: int = 0) -> Figures:
        scale = 1 if name in CALLS else self.options.scale
        return run_trial("workload", package=package, name=name, scale=scale, threads=threads)

    def add_kernel(self, table: Table, name: str, workload: Workload) -> None:
        size = max(int(workload.size * self.options.scale), 1)
        flops = workload.flops(**workload.inputs(size)) if workload.flops else 0
        bounds = limits.limits_of(flops, workload.bytes_each * size)

        def measure(package: str) -> Figures:
            figures = self.workload(name, package)
            # A shared host changes its pace, so the limits are measured right after each trial.
            for bound in bounds if package == OURS else []:
                bound.sample()
            return figures

        table.add(name, measure, lambda ours: limits.describe_share(bounds, ours["seconds"]))

    def kernel_table(
        self, title: str, workloads: Mapping[str, Workload], packages: Sequence[str]
    ) -> Table:
        table = Table(title, self.among(packages), self.options.rounds)
        for name in self.chosen(workloads):
            self.add_kernel(table, name, workloads[name])
        table.summarise()
        return table

    def everyday(self) -> Table:
        return self.kernel_table("everyday kernels", EVERYDAY, COMPILERS)

    def forces(self) -> Table:
        return self.kernel_table("pair forces", PAIR_FORCES, COMPILERS)

    def kernels(self) -> Table:
        return self.kernel_table("kernels", WORKLOADS, self.packages)

    def ops(self) -> Table:
        table = Table("ops", self.among([OURS, "torch"]), self.options.rounds)
        for name in self.chosen(OPS):
            measure = functools.partial(self.workload, name)
            table.add(name, measure, lambda ours: f"takes {ours['memory'] / 2**20:.0f} MiB")
        table.summarise()
        return table

    def calls(self) -> Table:
        def on_tensors(name: str, package: str) -> Figures:
            return run_trial("workload", package=package, name=name, tensors=True)

        table = Table("calls", self.packages, self.options.rounds, "us")
        for name in self.chosen(CALLS):
            table.add(name, functools.partial(self.workload, name))
            if name != "launch" and "torch" in self.packages:
                table.add(f"{name}, tensors", functools.partial(on_tensors, name))
        return table

    def simulations(self, title: str, names: Iterable[str], examples: str = "") -> Table:
        # The first to run gives the answer that the others must agree with.
        packages = self.among([OURS, "taichi"] if examples else COMPATIBLE)
        table = Table(title, packages[1:] + packages[:1], self.options.rounds)

        def measure(name: str, folder: str, package: str) -> Figures:
            place = {"examples": examples, "folder": folder}
            return run_trial("simulation", package=package, name=name, **place)

        def remark(name: str, ours: Figures) -> str:
            is_checked = speedups(table.rows[name])
            return f"differs by {ours['error']:.0e}" if is_checked else "no peer checks it"

        for name in self.chosen(names):
            with tempfile.TemporaryDirectory() as folder:
                trial = functools.partial(measure, name, folder)
                table.add(name, trial, functools.partial(remark, name))
        table.summarise()
        return table

    def gallery(self) -> Table:
        return self.simulations("gallery", GALLERY)

    def examples(self) -> Table:
        folder = self.options.examples
        if not folder and (taichi := importlib.util.find_spec("taichi")):
            folder = Path(str(taichi.origin)).with_name("examples")
        return self.simulations("Taichi's examples", EXAMPLES if folder else [], str(folder))

    def startup(self) -> Table:
        # pip gave the peers their bytecode, which a checkout may lack.
        if (ours := importlib.util.find_spec(OURS)) and ours.origin:
            compileall.compile_dir(Path(ours.origin).parent, quiet=2)
        table = Table("import to first step", self.among(COMPATIBLE), 3 * self.options.rounds)

        def with_empty_cache(package: str) -> Figures:
            with tempfile.TemporaryDirectory() as folder:
                return run_script("first_step.py", package, folder)

        table.add("cold cache", with_empty_cache)
        with tempfile.TemporaryDirectory() as cache:
            table.add(
                "warm cache", lambda each: run_script("first_step.py", each, f"{cache}/{each}")
            )
        for name, row in table.rows.items():
            peaks = "".join(f"{figures.get('memory', 0) / 2**20:13.0f}" for figures in row.values())
            print(f"{f'{name}, peak MiB':24}{peaks}")
        return table

    def compiles(self) -> Table:
        table = Table("compiles", [OURS], self.options.rounds)

        def measure(taps: int, package: str) -> Figures:
            return run_trial("unrolled", package=package, taps=taps)

        for taps in (100, 1000):
            table.add(f"{taps} unrolled branches", functools.partial(measure, taps))
        return table

    def threads(self) -> Table:
        counts = {OURS: 0, "1 thread": 1, f"{8 * limits.CORES} threads": 8 * limits.CORES}
        table = Table("threads", list(counts), self.options.rounds)

        def measure(name: str, column: str) -> Figures:
            return self.workload(name, OURS, counts[column])

        for name in self.chosen(COMPUTE_BOUND):
            table.add(name, functools.partial(measure, name))
            if ratio := speedups(table.rows[name]).get("1 thread"):
                print(f"{'':24}{limits.CORES} threads give {ratio:.2f}x")
        return table


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    names = [*EVERYDAY, *PAIR_FORCES, *WORKLOADS, *OPS, *CALLS, *GALLERY, *EXAMPLES]
    parser.add_argument("--only", nargs="+", choices=names, metavar="WORKLOAD")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=2, help="the best is reported")
    parser.add_argument("--scale", type=float, default=1, help="of kernels' and ops' sizes")
    parser.add_argument("--examples", type=Path, help="Taichi's; by default those in its package")
    parser.add_argument("--chart", type=Path, help="a picture to draw")
    options = parser.parse_args(arguments)

    comparison = Comparison(options)
    tables: dict[str, Table] = {name: getattr(comparison, name)() for name in options.sections}
    charted = {
        table.title: {name: speedups(row) for name, row in table.rows.items()}
        for section, table in tables.items()
        if section in CHARTED and any(map(speedups, table.rows.values()))
    }
    if options.chart and charted:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        importlib.import_module("chart").draw(charted, options.chart)
        print(f"\nSaved {options.chart.resolve()}")
    return 0 if all(table.is_right() for table in tables.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
