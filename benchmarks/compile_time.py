"""Times the compiles of long unrolled kernels at several lengths, beside Taichi.

Each compile has a process of its own, and counts its CPU time. The growth is the exponent between
the last two lengths: 1 is linear and 2 is quadratic.
"""

import argparse
import json
import math
import resource
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import packages

ELEMENTS = 64

# Takes the package and the number of unrolled steps, and gives a call that compiles and runs.
Shape = Callable[[Any, int], Callable[[], object]]


def chain(step: Callable[[Any, Any], Any], dtype: str = "f32", serial: bool = False) -> Shape:
    """Each step works on the result of the one before."""

    def build(ti: Any, steps: int) -> Any:
        x = ti.field(getattr(ti, dtype), ELEMENTS)

        @ti.kernel
        def run():  # type: ignore[no-untyped-def]
            ti.loop_config(serialize=serial)
            for i in range(ELEMENTS):
                value = x[i]
                for _ in ti.static(range(steps)):
                    value = step(ti, value)
                x[i] = value

        return run

    return build


def stencil(ti: Any, steps: int) -> Any:
    x, y = ti.field(ti.f32, ELEMENTS + steps), ti.field(ti.f32, ELEMENTS)

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in y:
            for k in ti.static(range(steps)):
                y[i] += x[i + k] * (k + 1)

    return run


def stores(ti: Any, steps: int) -> Any:
    x, y = ti.field(ti.f32, ELEMENTS), ti.field(ti.f32, (steps, ELEMENTS))

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in x:
            for k in ti.static(range(steps)):
                y[k, i] = x[i] + k

    return run


def serial_updates(ti: Any, steps: int) -> Any:
    x = ti.field(ti.f32, steps + 1)

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for k in ti.static(range(steps)):
            x[k + 1] += x[k] * 0.5

    return run


def gathers(ti: Any, steps: int) -> Any:
    x, y = ti.field(ti.f32, ELEMENTS + steps), ti.field(ti.f32, ELEMENTS)
    index = ti.field(ti.i32, ELEMENTS)

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in y:
            total = 0.0
            for k in ti.static(range(steps)):
                total += ti.sqrt(x[index[i] ^ k])
            y[i] = total

    return run


def atomics(ti: Any, steps: int) -> Any:
    index, bins = ti.field(ti.i32, ELEMENTS), ti.field(ti.f32, ELEMENTS + steps)

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in index:
            for k in ti.static(range(steps)):
                bins[index[i] + k] += i * k

    return run


def branches(ti: Any, steps: int) -> Any:
    x, y = ti.field(ti.f32, ELEMENTS), ti.field(ti.f32, (steps, ELEMENTS))

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in x:
            value = x[i]
            for k in ti.static(range(steps)):
                if value > k:
                    y[k, i] = value
                    value *= 0.5

    return run


def inner_loops(ti: Any, steps: int) -> Any:
    x, trips = ti.field(ti.f32, ELEMENTS), ti.field(ti.i32, ())

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in x:
            value = x[i]
            for k in ti.static(range(steps)):
                for j in range(trips[None]):
                    value = value * k + j
            x[i] = value

    return run


def parallel_loops(ti: Any, steps: int) -> Any:
    x = ti.field(ti.f32, ELEMENTS)

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for k in ti.static(range(steps)):
            for i in x:
                x[i] = x[i] * 0.5 + k

    return run


def matrices(ti: Any, steps: int) -> Any:
    x = ti.Matrix.field(3, 3, ti.f32, ELEMENTS)

    @ti.kernel
    def run():  # type: ignore[no-untyped-def]
        for i in x:
            product = x[i]
            for _ in ti.static(range(steps)):
                product = product @ x[i]
            x[i] = product

    return run


def derivative(step: Callable[[Any, Any, Any, int], Any], mode: str = "reverse") -> Shape:
    """Each step takes the value so far, the iteration's input and its own number."""

    def build(ti: Any, steps: int) -> Any:
        x = ti.field(ti.f32, ELEMENTS, needs_grad=True, needs_dual=True)
        loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)

        @ti.kernel
        def run():  # type: ignore[no-untyped-def]
            for i in x:
                value = x[i]
                for k in ti.static(range(steps)):
                    value = step(ti, value, x[i], k)
                loss[None] += value

        def on_tape() -> None:
            with ti.ad.Tape(loss):
                run()

        def forward() -> None:
            with ti.ad.FwdMode(loss=loss, param=x, seed=[1.0] * ELEMENTS):
                run()

        return {"reverse": run.grad, "tape": on_tape, "forward": forward}[mode]

    return build


