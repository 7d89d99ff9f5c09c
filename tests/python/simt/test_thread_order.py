"""Which iterations form a block, and which of a block's threads share a vector."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite.simt import block

Array = ti.types.ndarray()


@pytest.mark.parametrize("block_dim", [None, 16, 64])
@pytest.mark.parametrize("kind", ["field", "struct", "node"])
def test_a_block_is_a_tile_of_a_field_that_is_laid_out_in_tiles(block_dim, kind):
    x = ti.Struct.field({"a": ti.f32, "b": ti.i32}) if kind == "struct" else ti.field(ti.i32)
    node = ti.root.dense(ti.ij, (2, 3)).dense(ti.ij, 4)
    top, left = (0, 0) if kind == "node" else (-4, 8)
    node.place(x, offset=(top, left))
    cells = node if kind == "node" else x

    @ti.kernel
    def transpose_tiles(out: Array):
        ti.loop_config(block_dim=block_dim)
        for i, j in cells:
            tile = block.SharedArray((4, 4), ti.i32)
            tile[i % 4, j % 4] = (i - top) * 12 + j - left
            block.sync()
            out[i - top, j - left] = tile[j % 4, i % 4]

    out = np.zeros((8, 12), np.int32)
    transpose_tiles(out)
    assert_array_equal(out, np.arange(96).reshape(2, 4, 3, 4).transpose(0, 3, 2, 1).reshape(8, 12))


def test_threads_go_down_the_columns_of_a_column_major_field():
    x = ti.Vector.field(2, ti.i32, (5, 3), order="ji")

    @ti.kernel
    def number():
        for i, j in x:
            x[i, j] = ti.global_thread_idx(), block.sync_count_nonzero(1)

    number()
    assert_array_equal(x.to_numpy()[..., 0], np.arange(15).reshape(3, 5).T)
    assert_array_equal(x.to_numpy()[..., 1], 5)


def test_default_gpu_block_dim_sizes_the_blocks_that_have_no_block_dim(init):
    init(default_gpu_block_dim=256)

    @ti.kernel
    def sizes(out: Array):
        for i in range(512):
            out[0, i] = block.sync_count_nonzero(1)
        ti.loop_config(block_dim=64)
        for i in range(512):
            out[1, i] = block.sync_count_nonzero(1)

    out = np.zeros((2, 512), np.int32)
    sizes(out)
    assert_array_equal(out, np.repeat([[256], [64]], 512, axis=1))


def tiled_product(size, is_swapped):
    @ti.kernel
    def multiply(a: Array, b: Array, c: Array):
        tiles = c.shape[0] // size
        ti.loop_config(block_dim=size * size)
        for index in range(c.shape[0] ** 2):
            tile = index // (size * size)
            thread = index - tile * (size * size)
            y, x = thread // size, thread % size
            if ti.static(is_swapped):
                y, x = x, y
            i, j = tile // tiles * size + y, tile % tiles * size + x
            left = block.SharedArray((size, size), ti.f32)
            right = block.SharedArray((size, size), ti.f32)
            sums = ti.Vector([0.0, 0.0])
            for step in range(tiles):
                left[y, x], right[y, x] = a[i, step * size + x], b[step * size + y, j]
                block.sync()
                for k in range(size // 2):
                    for half in range(2):
                        sums[half] += left[y, 2 * k + half] * right[2 * k + half, x]
                block.sync()
            c[i, j] = sums.sum()

    a, b = np.random.default_rng(size).integers(0, 9, (2, 2 * size, 2 * size)).astype(np.float32)
    return multiply, (a, b, np.zeros_like(a))


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("size", [4, 12, 16, 20])
def test_threads_may_lie_along_either_axis_of_a_tile_of_any_size(size, is_swapped):
    multiply, (a, b, c) = tiled_product(size, is_swapped)
    multiply(a, b, c)
    assert_array_equal(c, a @ b)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(
    ("size", "is_swapped", "choice"),
    [(10, False, "rows of 10"), (16, True, "columns of 16"), (8, True, "columns of 8")],
)
def test_lanes_go_along_the_axis_that_gathers_nothing(size, is_swapped, choice, init):
    init(cpu_target="x86-64-v2")
    multiply, arrays = tiled_product(size, is_swapped)
    report = str(ti.inspect(multiply, *arrays))
    assert f"the lanes go along {choice}" in report
    assert "unrolled 2 times" in report
