"""Saved kernels that take textures and argument packs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taichi_lite as ti
from taichi_lite.math import vec2, vec4

from ..support import textures


def loaded(module, folder):
    module.save(folder)
    return ti.aot.load(folder)


@ti.kernel
def paint(t: ti.types.rw_texture(2, fmt=ti.Format.rg8)):
    for i, j in t:
        t.store([i, j], vec4(i, j, 0, 0) / 7)


@ti.kernel
def sample(t: ti.types.texture(2), at: ti.types.ndarray(vec2, 1), out: ti.types.ndarray(vec4, 1)):
    for i in at:
        out[i] = t.sample_lod(at[i], 0.0)


def test_a_saved_kernel_samples_any_format_and_checks_the_one_it_writes(tmp_path):
    image, other = ti.Texture(ti.Format.rg8, (5, 20)), ti.Texture(ti.Format.rgba16f, (2, 3))
    module = ti.aot.Module()
    module.add_kernel(paint, template_args={"t": image})
    module.add_kernel(sample)
    saved = loaded(module, tmp_path)

    saved.paint(image)
    expected = textures.rounded(ti.Format.rg8, np.moveaxis(np.indices((5, 20)), 0, -1) / 7)
    assert_allclose(image.to_numpy(), expected, rtol=1e-6)
    rng = np.random.default_rng(0)
    other.from_numpy(rng.random((2, 3, 4)))
    (grey := ti.Texture(ti.Format.r16, (4, 4))).from_numpy(rng.random((4, 4)))
    at, out = rng.uniform(-1, 2, (50, 2)).astype(np.float32), np.zeros((50, 4), np.float32)
    for texture in (image, other, grey):
        saved.sample(texture, at, out)
        assert_allclose(out, textures.sampled(texture.to_numpy(), at), atol=1e-5)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="format mismatch"):
        saved.paint(other)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="must be a texture"):
        saved.sample(image.to_numpy(), at, out)


def test_a_saved_kernel_and_its_gradient_take_packs(tmp_path):
    inner = ti.types.argpack(scale=ti.f32, x=ti.types.ndarray())
    outer = ti.types.argpack(inner=inner, y=ti.types.ndarray(ti.f32, 1))

    @ti.kernel
    def run(p: outer, shift: ti.f32 = 1.0):
        for i in p.y:
            p.y[i] = p.inner.scale * p.inner.x[i] + shift

    pack = outer(inner(3, np.float32([1, 2])), np.zeros(2, np.float32))
    module = ti.aot.Module()
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"'p\.inner\.x' .* needs a dtype"):
        module.add_kernel(run)
    module.add_kernel(run, template_args={"p": pack})
    module.add_kernel(run.grad, template_args={"p.inner.x": pack.inner.x})
    saved = loaded(module, tmp_path)
    saved.run(pack)
    assert pack.y.tolist() == [4, 7]
    gradient = np.zeros(2, np.float32)
    saved.run_grad(pack, p_inner_x_grad=gradient, p_y_grad=np.ones(2, np.float32))
    assert gradient.tolist() == [3, 3]
