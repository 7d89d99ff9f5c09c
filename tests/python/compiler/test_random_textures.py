"""Random formats, shapes and patterns of access, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti
from taichi_lite.math import vec4

from ..support import textures
from ..support.fuzzing.targets import SEEDS, cpu_choices


def kernel_for(fmt, rank):
    @ti.kernel
    def run(
        target: ti.types.rw_texture(rank, fmt=fmt),
        source: ti.types.texture(rank),
        values: ti.types.ndarray(vec4),
        at: ti.types.ndarray(ti.types.vector(rank, ti.f32)),
        shift: ti.types.vector(rank, ti.i32),
        fetched: ti.types.ndarray(vec4),
        sampled: ti.types.ndarray(vec4),
    ):
        for index in ti.grouped(values):
            target.store(index + shift, values[index])
        for index in ti.grouped(values):
            fetched[index] = source.fetch(index - shift, 0)
            if at[index][0] < 1:
                sampled[index] = source.sample_lod(at[index], 0.0)
            else:
                sampled[index] = source.fetch(ti.cast(at[index] * 2, ti.i32), 0)

    return run


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 3, 1)])
def test_textures_agree_with_numpy(seed, init, arch):
    rng = np.random.default_rng(seed)
    fmt, rank = textures.FORMATS[rng.integers(len(textures.FORMATS))], int(rng.integers(1, 4))
    shape, space = (tuple(rng.integers(1, [4, 6, 45][-rank:]).tolist()) for _ in range(2))
    shift = rng.integers(-2, 3, rank)
    # Multiples of 1/8 lie far from the points at which sRGB rounds the other way.
    values = (rng.integers(-2, 11, (*space, 4)) / 8 * rng.choice([1, 1, 100])).astype(np.float32)
    at = rng.uniform(-2, 3, (*space, rank)).astype(np.float32)

    texels = np.zeros((*shape, textures.channel_count(fmt)))
    indices = np.moveaxis(np.indices(space), 0, -1)
    inside = ((indices + shift >= 0) & (indices + shift < shape)).all(axis=-1)
    texels[tuple((indices + shift)[inside].T)] = textures.rounded(fmt, values[inside])
    nearest = textures.fetched(texels, (at * 2).astype(int))
    expected = np.where(at[..., :1] < 1, textures.sampled(texels, at), nearest)

    for options in cpu_choices(seed) if arch == ti.cpu else [{}]:
        init(**options, debug=seed % 5 == 0)
        texture, (fetched, sampled) = ti.Texture(fmt, shape), np.zeros((2, *space, 4), np.float32)
        kernel_for(fmt, rank)(texture, texture, values, at, shift, fetched, sampled)
        assert_allclose(texture.to_numpy(), texels, rtol=2e-6)
        assert_allclose(fetched, textures.fetched(texels, indices - shift), rtol=2e-6)
        assert_allclose(sampled, expected, atol=2e-5 * max(abs(texels).max(), 1))
