"""Loops that look regular, but for a dependence that goes through memory or a shared cell."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti

from ..support.python_kernels import check_against_python, kernel_of


def product_into_loaded_column(a, b, c):
    for i in range(c.shape[0]):
        for k in range(16):
            for j in range(40):
                c[i, j, a[0, j] % 2] += a[i, k] * b[k, j]


def walk_from_moving_base(a, b, c):
    for i in range(c.shape[0]):
        s = 0
        for j in range(20):
            value = a[i, j + c[i, 0, 0]]
            c[i, 0, value % 2] += 1
            s = value - s
        c[i, 1, 0] = s


def branch_that_stores_and_yields(a, b, c):
    for i in range(c.shape[0]):
        total = 0
        for k in range(16):
            s = 0
            for j in range(8):
                s += a[i, j] * b[k, j]
            weight = 1
            if s < 150:
                c[i, k, 1] = 1
                weight = b[0, k]
            total += weight * s
        c[i, 0, 0] = total


def loop_that_stores_and_sums(a, b, c):
    for i in range(c.shape[0]):
        total = 0
        for k in range(16):
            s = 0
            for j in range(8):
                s += a[i, j] * b[k, j]
            z = 0
            for j in range(8):
                c[i, k, j] = s * b[k, j]
                z += s * b[k, j]
            total += z % 100 * z
        c[i, 20, 0] = total


def perturbed_and_restored(a, b, c):
    s = 0
    place = b[0, 0]
    ti.loop_config(serialize=True)
    for j in range(a.shape[1]):
        old = a[0, j]
        a[0, j] = old + 100
        s += a[0, place]
        a[0, j] = old
        b[1, j] = s


@pytest.mark.parametrize(
    "function",
    [
        product_into_loaded_column,
        walk_from_moving_base,
        branch_that_stores_and_yields,
        loop_that_stores_and_sums,
        perturbed_and_restored,
    ],
)
def test_a_nest_gives_what_python_gives(function, monkeypatch):
    kernel = kernel_of(function)
    a, b = np.random.default_rng(1).integers(0, 9, (2, 35, 40), np.int32)

    def in_python(*arrays):
        monkeypatch.setattr(ti, "loop_config", lambda **options: None)
        function(*arrays)

    check_against_python(kernel, in_python, a, b, np.zeros((35, 40, 8), np.int32))


@pytest.mark.parametrize("types", [(ti.i32, ti.i32, ti.i64), (ti.f32, ti.i32, ti.f64)])
def test_members_of_different_widths_are_told_apart(types):
    settings = ti.Struct.field(dict(zip("abc", types, strict=True)), shape=())
    settings.b[None], settings.c[None] = 2, 1000
    sums = ti.field(ti.i64, 64)

    @ti.kernel
    def run():
        total = ti.i64(0)
        ti.loop_config(serialize=True)
        for j in range(64):
            total += ti.i64(settings[None].b) + ti.i64(ti.f64(settings[None].c))
            sums[j] = total

    run()
    assert_array_equal(sums.to_numpy(), 1002 * np.arange(1, 65))


def test_a_guarded_store_spares_the_next_field_of_its_cell():
    short, long = ti.field(ti.i32), ti.field(ti.i32)
    rows = ti.root.dense(ti.i, 4)
    rows.dense(ti.j, 4).place(short)
    rows.dense(ti.j, 32).place(long)

    @ti.kernel
    def run(first: ti.template(), second: ti.template(), i: ti.i32):
        total = 0
        ti.loop_config(serialize=True)
        for j in range(32):
            total += j + 1
            second[i, j] = total
            if j < 4:
                first[i, j] = total

    run(short, long, 1)
    assert_array_equal(long.to_numpy()[1], np.cumsum(np.arange(1, 33)))
    assert short.to_numpy()[1].tolist() == [1, 3, 6, 10]
