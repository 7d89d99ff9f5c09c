"""Textures inside kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti
from taichi_lite.math import ivec2, vec2, vec4

from ..support import textures

Image = ti.types.texture(num_dimensions=2)
Floats = ti.types.rw_texture(num_dimensions=2, fmt=ti.Format.r32f, lod=0)
Texels = ti.types.ndarray(vec4, 1)


def filled(fmt, shape):
    texture = ti.Texture(fmt, shape)
    values = np.random.default_rng(0).random((*shape, textures.channel_count(fmt)), np.float32)
    texture.from_numpy(values)
    return texture, textures.rounded(fmt, values)


@ti.kernel
def sample(texture: Image, at: ti.types.ndarray(vec2, 1), out: Texels):
    for i in out:
        out[i] = texture.sample_lod(at[i], 0.0)


def samples(texture, at):
    out = np.zeros((len(at), 4), np.float32)
    sample(texture, np.array(at, np.float32), out)
    return out


def test_a_kernel_takes_a_texture_beside_an_array():
    @ti.kernel
    def paint(t: Floats, a: ti.types.ndarray(ndim=2)):
        for i, j in ti.ndrange(5, 3):
            t.store(ti.Vector([i, j]), ti.Vector([a[i, j], 0.0, 0.0, 0.0]))

    @ti.kernel
    def read(t: Image, a: ti.types.ndarray(ndim=2)):
        for i, j in a:
            a[i, j] = t.fetch(ti.Vector([i, j]), 0).x

    texture = ti.Texture(ti.Format.r32f, (5, 3))
    start, out = np.arange(15, dtype=np.float32).reshape(5, 3), np.zeros((5, 3), np.float32)
    paint(texture, start)
    read(texture, out)
    assert_array_equal(out, start)


def test_sampling_is_linear_between_centres_and_repeats():
    texture = ti.Texture(ti.Format.r32f, (4, 1))
    texture.from_numpy([[1], [2], [4], [8]])
    at = [(u, 0.5) for u in (0.125, 0.25, 0, 1, -0.125, 1.5, -1e-9)]
    assert samples(texture, at).tolist() == [[r, 0, 0, 1] for r in (1, 1.5, 4.5, 4.5, 8, 3, 4.5)]


def test_one_trace_reads_every_format(schedule):
    at = np.random.default_rng(1).uniform(-2, 2, (100, 2)).astype(np.float32)
    for fmt in (ti.Format.r8, ti.Format.rg16f, ti.Format.rgb32f, ti.Format.rgba8):
        texture, texels = filled(fmt, (7, 5))
        assert_allclose(samples(texture, at), textures.sampled(texels, at), atol=1e-5)


@pytest.mark.parametrize("debug", [False, True])
def test_no_coordinate_reaches_outside_the_texture(debug, init, schedule):
    init(debug=debug)
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 1 - 2.0**-24, 0.3]
    at = np.array([(u, v) for u in wild for v in wild])
    texture, texels = filled(ti.Format.rg32f, (3, 5))
    out, is_finite = samples(texture, at), np.isfinite(at).all(axis=1)
    assert np.isnan(out[~is_finite, :2]).all()
    assert_allclose(out[is_finite], textures.sampled(texels, at[is_finite] % 1), atol=1e-5)


@pytest.mark.init(debug=True)
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_a_texel_outside_reads_as_zero_and_is_not_written(dtype):
    @ti.kernel
    def run(t: Floats, at: ti.types.ndarray(ti.types.vector(2), 1), out: Texels):
        for i in out:
            out[i] = t.load(at[i])
        for i in out:
            t.store(at[i], vec4(7.0))

    limits = np.iinfo(dtype)
    outside = [limits.max, limits.min or 3, 3, min(2**32 + 1, limits.max)]
    at = np.array([(1, 2), *((k, 1) for k in outside), *((1, k) for k in outside)], dtype)
    texture, out = ti.Texture(ti.Format.r32f, (2, 3)), np.zeros((len(at), 4), np.float32)
    texture.from_numpy(np.full((2, 3), 5))
    run(texture, at, out)
    assert out.tolist() == [[5, 0, 0, 1]] + [[0, 0, 0, 1]] * 8
    assert texture.to_numpy()[:, :, 0].tolist() == [[5, 5, 5], [5, 5, 7]]


def test_a_texture_has_one_level_of_detail():
    @ti.kernel
    def run(t: Image, level: ti.i32) -> vec2:
        return vec2(t.fetch(ivec2(0, 0), level).r, t.sample_lod(vec2(0.5), 1.0 * level).r)

    texture = ti.Texture(ti.Format.r32f, (1, 1))
    texture.from_numpy([[3]])
    assert [run(texture, level).to_list() for level in (0, 1)] == [[3, 3], [0, 3]]


@pytest.mark.parametrize("fmt", [f for f in textures.FORMATS if textures.channel_count(f) == 4])
def test_a_store_rounds_to_the_format(fmt):
    special = [0, 1, np.nan, np.inf, -np.inf, 0.5 / 255, 1.5 / 255, 1e-6, 7e4, -7e4, 5e9, -5e9]
    rng = np.random.default_rng(2)
    values = np.r_[special, rng.random(40), rng.normal(0, 200, 20)].astype(np.float32)
    values = np.repeat(values[:, None], 4, axis=1)
    texture = ti.Texture(fmt, len(values))
    texture.from_numpy(values)
    tolerance = 2e-6 if "srgb" in fmt.name else 1e-7
    assert_allclose(texture.to_numpy(), textures.rounded(fmt, values), rtol=tolerance)
    assert texture.to_numpy()[:2].tolist() == [[0] * 4, [1] * 4]


@pytest.mark.parametrize("shape", [(9,), (4, 19), (3, 4, 5)])
def test_a_loop_over_a_texture_visits_each_texel(shape, schedule):
    @ti.kernel
    def count(t: ti.types.rw_texture(len(shape), fmt=ti.Format.rg32f)):
        for index in ti.grouped(t):
            t.store(index, t.load(index) + vec4(index.sum(), t.shape[-1], 0, 0))

    texture = ti.Texture(ti.Format.rg32f, shape)
    count(texture)
    count(texture)
    assert_array_equal(texture.to_numpy()[..., 0], 2 * np.indices(shape).sum(axis=0))
    assert (texture.to_numpy()[..., 1] == 2 * shape[-1]).all()


def test_functions_and_methods_take_textures():
    @ti.func
    def first(t):
        return t.fetch([0, 0], 0).r

    @ti.func
    def twice(t: Image):
        return 2 * first(t)

    @ti.real_func
    def put(t: Floats, value: ti.f32):
        t.store(ivec2(1, 0), vec4(value))

    @ti.data_oriented
    class Painter:
        @ti.kernel
        def run(self, source: Image, target: Floats):
            put(target, twice(source) + twice(target))

    texture = ti.Texture(ti.Format.r32f, (2, 1))
    texture.from_numpy([[3], [0]])
    Painter().run(texture, target=texture)
    assert texture.to_numpy().ravel().tolist() == [3, 12]


@pytest.mark.init(default_fp=ti.f64, default_ip=ti.i64)
def test_a_texel_is_f32_whatever_the_default_types():
    @ti.kernel
    def run(t: Floats) -> float:
        t.store([0, 0], [0.1, 0, 0, 0])
        return t.sample_lod([0.5, 0.5], 0).r

    assert run(ti.Texture(ti.Format.r32f, (1, 1))) == np.float32(0.1)


@pytest.mark.backend("cpu")
@pytest.mark.init(cpu_lanes=0)
def test_sampling_takes_the_lanes():
    for fmt in (ti.Format.r32f, ti.Format.rgba8):
        arrays = np.zeros((64, 2), np.float32), np.zeros((64, 4), np.float32)
        assert ti.inspect(sample, ti.Texture(fmt, (8, 8)), *arrays).loops[0].lanes > 1


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t, w: t.store([0, 0], vec4(0)), "'t' is read-only"),
        (lambda t, w: t[0, 0], "cannot be subscripted"),
        (lambda t, w: t.grad, "cannot have a .grad"),
        (lambda t, w: t.sample_lod([0, 0], 0.0), r"vector of 2 floats, not vector\(2, i32\)"),
        (lambda t, w: t.sample_lod(0.5, 0.0), "vector of 2 floats, not f32"),
        (lambda t, w: t.fetch([0.0, 0.0], 0), "vector of 2 integers"),
        (lambda t, w: t.fetch([0, 0, 0], 0), "vector of 2 integers"),
        (lambda t, w: t.fetch([0, 0], [0, 0]), "level of detail must be a scalar"),
        (lambda t, w: w.store([0, 0], 1.0), "vector of 4 floats, not f32"),
        (lambda t, w: w.store([0, 0], [1, 2, 3, 4]), "vector of 4 floats"),
        (lambda t, w: takes_an_array(t), "must be ti.types.ndarray"),
        (lambda t, w: takes_floats(t), "must be ti.types.rw_texture"),
        (lambda t, w: takes_floats(1), "must be a texture"),
    ],
)
def test_misuse_in_a_kernel_shows_its_line(misuse, message):
    @ti.kernel
    def run(t: Image, w: Floats):
        misuse(t, w)

    texture = ti.Texture(ti.Format.r32f, (2, 2))
    with pytest.raises(ti.TaichiCompilationError, match=rf"(?s)misuse\(t, w\).*{message}"):
        run(texture, texture)


@ti.func
def takes_an_array(a: ti.types.ndarray()):
    pass


@ti.func
def takes_floats(t: Floats):
    pass


def test_every_call_checks_its_textures():
    @ti.kernel
    def run(t: Image, w: Floats, a: ti.types.ndarray()):
        pass

    good, array = ti.Texture(ti.Format.r32f, (2, 2)), ti.ndarray(ti.f32, (2, 2, 1))
    cube, small = ti.Texture(ti.Format.r32f, (2, 2, 2)), ti.Texture(ti.Format.r8, (2, 2))
    run(good, good, array)
    for arguments, message in [
        ((cube, good, array), "^TextureType dimension mismatch for argument t: expected 2, got 3"),
        (
            (good, cube, array),
            "^RWTextureType dimension mismatch for argument w: expected 2, got 3",
        ),
        ((good, small, array), "format mismatch .* expected Format.r32f, got Format.r8"),
        ((array, good, array), "'t' of run.. must be a texture, got <ti.ndarray"),
        ((array.to_numpy(), good, array), "must be a texture"),
        ((None, good, array), "must be a texture"),
        ((good, good, good), "'a' of run.. must be a ti.ndarray.*got <ti.Texture"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=message):
            run(*arguments)


def test_a_texture_reaches_a_kernel_only_as_its_own_argument():
    texture = ti.Texture(ti.Format.r32f, (2, 2))

    @ti.kernel
    def templated(t: ti.template()):
        t.fetch(ivec2(t.shape), 0)

    @ti.kernel
    def captured():
        texture.fetch(ivec2(0), 0)

    with pytest.raises(ti.TaichiCompilationError, match="annotated with ti.types.texture"):
        templated(texture)
    with pytest.raises(ti.TaichiCompilationError, match="as an argument"):
        captured()


def test_an_annotation_needs_a_rank_and_a_format():
    with pytest.raises(ti.TaichiCompilationError, match="fmt is required"):
        ti.types.rw_texture(2)
    with pytest.raises(TypeError, match="1, 2 or 3 dimensions"):
        ti.types.texture(4)
    with pytest.raises(TypeError, match="must be a ti.Format"):
        ti.types.rw_texture(2, fmt=ti.f32)


def test_the_level_of_a_fetch_may_be_a_float():
    @ti.kernel
    def run(t: Image, level: ti.f32) -> vec2:
        return vec2(t.fetch(ivec2(0, 0), 0.0).r, t.fetch(ivec2(0, 0), level).r)

    texture = ti.Texture(ti.Format.r32f, (1, 1))
    texture.from_numpy([[3.0]])
    assert [run(texture, level).to_list() for level in (0.0, 0.5, 1.0)] == [[3, 3], [3, 3], [3, 0]]
