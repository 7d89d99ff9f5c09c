"""Random loops that index local vectors, against the same loops in Python.

Some are unrolled, and the other vectors are chains of selects or lie in memory.
"""

import random
import runpy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.fuzzing.targets import SEEDS, cpu_choices
from ..support.python_kernels import kernel_of

ROWS, WIDTH = 37, 20


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.sizes = {f"v{k}": self.rng.choice([2, 3, 4, 6, 9, 16, WIDTH]) for k in range(3)}
        self.names = 0

    def fresh(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def element(self, counters, sizes):
        name = self.rng.choice(list(sizes))
        first, second = self.rng.choices(counters or ["1"], k=2)
        forms = [first, first, f"{first} + {second}", f"3 * {first} - {second}", "0", "s"]
        return f"{name}[({self.rng.choices(forms, [9, 9, 4, 2, 2, 1])[0]}) % {sizes[name]}]"

    def loop(self, counters, sizes):
        counter, outer = self.fresh("k"), self.rng.choice(counters or ["2"])
        trips = self.rng.choice([0, 1, 2, 3, 3, 4, 6, 7])
        bounds = [trips, trips, f"-1, {trips}", outer, f"{outer}, {trips}", f"3 * {outer}", "p % 3"]
        body = self.block([*counters, counter], sizes)
        if self.rng.random() < 0.2:
            leave = self.rng.choice(["break", "continue"])
            body = [f"if {self.element([counter], sizes)} % 4 == 1:", f"    {leave}", *body]
        return [f"for {counter} in range({self.rng.choice(bounds)}):", *indented(body)]

    def block(self, counters, sizes):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            a, b, c = (self.element(counters, sizes) for _ in range(3))
            kind = self.rng.random()
            if kind < 0.9 / (1 + len(counters)) and len(counters) < 3:
                lines += self.loop(counters, sizes)
            elif kind > 0.9:
                name, size = self.fresh("w"), self.rng.choice([3, 8, WIDTH])
                sizes = sizes | {name: size}
                lines.append(f"{name} = zeros({size})")
            else:
                forms = [
                    [f"{a} = ({b} * {c} + 1) % 97"],
                    [f"{a} += {b} % 7"],
                    [f"s = (s * 3 + {a}) % 101"],
                    [f"if {a} > {b}:", f"    {a}, {b} = {b}, {a}"],
                    [f"total[0] += {a} % 5"],
                ]
                lines += self.rng.choice(forms)
        return lines

    def source(self):
        body = ["s = p"]
        for name, size in self.sizes.items():
            body += [f"{name} = zeros({size})", f"for k in range({size}):"]
            body.append(f"    {name}[k] = given[p, k]")
        body += self.block([], self.sizes)
        for name, size in self.sizes.items():
            body += [f"for k in range({size}):", f"    out[p, k] += {name}[k] * (s + 1)"]
        loop = ["for p in range(given.shape[0]):", *indented(body)]
        if self.rng.random() < 0.25:
            loop = ["if given[0, 0] >= 0:", *indented(loop)]  # which makes it serial
        return "\n".join(["def run(given, out, total):", *indented(loop)])


def indented(lines):
    return [f"    {line}" for line in lines]


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 3, 1)])
def test_local_vectors_agree_with_python(seed, init, arch, tmp_path):
    path = tmp_path / "vectors.py"
    path.write_text(Writer(seed).source())
    given = np.random.default_rng(seed).integers(0, 50, (ROWS, WIDTH), np.int32)

    def results(zeros, convert):
        out, total = np.zeros_like(given), np.zeros(1, np.int32)
        convert(runpy.run_path(str(path), {"zeros": zeros})["run"])(given, out, total)
        return np.append(out, total)

    expected = results(lambda size: [0] * size, lambda run: run)
    for options in cpu_choices(seed) if arch == ti.cpu else [{}]:
        init(**options, check_out_of_bound=seed % 5 == 0)
        got = results(lambda size: ti.Vector.zero(ti.i32, size), kernel_of)
        assert_array_equal(got, expected, path.read_text())


@pytest.mark.parametrize("size", [3, 6])
def test_a_product_of_local_matrices_needs_no_loops_or_selects(size):
    a, out = (ti.Matrix.field(size, size, ti.i32, 9) for _ in range(2))
    values = np.arange(9 * size * size, dtype=np.int32).reshape(9, size, size)
    a.from_numpy(values)

    @ti.kernel
    def square():
        for p in a:
            m, product = a[p], ti.Matrix.zero(ti.i32, size, size)
            for i, j in ti.ndrange(size, size):
                for k in range(size):
                    product[i, j] += m[i, k] * m[k, j]
            out[p] = product

    square()
    assert_array_equal(out.to_numpy(), values @ values)
    listing = ti.inspect(square).ir_after("promote_variables")
    assert "loop" not in listing
    assert "select" not in listing


@pytest.mark.init(debug=True)
def test_an_unrolled_loop_still_checks_its_indices():
    @ti.kernel
    def overrun(out: ti.types.ndarray()):
        for p in out:
            v = ti.Vector([1, 2, 3])
            for k in range(4):
                out[p] += v[k]

    with pytest.raises(ti.TaichiAssertionError):
        overrun(np.zeros(2, np.int32))
