"""Loops over sparse fields that keep their SIMD lanes, and what `ti.inspect` says of them."""

import numpy as np
import pytest

import taichi_lite as ti


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_lanes=8)
def test_lanes_that_hold_the_same_particle_take_turns():
    ids, value = ti.field(ti.i32), ti.field(ti.i32, 50)
    ti.root.dynamic(ti.i, 256, chunk_size=256).place(ids)
    order = np.random.default_rng(0).integers(1, 50, 256).astype(np.int32)
    order[40:47] = 3
    ids.from_numpy(order)

    @ti.kernel
    def visit():
        for k in ids:
            p = ids[k]
            old = value[p]
            value[p] = (old * old + k) % 1009

    expected = np.zeros(50, int)
    for k, p in enumerate(order):
        expected[p] = (expected[p] ** 2 + k) % 1009
    visit()
    assert value.to_numpy().tolist() == expected.tolist()
    assert ti.inspect(visit).loops[0].lanes == 8


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_lanes=8)
def test_a_loop_whose_elements_no_one_value_picks_runs_on_one_lane():
    ids, value = ti.field(ti.i32), ti.field(ti.i32, 50)
    ti.root.dynamic(ti.i, 64).place(ids)

    @ti.kernel
    def visit():
        for k in ids:
            p = ids[k]
            value[p] = value[p] ** 2 + value[p // 2]

    assert ti.inspect(visit).loops[0].lanes == 1


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_lanes=8)
def test_a_stencil_walks_the_tree_outside_its_lane_loop():
    given, result = ti.field(ti.f32), ti.field(ti.f32)
    blocks = ti.root.pointer(ti.ij, 8)
    blocks.dense(ti.ij, 8).place(given)
    blocks.dense(ti.ij, 8).place(result)

    @ti.kernel
    def spread():
        for i, j in given:
            result[i, j] = given[i - 1, j] + given[i, j + 1]

    before, within = ti.inspect(spread).ir_after("lower_sparse").split("lane_loop")
    assert before.count("load @tree0.node1.table") == 2
    assert ".table" not in within


def test_a_particle_looks_up_only_the_corners_of_its_stencil():
    grid, corners = ti.field(ti.f32), ti.Vector.field(2, ti.i32, 100)
    ti.root.pointer(ti.ij, 8).dense(ti.ij, 4).place(grid)
    gathered = ti.field(ti.f32, 100)

    @ti.kernel
    def gather():
        for p in corners:
            corner, total = corners[p], 0.0
            for step in ti.static(ti.grouped(ti.ndrange(3, 3))):
                total += grid[corner + step]
            gathered[p] = total

    assert ti.inspect(gather).ir_after("lower_sparse").count("load @tree0.node1.table") == 4
