import os
import subprocess
import sys

import numpy as np
import pytest

import taichi_lite as ti

from ..support.notebook import pretend_notebook

# Drawing has a CPU runtime of its own, so only what reads a field runs on every backend.
on_cpu = pytest.mark.backend("cpu")
SIZE = (64, 48)


@pytest.fixture
def gui():
    return ti.GUI("test", SIZE, show_gui=False)


def red(gui):
    return gui.get_image()[:, :, 0]


def test_a_field_is_shown_and_saved_with_its_origin_at_the_bottom_left(gui, tmp_path):
    from PIL import Image

    colours = np.random.default_rng(0).integers(0, 256, (*SIZE, 3))
    field = ti.Vector.field(3, ti.f32, SIZE)
    field.from_numpy(colours / 255)
    gui.set_image(field)
    gui.show(tmp_path / "frame.png")
    with Image.open(tmp_path / "frame.png") as saved:
        np.testing.assert_array_equal(saved, np.rot90(colours))
    assert gui.frame == 1
    assert not red(gui).any()


@on_cpu
@pytest.mark.parametrize(
    ("pixel", "expected"),
    [
        (np.float64(0.25), [0.25, 0.25, 0.25]),
        (np.uint8([51, 255]), [0.2, 1, 0]),
        (np.uint16([0, 65535, 13107, 65535]), [0, 1, 0.2]),
    ],
)
def test_images_of_each_type_and_depth(gui, pixel, expected):
    gui.set_image(np.broadcast_to(pixel, SIZE + pixel.shape))
    np.testing.assert_allclose(gui.get_image()[5, 7, :3], expected, atol=1e-6)


@on_cpu
def test_circles_have_their_place_area_and_order(gui):
    centres = np.array([[0.25, 0.5], [0.75, 0.5], [0.75, 0.5]])
    gui.circles(centres, [10, 8, 3], palette=[0xFF0000, 0x00FF00], palette_indices=[0, 0, 1])
    left = red(gui)[:32]
    # The edge fades over the last pixel of the radius.
    assert left.sum() == pytest.approx(np.pi * 9.5**2, rel=0.01)
    np.testing.assert_allclose(
        np.tensordot(np.indices(left.shape), left) / left.sum(), (16, 24), 1e-4
    )
    np.testing.assert_allclose(gui.get_image()[[48, 54], 24, :2], [[0, 1], [1, 0]])


@on_cpu
@pytest.mark.parametrize("end", [(0.9, 0.8), (0.2, 0.9), (0.21, -3), (-1, 0.3), (0.2, 0.3)])
def test_a_line_covers_the_pixels_near_it(gui, end):
    gui.line((0.2, 0.3), end, radius=3)
    a, b = np.multiply((0.2, 0.3), SIZE), np.multiply(end, SIZE)
    offsets = np.indices(SIZE).transpose(1, 2, 0) + 0.5 - a
    along = np.clip(offsets @ (b - a) / max((b - a) @ (b - a), 1e-9), 0, 1)
    distance = np.linalg.norm(offsets - along[..., None] * (b - a), axis=2)
    np.testing.assert_allclose(red(gui), np.clip(3 - distance, 0, 1), atol=1e-3)


@on_cpu
def test_triangles_of_either_winding_tile_a_rectangle(gui):
    gui.triangle((0.25, 0.25), (0.75, 0.25), (0.75, 0.75))
    gui.triangle(ti.Vector([0.25, 0.25]), (0.25, 0.75), (0.75, 0.75))
    expected = np.zeros(SIZE)
    expected[16:48, 12:36] = 1
    np.testing.assert_array_equal(red(gui), expected)


@on_cpu
@pytest.mark.parametrize(
    ("draw", "box"),
    [
        (lambda gui: gui.rect((0.25, 0.75), (0.5, 0.25)), [15, 11, 32, 36]),
        (lambda gui: gui.arrow((0.125, 0.5), (0.75, 0)), [8, 19, 56, 29]),
        (lambda gui: gui.point_field(np.full((2, 2), 2)), [15, 11, 49, 37]),
        (lambda gui: gui.vector_field(np.full((10, 10, 2), (3, 0))), [16, 9, 63, 39]),
        (lambda gui: gui.text("HH", (0.25, 0.75), font_size=22), [17, 16, 43, 29]),
    ],
)
def test_shapes_fill_their_bounding_boxes(gui, draw, box):
    draw(gui)
    lit = np.argwhere(red(gui) > 0.3)
    np.testing.assert_allclose([*lit.min(axis=0), *lit.max(axis=0)], box, atol=2)


