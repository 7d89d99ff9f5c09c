"""Times kernels from a saved module beside the same kernels compiled just in time.

The two take turns on the same arrays. A difference in their answers makes the exit status 1.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

import numpy as np

import taichi_lite as ti
from aot_kernels import binned_max, damped_wave, saxpy
from measure import positive
from taichi_lite import _runtime

Kernel = Callable[..., object]

# The name, the kernel, and the sizes of its input and output.
CASES = [
    ("saxpy", saxpy, 1 << 22, 1 << 22),
    ("damped_wave", damped_wave, 1 << 22, 1 << 22),
    ("binned_max", binned_max, 1 << 22, 256),
    ("launch", saxpy, 16, 16),
]


def seconds(kernel: Kernel, arrays: Sequence[ti.Ndarray], steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        kernel(*arrays)
    ti.sync()
    return (time.perf_counter() - start) / steps


def compare(
    name: str, kernels: Sequence[Kernel], sizes: Sequence[int], options: argparse.Namespace
) -> bool:
    """Prints the case's row, and says whether the answers agree."""
    x, out = (ti.ndarray(ti.f32, size) for size in sizes)
    x.from_numpy(np.random.default_rng(1).random(sizes[0], np.float32))
    answers = []
    for kernel in kernels:
        out.fill(0)
        kernel(x, out)
        answers.append(out.to_numpy())
    agree = bool(answers[0].any()) and np.allclose(answers[0], answers[1], rtol=1e-5, atol=1e-6)
    steps = options.steps * (1000 if name == "launch" else 1)
    samples = [[seconds(k, (x, out), steps) for k in kernels] for _ in range(options.samples)]
    jit, aot = (statistics.median(times) for times in zip(*samples, strict=True))
    ratio = statistics.median(second / first for first, second in samples)
    print(f"{name:14}{jit * 1e6:12.2f}{aot * 1e6:12.2f}{ratio:12.3f}{'' if agree else '  WRONG'}")
    return agree


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shrink", type=positive, default=1, help="divides every size")
    parser.add_argument("--samples", type=positive, default=31, help="their median is reported")
    parser.add_argument("--steps", type=positive, default=10, help="in each sample")
    options = parser.parse_args(arguments)

    ti.init(arch=getattr(ti, options.arch), enable_fallback=False)
    module = ti.aot.Module()
    for kernel in (saxpy, damped_wave, binned_max):
        module.add_kernel(kernel)
    with tempfile.TemporaryDirectory() as directory:
        module.save(directory)
        loaded = ti.aot.load(directory)
    print(f"device: {_runtime.current().core.device_name}\n{loaded}")
    print(f"{'kernel':14}{'JIT us':>12}{'AOT us':>12}{'AOT / JIT':>12}")
    agreed = []
    for name, kernel, *sizes in CASES:
        shrunk = [max(size // options.shrink, 1) for size in sizes]
        agreed.append(compare(name, (kernel, loaded[kernel.__name__]), shrunk, options))
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
