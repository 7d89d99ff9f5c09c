"""Widgets that nobody touches. test_real_window.py has a user."""

import numpy as np
import pytest

import taichi_lite as ti

from .pictures import SIZE, WHITE, rgb

pytestmark = pytest.mark.backend("cpu")


@pytest.fixture
def gui(window):
    return window.get_gui()


def extent(mask):
    return [np.flatnonzero(mask.any(axis=axis))[[0, -1]].tolist() for axis in (1, 0)]


def test_a_panel_is_placed_from_the_top_left_and_covers_the_canvas(window, canvas, gui):
    with gui.sub_window("Title", 0.2, 0.1, 0.6, 0.6):
        gui.text("MMMM", color=(0, 1, 0))
    canvas.triangles([(0, 0), (2, 0), (0, 2)], WHITE)
    picture = rgb(window)
    assert extent((picture < 1).any(axis=2)) == [[30, 119], [30, 89]]
    assert (picture == (0, 1, 0)).all(axis=2).sum() > 40


def test_long_text_stays_inside_its_panel(window, gui):
    with gui.sub_window("", -0.2, 0, 0.6, 3):
        gui.text("100%s \0 \udcff é 水 " * 9)
    assert extent(rgb(window).any(axis=2)) == [[0, 59], [0, 99]]


def test_untouched_widgets_give_back_their_values(gui):
    with gui.sub_window("Values", 0, 0, 1, 9) as panel:
        assert panel.slider_float("a", 0.1, 0, 1) == 0.1
        assert panel.slider_float("b", np.float32(5), 0, 1) == 5
        assert panel.slider_int("c", 2**40, 0, 3) == 2**40
        assert panel.checkbox("d", 1) is True
        assert panel.color_edit_3("e", ti.Vector([0.1, 0.2, 0.3])) == (0.1, 0.2, 0.3)
        assert panel.button("") is False
        assert panel.slider_float("", 0.5, -np.inf, np.inf) == 0.5
        assert panel.slider_int("", 7, -(2**31), 2**31 - 1) == 7


def test_a_panel_lasts_one_frame(window, gui):
    for end_frame in (lambda: window.get_canvas().set_background_color((0, 0, 0)), window.show):
        with gui.sub_window("Once", 0, 0, 1, 1):
            pass
        assert rgb(window).any()
        end_frame()
        assert not rgb(window).any()


def test_a_frame_can_be_saved_from_inside_a_panel(window, gui):
    pictures = []
    for _ in range(3):
        with gui.sub_window("Tools", 0, 0, 1, 1):
            gui.button("Save")
            pictures.append(rgb(window))
        pictures.append(rgb(window))
        window.show()
    assert pictures[-1].any()
    np.testing.assert_array_equal(pictures[-2], pictures[-1])


def test_each_window_has_panels_of_its_own(window, gui):
    with ti.ui.Window("other", SIZE, show_window=False) as other:
        with gui.sub_window("Same", 0, 0, 0.4, 1), other.GUI.sub_window("Same", 0.6, 0, 0.4, 1):
            gui.text("left")
        assert extent(rgb(other).any(axis=2))[0] == [90, 149]
    del other
    assert extent(rgb(window).any(axis=2))[0] == [0, 59]


def test_misuse_is_reported_and_the_next_frame_is_whole(window, gui):
    with pytest.warns(RuntimeWarning, match="no gui.begin") as caught:
        gui.end()
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="maximum must be one finite number"):
        gui.slider_float("wide", 0, 0, np.nan)
    gui.begin("Open", 0, 0, 1, 1)
    with pytest.warns(RuntimeWarning, match="'Open' has a gui.begin"):
        window.show()
    with gui.sub_window("Next", 0, 0, 0.4, 1):
        pass
    assert extent(rgb(window).any(axis=2))[0] == [0, 59]
