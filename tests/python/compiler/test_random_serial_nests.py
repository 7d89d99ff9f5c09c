"""Random serial nests over a batch of worlds, against the same loops in Python.

Most accesses keep to their own world's column, so that the compiler gives most nests lanes. The
others make iterations meet, which it has to see.
"""

import random
import runpy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing.targets import SEEDS, nest_choices
from ..support.python_kernels import kernel_of

ROWS, WORLDS = 6, 37


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.rows = rng.choice([["r"], ["r", "r", "0", "links[r]", "(r + 1) % 6"]])

    def element(self, names):
        strays = ["w + 1", "0", "w // 2", "links[r]", "w + r", f"{WORLDS - 1} - w"]
        world = "w" if self.rng.random() < 0.93 else self.rng.choice(strays)
        return f"{self.rng.choice(names)}[{self.rng.choice(self.rows)}, {world}]"

    def value(self):
        terms = [self.element("abc"), self.element("cc"), "r", "w", "3"]
        return self.rng.choice([" + ", " - ", " ^ "]).join(self.rng.sample(terms, 2))

    def statement(self, depth=0):
        target, value = self.element("ab"), self.value()
        forms = [[f"{target} = ({value}) % 50"], [f"{target} += ({value}) % 7"]]
        if depth < 2:
            inner = [f"    {line}" for line in self.statement(depth + 1)]
            forms.append([f"if ({value}) % 3 == 0:", *inner])
            forms.append([f"for k{depth} in range({self.element('ac')} % 3):", *inner])
        if self.rng.random() < 0.1:
            jump = self.rng.choice(["continue", "continue", "break"])
            forms = [[f"total += {value}"], [f"if ({value}) % 23 == 0:", f"    {jump}"]]
        return self.rng.choice(forms)

    def nest(self):
        worlds = self.rng.choice([str(WORLDS), f"2, {WORLDS}", f"a.shape[1] - {ROWS}"])
        rows = self.rng.choice([str(ROWS), "a.shape[0]", "links[0]"])
        loops = [f"for r in range({rows}):", f"for w in range({worlds}):"]
        self.rng.shuffle(loops)
        body = [line for _ in range(self.rng.randint(1, 3)) for line in self.statement()]
        return [loops[0], f"    {loops[1]}", *(f"        {line}" for line in body)]


def source_for(seed):
    """The plain `if` makes the loops serial."""
    rng = random.Random(seed)
    nests = [f"        {line}" for _ in range(5) for line in Writer(rng).nest()]
    head = ["def run(a, b, c, links):", "    total = 0", "    if True:"]
    return "\n".join([*head, *nests, "    c[0, 0] = total"])


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 2, 1)])
def test_serial_nests_agree_with_python(seed, init, arch, tmp_path):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 50, (3, ROWS, WORLDS + ROWS), dtype=np.int32)
    links = rng.integers(0, ROWS, ROWS, dtype=np.int32)
    path = tmp_path / "worlds.py"
    path.write_text(source_for(seed))
    run = runpy.run_path(str(path))["run"]
    expected = start.copy()
    run(*expected, links)
    for options in nest_choices(seed) if arch == ti.cpu else [{}]:
        init(**options)
        got = start.copy()
        kernel_of(run)(*got, links)
        assert_array_equal(got, expected, path.read_text())