def add_sine(ti: Any, total: Any, x: Any, k: int) -> Any:
    return total + ti.sin(x * k)


# Each shape with its shortest length.
SHAPES: dict[str, tuple[Shape, int]] = {
    "sines": (chain(lambda ti, x: ti.sin(x)), 250),
    "serial_sines": (chain(lambda ti, x: ti.sin(x), serial=True), 250),
    "f64_powers": (chain(lambda ti, x: ti.log(x + 2) ** x, "f64"), 250),
    "arithmetic": (chain(lambda _, x: x * x + 0.25), 1000),
    "serial_arithmetic": (chain(lambda _, x: x * x + 0.25, serial=True), 1000),
    "integers": (chain(lambda _, x: (x * 31 + 7) % 1009, "i32"), 250),
    "stencil": (stencil, 500),
    "stores": (stores, 500),
    "serial_updates": (serial_updates, 500),
    "gathers": (gathers, 125),
    "atomics": (atomics, 125),
    "branches": (branches, 250),
    "inner_loops": (inner_loops, 125),
    "parallel_loops": (parallel_loops, 30),
    "matrices": (matrices, 60),
    "gradient_of_sines": (derivative(add_sine), 250),
    "gradient_of_chain": (derivative(lambda _, value, x, k: value * value + x), 250),
    "forward_of_sines": (derivative(add_sine, "forward"), 250),
    "tape_of_sines": (derivative(add_sine, "tape"), 250),
}


def compile_here(package: str, shape: str, steps: int) -> float:
    ti = packages.adopt(package, cpu_max_num_threads=2)
    # Taichi would spend time on a warning for each step.
    warnings.simplefilter("ignore")
    # The first compile of a process also starts the compiler.
    serial_updates(ti, 1)()
    run = SHAPES[shape][0](ti, steps)
    start = time.process_time()
    run()
    ti.sync()
    return time.process_time() - start


def compile_apart(package: str, shape: str, steps: int, limit: int) -> float | None:
    """The seconds that the compile takes, or None if it fails or passes the limit."""
    command = [sys.executable, __file__, "--one", package, shape, str(steps)]
    command += ["--limit", str(limit)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == -signal.SIGKILL:
        return None
    if done.returncode != 0:
        print(f"{package} failed on {shape}: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    return float(json.loads(done.stdout.splitlines()[-1]))


def print_row(package: str, shape: str, scales: Sequence[int], limit: int) -> bool:
    """Says whether every length compiled."""
    shortest = SHAPES[shape][1]
    times: list[float] = []
    for scale in scales:
        seconds = compile_apart(package, shape, shortest * scale, limit)
        if seconds is None:
            break
        times.append(seconds)
    cells = [f"{seconds:.2f}" for seconds in times] + ["-"] * (len(scales) - len(times))
    growth = "-"
    if (count := len(times)) > 1:
        growth = f"{math.log(times[-1] / times[-2], scales[count - 1] / scales[count - 2]):.2f}"
    row = "".join(f"{cell:>9}" for cell in [*cells, growth])
    print(f"{shape:20}{shortest:6}  {package:12}{row}", flush=True)
    return len(times) == len(scales)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES), metavar="SHAPE")
    parser.add_argument("--with", dest="packages", default="taichi_lite,taichi")
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 4, 16], help="of the lengths")
    parser.add_argument("--limit", type=int, default=30, help="CPU seconds for one process")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.one:
        package, shape, steps = options.one
        resource.setrlimit(resource.RLIMIT_CPU, (options.limit, options.limit))
        print(compile_here(package, shape, int(steps)))
        return 0

    scales = sorted(set(options.scales))
    headings = "".join(f"{heading:>9}" for heading in [*(f"x{k}" for k in scales), "growth"])
    print(f"{'Compile, s':20}{'steps':>6}{'':14}{headings}")
    finished = [
        print_row(package, shape, scales, options.limit) or package != packages.OURS
        for shape in options.only
        for package in options.packages.split(",")
    ]
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
