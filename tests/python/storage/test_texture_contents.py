"""Making, filling and reading a texture from Python."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taichi_lite as ti

from ..support import textures


def grid_of(values, kind=ti.ndarray):
    dtype = getattr(ti, f"{values.dtype.kind}{8 * values.itemsize}")
    element = ti.types.vector(values.shape[2], dtype) if values.ndim == 3 else dtype
    grid = kind(element, values.shape[:2])
    grid.from_numpy(values)
    return grid


def test_the_formats_have_taichis_numbers():
    assert [int(fmt) for fmt in ti.Format] == list(range(44))
    assert (ti.Format.rgba8, ti.Format.r16f, ti.Format.r32f) == (3, 25, 37)
    assert f"{ti.Format.r8}" == str(ti.Format.r8) == "Format.r8"


def test_a_texture_of_any_colour_format_starts_as_zeros():
    for fmt in textures.FORMATS:
        texture = ti.Texture(fmt, (3, 2))
        assert (texture.fmt, texture.shape, texture.num_dims) == (fmt, (3, 2), 2)
        assert_array_equal(texture.to_numpy(), np.zeros((3, 2, textures.channel_count(fmt))))


@pytest.mark.parametrize("name", ["unknown", "depth16", "depth24stencil8", "depth32f"])
def test_the_other_formats_are_refused_by_name(name):
    with pytest.raises(NotImplementedError, match=f"Format.{name}"):
        ti.Texture(ti.Format[name], (2, 2))


@pytest.mark.parametrize("shape", [(), (0, 2), (2, -1), (2, 2, 2, 2), (2**24 + 1,)])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(ValueError, match="1, 2 or 3 extents"):
        ti.Texture(ti.Format.r8, shape)


def test_a_texture_that_no_memory_holds_is_refused():
    with pytest.raises(MemoryError):
        ti.Texture(ti.Format.rgba8, (2**24,) * 3)


@pytest.mark.parametrize(
    ("kind", "method"), [(ti.ndarray, "from_ndarray"), (ti.field, "from_field")]
)
@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_x_varies_fastest_in_the_scalars_of_a_grid(kind, method, shape):
    values = np.arange(12, dtype=np.float32)
    texture = ti.Texture(ti.Format.rg32f, (3, 2))
    getattr(texture, method)(grid_of(values.reshape(*shape, 2), kind))
    assert_array_equal(texture.to_numpy(), values.reshape(2, 3, 2).swapaxes(0, 1))


def texels_of(grid, fmt, shape):
    texture = ti.Texture(fmt, shape)
    texture.from_field(grid)
    return texture.to_numpy()


def test_a_field_is_read_in_the_order_of_its_layout():
    values = np.arange(16, dtype=np.float32)
    by_columns = ti.field(ti.f32, (8, 2), order="ji", offset=(-3, 5))
    blocked = ti.field(ti.f32)
    ti.root.dense(ti.ij, 2).dense(ti.ij, 2).place(blocked)
    planes = ti.Vector.field(2, ti.f32, (2, 4), layout=ti.Layout.SOA)
    sparse = ti.field(ti.f32)
    ti.root.pointer(ti.ij, 2).dense(ti.ij, 2).place(sparse)
    for field, shape, order in [
        (by_columns, (8, 2), values.reshape(8, 2).T),
        (blocked, (4, 4), values.reshape(2, 2, 2, 2).swapaxes(1, 2)),
        (planes, (2, 4, 2), values.reshape(8, 2).T),
        (sparse, (4, 4), values),
    ]:
        field.from_numpy(values.reshape(shape))
        assert_array_equal(texels_of(field, ti.Format.r32f, (16,))[:, 0], order.ravel())
    assert_array_equal(
        texels_of(planes.get_scalar_field(1), ti.Format.r32f, (8,))[:, 0], values[1::2]
    )


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (3, 5)])
@pytest.mark.parametrize(("fmt", "dtype"), [("r32f", "f4"), ("r32f", "f8"), ("r16u", "u2")])
def test_a_larger_source_is_cropped(shape, fmt, dtype):
    values = np.arange(np.prod(shape), dtype=dtype)
    texels = texels_of(grid_of(values.reshape(shape), ti.field), ti.Format[fmt], (3, 2))
    assert_array_equal(texels[:, :, 0], values.reshape(shape[::-1]).T[:3, :2])


CODES = np.arange(0, 256, 16, dtype=np.uint8).reshape(2, 2, 4)
LIGHT = np.dstack([textures.from_srgb(CODES[..., :3] / 255), CODES[..., 3] / 255])


@pytest.mark.parametrize(
    ("fmt", "given", "expected"),
    [
        (ti.Format.rgba8, CODES, CODES / 255),
        (ti.Format.rgba8, CODES.view(np.uint32)[..., 0], CODES / 255),
        (ti.Format.rgba8, CODES / 255, CODES / 255),
        (ti.Format.bgra8, CODES, CODES[..., [2, 1, 0, 3]] / 255),
        (ti.Format.rgba8srgb, CODES, LIGHT),
        (ti.Format.rgba8u, CODES, CODES),
        (ti.Format.rgba8i, CODES, CODES.view(np.int8)),
        (ti.Format.rg16, CODES, CODES.view(np.uint16) / 65535),
        (ti.Format.rgba16f, CODES.astype(np.float16), CODES),
        (ti.Format.r32f, CODES.astype(np.float32), CODES[0, 0].reshape(2, 2, 1)),
    ],
)
def test_floats_are_converted_and_all_else_is_the_formats_bytes(fmt, given, expected):
    texture = ti.Texture(fmt, (2, 2))
    texture.from_ndarray(grid_of(given))
    assert_allclose(texture.to_numpy(), expected.swapaxes(0, 1), rtol=2e-6)


def test_a_source_that_does_not_fit_is_refused():
    texture = ti.Texture(ti.Format.rgba32f, (2, 2))
    with pytest.raises(ValueError, match="takes 16 floats or 64 bytes"):
        texture.from_field(ti.Vector.field(3, ti.f32, (2, 2)))
    with pytest.raises(TypeError, match="goes to from_numpy"):
        texture.from_ndarray(np.zeros((2, 2, 4)))
    with pytest.raises(ValueError, match=r"shape \(2, 2, 4\)"):
        texture.from_numpy(np.zeros((2, 2)))
    with pytest.raises(TypeError, match="real numbers"):
        texture.from_numpy(np.zeros((2, 2, 4), complex))


def test_an_image_comes_back_unchanged():
    pillow = pytest.importorskip("PIL.Image")
    rows = np.random.default_rng(0).permutation(768).astype(np.uint8).reshape(8, 32, 3)
    texture = ti.Texture(ti.Format.rgba8, (32, 8))
    texture.from_image(pillow.fromarray(rows).convert("RGBA"))
    assert_allclose(texture.to_numpy()[1, 2], [*rows[2, -2] / 255, 0], rtol=1e-6)
    assert_array_equal(texture.to_image(), rows)
    with pytest.raises(ValueError, match=r"size \(8, 32\)"):
        ti.Texture(ti.Format.rgba8, (8, 32)).from_image(pillow.fromarray(rows))
    with pytest.raises(TypeError, match="2-D texture of ti.Format.rgba8"):
        ti.Texture(ti.Format.r32f, (32, 8)).to_image()


def test_a_copy_has_texels_of_its_own():
    texture = ti.Texture(ti.Format.r32f, 2)
    texture.from_numpy([1, 2])
    other = copy.deepcopy(texture)
    texture.from_numpy([3, 4])
    assert other.to_numpy().tolist() == [[1], [2]]


def test_formats_and_annotations_can_be_pickled():
    annotation = pickle.loads(pickle.dumps(ti.types.rw_texture(3, fmt=ti.Format.rg16)))
    assert (annotation.num_dimensions, annotation.fmt) == (3, ti.Format.rg16)


def test_a_texture_ends_with_its_runtime(init):
    @ti.kernel
    def run(t: ti.types.texture(1)):
        pass

    texture = ti.Texture(ti.Format.r8, 4)
    init()
    for use in (texture.to_numpy, lambda: texture.from_numpy([0] * 4), lambda: run(texture)):
        with pytest.raises(Exception, match=r"ti\.init"):
            use()
