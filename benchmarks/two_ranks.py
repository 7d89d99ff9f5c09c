"""Times the gallery's `coral` on two ranks of one thread against one, and compares the results.

Results that differ make the exit status 1.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import local_ranks
import taichi_lite as ti
from taichi_lite.examples import coral

SAMPLES, STEPS = 7, 40


def work(cells: int, result: Path) -> None:
    """One rank's part. Rank 0 saves the median time of a step, and the final state."""
    ti.distributed.init(arch=ti.cpu, cpu_max_num_threads=1)
    simulation = coral.Simulation(cells)
    times = []
    for _ in range(1 + SAMPLES):  # the first compiles
        start = time.perf_counter()
        for _ in range(STEPS):
            simulation.step()
        times.append(ti.distributed.all_reduce(time.perf_counter() - start, "max") / STEPS)
    state = simulation.grid.gather(simulation.states[0])
    if state is not None:
        np.savez(result, seconds=statistics.median(times[1:]), state=state)


def main(command_line: Sequence[str] | None = None) -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1025, help="along each side of the grid")
    parser.add_argument("--rounds", type=int, default=3, help="jobs of each size, taken in turn")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args(command_line)
    if options.work:
        work(options.cells, options.work)
        return None
    if options.cells < 2 or options.rounds < 1:
        parser.error("it takes at least two cells and one round")
    if not local_ranks.is_available():
        return "error: this needs mpiexec and mpi4py"

    times: dict[int, list[float]] = {1: [], 2: []}
    states = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.npz")
        arguments = [__file__, f"--cells={options.cells}", f"--work={path}"]
        for ranks in [*times] * options.rounds:
            job = local_ranks.run(ranks, arguments, {"TI_ARCH": "cpu"})
            if job.returncode:
                return job.stderr
            with np.load(path) as result:
                times[ranks].append(float(result["seconds"]))
                states[ranks] = result["state"]
    one, two = map(statistics.median, times.values())
    difference = np.abs(states[1] - states[2]).max()
    print(f"coral, {options.cells} x {options.cells} cells, one thread for each rank")
    print(f"  one rank   {1e3 * one:7.3f} ms a step")
    print(f"  two ranks  {1e3 * two:7.3f} ms a step, {one / two:.2f}x")
    print(f"  the results differ by at most {difference:.1e}")
    return None if difference < 1e-4 else "error: the results differ"


if __name__ == "__main__":
    sys.exit(main())
