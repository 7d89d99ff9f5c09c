"""A NumPy argument is uploaded unless the kernel is certain to overwrite all of it."""

import itertools
import random
import runpy
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from .simulation import is_simulated, take_calls

pytestmark = pytest.mark.backend("cuda")

PROGRAM = """
import taichi_lite as ti

@ti.func
def put(array: ti.template(), i, j):
    array[i, j] = 1

Array = ti.types.ndarray(ti.i32, 2)

@ti.kernel
def kernel(out: Array, x: Array, n: ti.i32, short: ti.i8):
"""
SHAPE = (5, 3)
_markers = itertools.count(1000)


@pytest.fixture
def kernel_of(tmp_path):
    def build(body):
        path = tmp_path / f"program{next(_markers)}.py"
        path.write_text(PROGRAM + textwrap.indent(textwrap.dedent(body), "    "))
        return runpy.run_path(str(path))["kernel"]

    return build


def launch(kernel, n=5, out=None):
    """The output, with -1 where it is as it was, and whether it was uploaded, if that is known."""
    # Memory that is reused holds an earlier marker, so that cannot pass for this one.
    marker = next(_markers)
    out = np.empty(SHAPE, np.int32) if out is None else out
    out[...] = marker
    x = ti.ndarray(ti.i32, SHAPE)
    x.from_numpy(np.arange(15).reshape(SHAPE))
    if is_simulated():
        take_calls()
    try:
        kernel(out, x, n, 5)
    except ti.TaichiAssertionError:
        pass
    was_uploaded = any("HtoD" in name for name in take_calls()) if is_simulated() else None
    return np.where(out == marker, -1, out), was_uploaded


@pytest.mark.parametrize(
    "body",
    [
        "for i, j in out: out[i, j] = 1",
        "for I in ti.grouped(x): out[I] = 1",
        "for i, j in x: put(out, i, j)",
        "for j, i in ti.ndrange(3, n): out[ti.i64(i), j] = 1",
        "rows = x.shape[0]\nfor i in range(rows):\n  for j in range(out.shape[1]): out[i, j] = 1",
        "for i in range(n):\n  for j in ti.static(range(3)): out[i, j] = 1",
        "for i, j in x:\n  if x[i, j] > 3: out[i, j] = 1\n  else: out[i, j] = (x[i, j] <= 3)",
        "for i, j in x:\n  out[i, j] = 1\n  if i > 1: continue\n  x[i, j] = 0",
        "for i, j in out: out[i, j] = 0\nfor i, j in x: out[4 - i, j] += 1",
        "out[0, 0] = 7\nfor i, j in x: out[i, j] = 1",
        "ti.loop_config(serialize=True)\nfor i, j in ti.ndrange(n, 3): put(out, i, j)",
    ],
)
def test_an_array_that_is_overwritten_is_not_uploaded(kernel_of, body):
    kernel = kernel_of(body)
    whole = np.zeros((10, 7), np.int32)
    for out in (None, np.empty(SHAPE, np.int32, order="F"), whole[::-2, 1:4]):
        result, was_uploaded = launch(kernel, out=out)
        assert (result == 1).all()
        assert not was_uploaded
    assert whole.sum() == 15


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("for i, j in ti.ndrange(n - 1, 3): out[i, j] = 1", np.s_[:4]),
        ("for i, j in ti.ndrange((1, n), 3): out[i, j] = 1", np.s_[1:]),
        ("for i in range(n):\n  for j in range(0, 3, 2): out[i, j] = 1", np.s_[:, ::2]),
        ("for i in range(n): out[i, 0], out[i, 2] = 1, 1", np.s_[:, ::2]),
        ("for i in range(n): out[i, 0], out[i, 1] = 1, 1", np.s_[:, :2]),
        ("for i in range(3): out[i, i] = 1", np.s_[[0, 1, 2], [0, 1, 2]]),
        ("for i, j in x:\n  if i < 2: out[i, j] = 1", np.s_[:2]),
        ("for i, j in x:\n  if i >= 2: continue\n  out[i, j] = 1", np.s_[:2]),
        ("for i, j in x:\n  k = i\n  if k == 4: k = 0\n  out[k, j] = 1", np.s_[:4]),
        ("for i, j in x:\n  I = ti.Vector([i, j])\n  I[n - 5] = 0\n  out[I] = 1", np.s_[0]),
        ("for i, j in x: out[ti.cast(i, ti.u1), j] = 1", np.s_[:2]),
        ("for i, j, k in ti.ndrange(5, 3, n - 5): out[i, j] = 1", np.s_[:0]),
        ("for i, j in x:\n  for k in range(n - 5): out[i, j] = 1", np.s_[:0]),
        ("for i in range(n):\n  for j in range(3):\n    out[i, j] = 1\n    break", np.s_[:, 0]),
        ("rows = n\nif n > 0: rows = 2\nfor i, j in ti.ndrange(rows, 3): out[i, j] = 1", np.s_[:2]),
        ("if n > 5:\n  for i, j in ti.ndrange(5, 3): out[i, j] = 1", np.s_[:0]),
        ("if n == 5: return\nfor i, j in x: out[i, j] = 1", np.s_[:0]),
        ("for i, j in x: out[i, j] = out[i, j] > 999", np.s_[:]),
        ("old = out[4, 2]\nfor i, j in x: out[i, j] = old > 999", np.s_[:]),
        ("for i, j in ti.ndrange(short, 3): out[i, j] = 1", np.s_[:]),
    ],
)
def test_what_a_kernel_does_not_write_keeps_its_value(kernel_of, body, written):
    expected = np.full(SHAPE, -1)
    expected[written] = 1
    result, was_uploaded = launch(kernel_of(body))
    assert_array_equal(result, expected)
    assert was_uploaded is not False


