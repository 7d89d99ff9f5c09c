"""Whole kernels that work tile by tile, as they are written for a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti
from taichi_lite.simt import block

from ..support.python_kernels import remarks_on

Array = ti.types.ndarray()


def tiled_product(tile):
    @ti.kernel
    def product(a: Array, b: Array, c: Array):
        tiles = c.shape[0] // tile
        ti.loop_config(block_dim=tile * tile)
        for index in range(c.shape[0] * c.shape[1]):
            number, y, x = index // tile**2, index // tile % tile, index % tile
            i, j = number // tiles * tile + y, number % tiles * tile + x
            left = block.SharedArray((tile, tile), ti.f32)
            right = block.SharedArray((tile, tile), ti.f32)
            total = 0.0
            for step in range(tiles):
                left[y, x], right[y, x] = a[i, step * tile + x], b[step * tile + y, j]
                block.sync()
                for k in range(tile):
                    total += left[y, k] * right[k, x]
                block.sync()
            c[i, j] = total

    return product


@pytest.mark.parametrize("tile", [4, 6, 8, 16, 32])
def test_a_tiled_matrix_product(tile):
    a, b, c = np.random.default_rng(tile).integers(-9, 9, (3, 2 * tile, 2 * tile)).astype("f")
    tiled_product(tile)(a, b, c)
    assert_array_equal(c, a @ b)


@pytest.mark.backend("cpu")
def test_rows_of_a_tile_share_their_loads_and_gather_nothing():
    product, arrays = tiled_product(16), np.zeros((3, 32, 32), np.float32)
    assert "run their inner loop together" in remarks_on(product, *arrays)
    assert "per_lane" not in ti.inspect(product, *arrays).lowered_ir


def test_a_rasteriser_takes_its_splats_in_batches(schedule):
    side, tile, batch = 16, 8, 64
    rng = np.random.default_rng(0)
    splats = rng.random((300, 4), np.float32) * np.float32([side, side, 0.05, 1])
    ranges = np.int32([0, 0, 70, 128, 300])

    @ti.kernel
    def render(splats: ti.types.ndarray(ti.math.vec4), ranges: Array, image: Array):
        ti.loop_config(block_dim=batch)
        for number, t in ti.ndrange(4, batch):
            pixel = ti.Vector([number // 2 * tile + t // tile, number % 2 * tile + t % tile])
            near = block.SharedArray(batch, ti.math.vec4)
            colour, light, end = 0.0, 1.0, ranges[number + 1]
            for first in range(ranges[number], end, batch):
                if block.sync_all_nonzero(light < 0.01):
                    break
                if first + t < end:
                    near[t] = splats[first + t]
                block.sync()
                for k in range(min(batch, end - first)):
                    if light < 0.01:
                        break
                    alpha = 0.5 * ti.exp(-near[k].z * (pixel - near[k].xy).norm_sqr())
                    colour += light * alpha * near[k].w
                    light *= 1 - alpha
            image[pixel] = colour

    image, expected = np.ones((2, side, side), np.float32)
    render(splats, ranges, image)
    for i, j in np.ndindex(side, side):
        number = i // tile * 2 + j // tile
        own = splats[ranges[number] : ranges[number + 1]].astype(float)
        alpha = 0.5 * np.exp(-own[:, 2] * ((own[:, :2] - [i, j]) ** 2).sum(1))
        light = np.cumprod([1, *(1 - alpha)])[:-1]
        expected[i, j] = (light * alpha * own[:, 3])[light >= 0.01].sum()
    assert_allclose(image, expected, atol=1e-5)
