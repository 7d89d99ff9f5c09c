"""Random tests and assignments of a shared element, against the same loop in Python.

The compiler takes some for extremes and flags, and has to run the rest in order.
"""

import random
import runpy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing.targets import SEEDS, cpu_choices
from ..support.python_kernels import kernel_of

LOOPS = 6


class Writer:
    """Most of a loop's statements agree on a direction, so that many loops are reductions."""

    def __init__(self, rng, element, is_integer):
        self.rng, self.element, self.is_integer = rng, element, is_integer
        self.is_flag = rng.random() < 0.4
        self.sign = rng.choice("<>")

    def usually(self, usual, *others):
        return usual if self.rng.random() < 0.8 else self.rng.choice(others)

    def test(self, value):
        s, sign = self.element, self.sign
        extreme, flag = f"{value} {sign} {s}", f"{s} == 0"
        others = (f"{value} {sign}= {s}", f"{s} {sign} {value}", f"not {extreme}", f"b[i] > {s}")
        own = self.usually(flag if self.is_flag else extreme, extreme, f"{s} != 0", *others)
        free = self.rng.choice(["b[i] > 10", "i % 3 == 1", "a[i] == 17"])
        forms = [own, f"{own} and {free}", f"{free} and {own}"]
        return self.usually(self.rng.choice(forms), f"{own} or {free}", f"not ({own} and {free})")

    def statement(self, value="a[i]", nested=False):
        s, test = self.element, self.test(value)
        new = self.usually("1" if self.is_flag else value, "2", "b[i]", f"{value} + 1", "0")
        forms = [
            [f"if {test}:", f"    {s} = {new}"],
            [f"{s} = {new} if {test} else {s}"],
            [f"if not ({test}):", "    continue", f"{s} = {new}"],
        ]
        if not nested:
            inner = self.statement("a[i] + j", nested=True)
            forms.append(["for j in range(3):", *(f"    {line}" for line in inner)])
        if self.is_flag and self.is_integer:
            forms.append([f"{s} = {s} {self.usually('or', 'and')} b[i] == 5"])
        return self.usually(
            self.rng.choice(forms),
            [f"if {test}:", f"    {s} = {new}", "    counts[i] += 1"],
            [f"if {test}:", f"    {s} = {new}", "    break" if nested else "    continue"],
            [f"{s} = {s} if {test} else {new}"],
        )


def source_for(seed, is_integer):
    rng = random.Random(seed)
    lines = ["def run(a, b, shared, counts):"]
    for k in range(LOOPS):
        writer = Writer(rng, f"shared[{k}]", is_integer)
        lines.append("    for i in range(a.shape[0]):")
        for _ in range(rng.choice([1, 1, 2])):
            lines += [f"        {line}" for line in writer.statement()]
    return "\n".join(lines)


@pytest.mark.filterwarnings("ignore:.*one after another", "ignore:.*may lose precision")
@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 2, 1)])
def test_guarded_assignments_agree_with_python(seed, init, arch, tmp_path):
    rng = np.random.default_rng(seed)
    dtype = [np.int32, np.float32, np.int64, np.float64][seed % 4]
    a, b = rng.integers(-40, 40, (2, 150)).astype(dtype)
    if a.dtype.kind == "f":
        a[rng.integers(150, size=3)] = np.nan
    start = rng.choice([0, 0, 0, 1, 20], LOOPS).astype(dtype), np.zeros(150, np.int32)
    path = tmp_path / "guards.py"
    path.write_text(source_for(seed, a.dtype.kind == "i"))
    run = runpy.run_path(str(path))["run"]
    expected = [each.copy() for each in start]
    run(a, b, *expected)
    for options in cpu_choices(seed)[1:] if arch == ti.cpu else [{}]:
        init(**options)
        got = [each.copy() for each in start]
        kernel_of(run)(a, b, *got)
        assert_array_equal(np.concatenate(got), np.concatenate(expected), path.read_text())