def test_each_launch_compares_the_loops_bounds_with_the_array(kernel_of):
    kernel = kernel_of("for i, j in ti.ndrange(n, x.shape[1]): out[i, j] = 1")
    for n, shape in [(5, (5, 3)), (4, (5, 3)), (-1, (5, 3)), (5, (5, 4)), (2, (2, 3))]:
        expected = np.full(shape, -1)
        expected[: max(n, 0), :3] = 1
        assert_array_equal(launch(kernel, n, np.empty(shape, np.int32))[0], expected)


@pytest.mark.init(debug=True)
@pytest.mark.parametrize("stop", ["assert i < 2", "x[i + 3, 0] = 0"])
def test_a_failed_check_keeps_what_was_written_and_what_was_not(kernel_of, stop):
    loops = "ti.loop_config(serialize=True)\nfor i in range(n):\n  {}\n  for j in range(3): {}"
    result, _ = launch(kernel_of(loops.format(stop, "out[i, j] = 1")))
    assert result[:, 0].tolist() == [1, 1, -1, -1, -1]


def test_an_array_that_another_argument_reads_is_uploaded():
    @ti.kernel
    def double(out: ti.types.ndarray(), x: ti.types.ndarray()):
        for i in out:
            out[i] = 2 * x[i]

    values = np.arange(9, dtype=np.int32)
    double(values, values)
    assert_array_equal(values, 2 * np.arange(9))


def test_every_component_of_an_element_has_to_be_written():
    @ti.kernel
    def fill(whole: ti.types.ndarray(ti.math.ivec3), part: ti.types.ndarray(ti.math.ivec3)):
        for i in whole:
            whole[i] = 1
            part[i].xy = 2, 3

    whole, part = np.full(SHAPE, 77, np.int32), np.full(SHAPE, 78, np.int32)
    fill(whole, part)
    assert (whole == 1).all()
    assert (part == [2, 3, 78]).all()


def test_a_loop_over_a_sparse_field_writes_only_its_active_cells():
    marks = ti.field(ti.i32)
    ti.root.bitmasked(ti.i, 4).place(marks)
    marks[2] = 5

    @ti.kernel
    def export(out: ti.types.ndarray()):
        for i in marks:
            out[i] = marks[i]

    out = np.full(4, 79, np.int32)
    export(out)
    assert out.tolist() == [79, 79, 5, 79]


def test_a_saved_kernel_skips_the_upload_too(kernel_of, tmp_path):
    module = ti.aot.Module()
    module.add_kernel(kernel_of("for i, j in ti.ndrange(n, 3): out[i, j] = 1"))
    module.save(tmp_path / "module")
    kernel = ti.aot.load(tmp_path / "module").kernel
    result, was_uploaded = launch(kernel)
    assert (result == 1).all()
    assert not was_uploaded
    assert launch(kernel, n=3)[0][:, 0].tolist() == [1, 1, 1, -1, -1]


def random_statements(choose, indices, depth):
    """Mostly loops that come close to covering `out`. No element gets two different values."""
    lines = []
    for _ in range(choose([1, 1, 2])):
        kind = choose(["loop"] * 4 + ["if"] if depth < 2 else ["store"] * 5 + ["if", "skip"])
        if kind == "store" or depth > 3:
            row = choose([indices.get("i", "0")] * 6 + ["0", indices.get("j", "4")])
            column = indices.get("j") if choose([1, 1, 1, 0]) else None
            columns = [column] if column else choose(["012", "012", "02", "01"])
            lines += [f"out[{row}, {each}] = 1" for each in columns]
        elif kind == "skip":
            lines += [f"if {choose([*indices.values(), 'n'])} == 2: continue"] if indices else []
        elif kind == "if":
            lines.append(f"if {choose([*indices.values(), 'n'])} > {choose([1, 4])}:")
            lines += random_statements(choose, indices, depth + 1)
            lines += choose([[], ["else:", *random_statements(choose, indices, depth + 1)]])
        else:
            axis = choose([axis for axis in "iij" if axis not in indices] or "i")
            ends = ["n", "5", "out.shape[0]", "4"] if axis == "i" else ["3", "x.shape[1]", "2"]
            name = f"{axis}{depth}"
            lines.append(f"for {name} in range({choose([0] * 7 + [1])}, {choose(ends)}):")
            lines += random_statements(choose, indices | {axis: name}, depth + 1)
    return [" " + line for line in lines or ["pass"]]


@pytest.mark.parametrize("seed", range(4))
def test_random_nests_write_what_python_does(kernel_of, seed):
    choose, skipped = random.Random(seed).choice, 0
    for _ in range(40):
        body = textwrap.dedent("\n".join(random_statements(choose, {}, 0)))
        kernel = kernel_of(body)
        for n in (5, 3):
            expected = np.full(SHAPE, -1)
            exec(body, {"out": expected, "x": expected, "n": n})
            result, was_uploaded = launch(kernel, n)
            assert_array_equal(result, expected, body)
            skipped += not was_uploaded
    assert skipped