@on_cpu
def test_a_contour_brightens_with_the_value(gui):
    gui.contour(np.array([[5.0, 5], [9, 9]]), normalize=True)
    brightness = gui.get_image()[:, 0, :3] @ (0.3, 0.6, 0.1)
    assert (np.diff(brightness) > 0).all()


@on_cpu
def test_shapes_that_are_far_away_or_not_numbers_draw_nothing(gui):
    points = np.array([[np.nan, 0.5], [np.inf, 0.5], [0.5, -1e30], [7, 7]])
    gui.circles(points, 5)
    gui.lines(points, points + 1)
    gui.triangles(points, points + (1, 0), points + (0, 1))
    gui.circles(np.empty((0, 2)))
    gui.text("x", points[0])
    assert not red(gui).any()


@on_cpu
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gui: gui.set_image(np.zeros((48, 64))), "the GUI has"),
        (lambda gui: gui.set_image(np.zeros(SIZE, int)), "not int64"),
        (lambda gui: gui.circles(np.zeros((4, 3))), "2 coordinates"),
        (lambda gui: gui.circles(np.zeros((4, 2)), radius=[1, 2]), "radius"),
        (lambda gui: gui.circles([(0, 0)], palette=[1], palette_indices=[1]), "from 0 to 0"),
        (lambda gui: gui.lines(np.zeros((4, 2)), np.zeros((3, 2))), "as many"),
        (lambda gui: gui.show("frame.unknown"), "cannot save"),
        (lambda gui: ti.GUI(res=0), "res must be"),
    ],
)
def test_bad_input_is_named_and_keeps_the_frame(gui, call, message):
    gui.clear(0xFF0000)
    with pytest.raises(ValueError, match=message):
        call(gui)
    assert red(gui).all()


@on_cpu
def test_drawing_leaves_random_numbers_alone_and_outlives_the_runtime(gui, init):
    @ti.kernel
    def draw_number() -> ti.f32:
        return ti.random()

    expected = draw_number()
    init()
    gui.circle((0.5, 0.5), radius=3)
    assert draw_number() == expected
    assert red(gui)[32, 24] == 1


@on_cpu
def test_colours_convert_both_ways():
    assert ti.rgb_to_hex((0.5, 0.2, 1.3)) == 0x7F33FF
    assert ti.hex_to_rgb(0xFF0033) == (1, 0, 0.2)
    assert ti.rgb_to_hex(np.eye(3)).tolist() == [0xFF0000, 0x00FF00, 0x0000FF]


@on_cpu
def test_without_a_display_it_says_so_once():
    program = "import taichi_lite as ti\nfor _ in 'ab': gui = ti.GUI(); gui.show(); gui.show()"
    environment = {k: v for k, v in os.environ.items() if not k.endswith("DISPLAY")}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stderr.count("offscreen") == 1


@on_cpu
def test_a_notebook_gets_one_picture_that_each_frame_replaces(monkeypatch, tmp_path):
    _, shown, updates = pretend_notebook(monkeypatch)
    gui = ti.GUI(res=8)
    for colour in (1, 2, 3):
        gui.clear(colour)
        gui.show()
    assert (len(shown), len(updates)) == (1, 2)
    (tmp_path / "last.png").write_bytes(updates[-1])
    assert (ti.tools.imread(tmp_path / "last.png") == (0, 0, 3)).all()


def test_a_frame_that_lacks_its_text_cannot_be_read(gui, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    gui.text("Nobody sees this", (0, 1))
    gui.show()
    assert not red(gui).any()
    gui.text("This would be missed", (0, 1))
    with pytest.raises(ImportError, match="drawing text needs Pillow"):
        gui.get_image()


def test_one_nan_does_not_blank_a_plot(gui):
    values = np.add.outer(np.arange(SIZE[0]), np.zeros(SIZE[1]))
    gui.contour(values, normalize=True)
    expected = red(gui)
    values[0, 0] = np.nan
    gui.contour(values + 1e12, normalize=True)
    np.testing.assert_allclose(red(gui)[1:], expected[1:], atol=1e-4)
    gui.clear()
    gui.vector_field(np.dstack([values, values]))
    assert red(gui).any()
