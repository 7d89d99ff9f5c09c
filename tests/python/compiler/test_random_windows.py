"""Random loops over windows around a parallel loop's indices, against the same loops in Python."""

import random
import runpy

import numpy as np
import pytest

import taichi_lite as ti

from ..support.fuzzing.targets import SEEDS, nest_choices
from ..support.python_kernels import check_against_python, kernel_of

MARGIN = 8  # of the source, on each side


def window(rng, centre, axis):
    start = rng.randint(-4, 2)
    begin, end = f"{centre} + {start}", f"{centre} + {start + rng.choice([0, 1, 2, 3, 3, 5])}"
    lowest = rng.choice(["0", "2", "i - 1", "j // 2"])
    limit = rng.choice([f"out.shape[{axis}]", "5", "j + 1", "i"])
    begins = [begin, f"max({begin}, {lowest})", f"max({lowest}, {begin})"]
    ends = [end, f"min({end}, {limit})", f"min({limit}, {end}) + 1"]
    return rng.choice(begins), rng.choice(ends)


def source_for(seed):
    rng = random.Random(seed)
    lines = ["import taichi_lite as ti", "def run(source, out, totals):"]
    value = f"source[y + {MARGIN}, x + {MARGIN}]"
    statements = [
        [f"s = (3 * s + {value}) % 1009"],
        [f"s += {value} * (x - j) + y"],
        [f"out[i, j] += {value}"],
        [f"totals[y + {MARGIN}, x + {MARGIN}] += i + j"],
        [f"if {value} > 50: continue", "s += x"],
        [f"if {value} > 80: break", "s += y"],
    ]
    for _ in range(2):
        rows, columns = window(rng, "i", 0), window(rng, "j", 1)
        body = [line for each in rng.sample(statements, rng.randint(1, 2)) for line in each]
        lines += ["  for i, j in ti.ndrange(out.shape[0], out.shape[1]):", "   s = 0"]
        lines.append(f"   for y in range({', '.join(rows)}):")
        if rng.random() < 0.75:
            lines.append(f"    for x in range({', '.join(columns)}):")
            lines += [f"     {line}" for line in body]
        else:
            lines += [f"    x = {columns[0]}", f"    while x < {columns[1]}:"]
            lines += [f"     {line}" for line in body if "continue" not in line]
            lines += ["     x += 1", rng.choice(["    s += x", ""])]
        lines.append("   out[i, j] += s")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 3, 1)])
def test_windows_agree_with_python(seed, init, arch, tmp_path):
    rng = np.random.default_rng(seed)
    out = np.zeros(rng.integers(1, [7, 60]), np.int32)
    source = rng.integers(0, 100, np.add(out.shape, 2 * MARGIN + 1), np.int32)
    path = tmp_path / "windows.py"
    path.write_text(source_for(seed))
    run = runpy.run_path(str(path))["run"]
    for options in nest_choices(seed) if arch == ti.cpu else [{}]:
        init(**options, debug=seed % 7 == 0)
        check_against_python(kernel_of(run), run, source, out, np.zeros_like(source))
