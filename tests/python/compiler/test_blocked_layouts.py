"""Loops over dense fields with blocked layouts run block by block."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

# For each level, its axes and their extents.
LAYOUTS = {
    "cubes_of_8": [(ti.ijk, (2, 2, 3)), (ti.ijk, 8)],
    "cubes_of_4": [(ti.ijk, (2, 3, 5)), (ti.ijk, 4)],
    "cubes_of_2": [(ti.ijk, (4, 3, 5)), (ti.ijk, 2)],
    "squares": [(ti.ij, (3, 5)), (ti.ij, 8)],
    "long_rows": [(ti.ij, (3, 2)), (ti.ij, (3, 32))],
    "three_levels": [(ti.ij, (3, 2)), (ti.ij, (2, 3)), (ti.ij, (2, 8))],
    "columns": [(ti.ij, (3, 2)), (ti.j, 4), (ti.i, 8)],
}


def place(layout, *fields, offset=None):
    node = ti.root
    for axes, extents in LAYOUTS[layout]:
        node = node.dense(axes, extents)
    node.place(*fields, offset=offset)
    return fields


def randomise(field):
    data = np.random.default_rng(4).integers(0, 1000, field.to_numpy().shape, np.int32)
    field.from_numpy(data)
    return data


def follows_blocks(kernel):
    return "block by block" in str(ti.inspect(kernel))


def check_stencil(u, v, origin=0):
    rank = len(u.shape)
    distances = [(0,) * rank, (-1,) * rank, (2, -2, 1)[:rank], (0, 0, 1)[-rank:], (1, 0, 0)[:rank]]
    inner = [(origin + 2, origin + extent - 2) for extent in u.shape]

    @ti.kernel
    def stencil():
        for cell in ti.grouped(ti.ndrange(*inner)):
            for k, distance in ti.static(enumerate(distances)):
                v[cell] += (k + 1) * u[cell + ti.Vector(distance)]

    data, want = randomise(u), randomise(v)
    stencil()
    middle = (slice(2, -2),) * rank
    for k, distance in enumerate(distances):
        want[middle] += (k + 1) * np.roll(data, np.negative(distance), tuple(range(rank)))[middle]
    assert_array_equal(v.to_numpy(), want)
    return stencil


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stencil_crosses_blocks(arch, schedule, layout):
    (u,), (v,) = place(layout, ti.field(ti.i32)), place(layout, ti.field(ti.i32))
    assert follows_blocks(check_stencil(u, v)) == (arch == ti.cpu)


@pytest.mark.parametrize(
    "options", [{"cpu_target": "x86-64"}, {"cpu_target": "x86-64-v3"}, {"debug": True}, {}]
)
def test_vectors_and_fields_that_share_blocks(init, options):
    init(**options)
    u, v = place("squares", ti.Vector.field(3, ti.i32), ti.Vector.field(3, ti.i32), offset=(-5, -5))
    check_stencil(u, v, -5)


@pytest.mark.parametrize("other", ["long_rows", "columns", None])
def test_fields_with_unlike_layouts(other):
    (u,), w = place("squares", ti.field(ti.i32), offset=(-3, -1)), ti.field(ti.i32)
    if other:
        place(other, w)
    else:
        ti.root.dense(ti.ij, (9, 8)).place(w)
    total = ti.field(ti.i32, ())

    @ti.kernel
    def run():
        for i, j in ti.ndrange(9, 7):
            u[i + 9, j + 4] = w[i, j + 1] + u[j - 3, i + 20] + 100 * i + j
            total[None] += w[i, j]

    want, data = randomise(u), randomise(w)
    run()
    want[12:21, 5:12] = (
        data[:9, 1:8] + want[:7, 21:30].T + np.add.outer(range(0, 900, 100), range(7))
    )
    assert_array_equal(u.to_numpy(), want)
    assert total[None] == data[:9, :7].sum()


def test_a_struct_for_with_border_tests_and_a_second_store(arch):
    u, v, w = (place("cubes_of_8", ti.field(ti.i32))[0] for _ in range(3))

    @ti.kernel
    def run():
        for i, j, k in u:
            v[i, j, k] = u[i, j, k - 1] if k > 0 else -1
            if j < 5 and k < 13:
                w[i, j + 11, k + 9] = u[i, j, k]

    data = randomise(u)
    run()
    assert_array_equal(
        v.to_numpy(), np.pad(data[..., :-1], [(0, 0), (0, 0), (1, 0)], constant_values=-1)
    )
    assert_array_equal(w.to_numpy(), np.pad(data[:, :5, :13], [(0, 0), (11, 0), (9, 2)]))
    assert follows_blocks(run) == (arch == ti.cpu)
