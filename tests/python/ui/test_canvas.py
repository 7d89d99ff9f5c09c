import numpy as np
import pytest

import taichi_lite as ti

from .pictures import (
    BLUE,
    CENTRES,
    GREEN,
    HEIGHT,
    RED,
    SIZE,
    WHITE,
    WIDTH,
    assert_matches,
    rectangle,
    rgb,
)

pytestmark = pytest.mark.backend("cpu")
EVERYTHING = [(0, 0), (2, 0), (0, 2)]


def test_the_background_stays_from_frame_to_frame(window, canvas):
    assert (window.get_image_buffer_as_numpy() == (0, 0, 0, 1)).all()
    canvas.set_background_color((0.2, 0.4, 0.6))
    window.show()
    assert_matches(rgb(window), (0.2, 0.4, 0.6), levels=0.01)


def test_circles_are_round_with_radii_in_heights(window, canvas):
    centres, radii, colours = [(0.2, 0.3), (0.7, 0.6), (0.8, 0.7)], [0.1, 0.3, 0.15], np.eye(3)
    canvas.circles(centres, 1, per_vertex_color=colours, per_vertex_radius=radii)
    expected = np.zeros((*SIZE, 3))
    for centre, radius, colour in zip(centres, radii, colours, strict=True):
        distances = np.linalg.norm(CENTRES - np.multiply(centre, SIZE), axis=2)
        expected[distances <= radius * HEIGHT] = colour
    assert_matches(rgb(window), expected, 2)


@pytest.mark.parametrize("end", [(0.9, 0.2), (0.1, 0.9), (0.83, 0.77), (-3, 0.5)])
def test_a_line_is_a_rectangle_with_its_width_in_heights(window, canvas, end):
    canvas.lines([(0.1, 0.2), end], 0.08, color=RED)
    assert_matches(rgb(window)[:, :, 0], rectangle((15, 20), np.multiply(end, SIZE), 8), 2)


def test_indexed_lines_blend_the_colours_of_their_ends(window, canvas):
    canvas.lines([(1, 0.5), (9, 9), (0, 0.5)], 1, [2, 0], per_vertex_color=[GREEN, BLUE, RED])
    x = CENTRES[:, :, 0] / WIDTH
    assert_matches(rgb(window), np.dstack([1 - x, x, 0 * x]))


@pytest.mark.parametrize("indices", [None, [2, 1, 0], [[0, 1, 2]], [0, 1, 2, 0]])
def test_a_triangle_of_either_winding_blends_its_corners(window, canvas, indices):
    canvas.triangles([(0, 0), (1, 0), (0, 1)], indices=indices, per_vertex_color=np.eye(3))
    x, y = np.moveaxis(CENTRES / SIZE, 2, 0)
    assert_matches(rgb(window), np.dstack([1 - x - y, x, y]) * (x + y < 1)[:, :, None])


def test_each_call_covers_those_before_it(window, canvas):
    canvas.circles([(0.5, 0.5)], 0.4, RED)
    canvas.triangles(EVERYTHING, GREEN)
    canvas.circles([(0.5, 0.5)], 0.1, BLUE)
    np.testing.assert_array_equal(rgb(window)[[50, 75], 50], [GREEN, BLUE])


def test_shapes_that_are_nowhere_are_skipped(window, canvas):
    nowhere = [(np.nan, 0.5), (0.5, 0.5), (np.inf, 0.2)]
    canvas.circles(nowhere[::2], 0.1, RED)
    canvas.lines(nowhere, 0.1, [0, 1, 1, 1, 1, 2], RED)
    canvas.triangles([nowhere[0], (0, 0), (1, 0)], RED)
    canvas.circles(np.empty((0, 2)), 0.1)
    canvas.lines([], 0.1)
    canvas.triangles(EVERYTHING, indices=[])
    assert not rgb(window).any()


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8", ">f4"])
@pytest.mark.parametrize("channels", [None, 1, 2, 3, 4])
@pytest.mark.parametrize("is_alone", [True, False])
def test_an_image_of_the_window_s_size_is_exact(window, canvas, dtype, channels, is_alone):
    levels = np.random.default_rng(0).integers(0, 256, (*SIZE, channels or 1))
    white = np.iinfo(dtype).max if dtype[0] == "u" else 1
    image = (levels * white / 255).astype(dtype)
    canvas.set_image(image if channels else image[:, :, 0])
    if not is_alone:  # an image alone does not go through the GPU
        canvas.circles([(9, 9)], 0.1)
    expected = np.zeros((*SIZE, 4)) + (0, 0, 0, 1)
    expected[:, :, : 3 if levels.shape[2] == 1 else channels] = levels / 255
    assert_matches(window.get_image_buffer_as_numpy(), expected, levels=0.01)


def test_an_image_is_clipped_and_a_nan_is_black(window, canvas):
    canvas.set_image(np.full((*SIZE, 3), (-4, np.inf, np.nan)))
    assert (rgb(window) == GREEN).all()


def test_a_smaller_image_is_stretched_smoothly(window, canvas):
    canvas.set_image(np.array([[RED, BLUE], [(0, 0, 0), BLUE]], float))
    x, y = np.moveaxis((2 * CENTRES / SIZE - 0.5).clip(0, 1), 2, 0)
    assert_matches(rgb(window), np.dstack([(1 - x) * (1 - y), 0 * x, y]), levels=3)


def test_a_contour_uses_the_named_colour_map(window, canvas):
    pytest.importorskip("matplotlib")
    ramp = CENTRES[:, :, :1] / WIDTH
    canvas.contour(2 * ramp[:, :, 0], "gray")
    assert_matches(rgb(window), (2 * ramp).clip(0, 1), levels=2)
    heights = 40 * ramp[:, :, 0] - 7
    heights[3, 4] = np.nan
    canvas.contour(heights, "gray", normalize=True)
    assert_matches(rgb(window), (ramp - ramp.min()) / np.ptp(ramp), 1, levels=2)
    with pytest.raises(ValueError, match="plasm"):
        canvas.contour(heights, "plasm")


def test_arrows_start_on_the_grid_and_the_longest_has_the_scale(window, canvas):
    vectors = ti.Vector.field(2, ti.f32, (11, 11))
    vectors[2, 4], vectors[6, 2], vectors[8, 8] = (8, 0), (0, 4), (np.nan, 1)
    vectors[3, 3] = 1, 1  # between the samples
    canvas.vector_field(vectors, 2, scale=0.4, width=0.02, color=WHITE)
    drawn = rgb(window)[:, :, 0] > 0
    shafts = rectangle((30, 40), (90, 40), 2) | rectangle((90, 20), (90, 40), 2)
    assert drawn[shafts].all()
    barbs = np.linalg.norm(CENTRES[drawn & ~shafts] - (90, 40), axis=1)
    assert 9 < barbs.max() < 12


@pytest.mark.parametrize(
    ("fmt", "texel", "colour"),
    [(ti.Format.rgba8, [0.2, 0.4, 0.6, 1], (0.2, 0.4, 0.6)), (ti.Format.r32f, [1], RED)],
)
def test_a_texture_is_shown_as_a_kernel_reads_it(window, canvas, fmt, texel, colour):
    texels, expected = np.zeros((*SIZE, len(texel))), np.zeros((*SIZE, 3))
    texels[:10, 5:], expected[:10, 5:] = texel, colour
    texture = ti.Texture(fmt, SIZE)
    texture.from_numpy(texels)
    canvas.set_image(texture)
    assert_matches(rgb(window), expected)
    with pytest.raises(ValueError, match="2 dimensions"):
        canvas.set_image(ti.Texture(fmt, 4))
