"""A real window on a private X server, driven by xdotool."""

import time

import numpy as np
import pytest

import taichi_lite as ti

from ..support.virtual_display import focus_window_at, send, virtual_display

pytestmark = pytest.mark.backend("cpu")
SIZE = WIDTH, HEIGHT = 400, 300


@pytest.fixture(scope="module")
def display():
    with virtual_display(WIDTH, HEIGHT) as name:
        yield name


@pytest.fixture
def gui(display):
    with ti.GUI("under test", SIZE) as window:
        window.show()
        focus_window_at(5, 5)
        events_until_marker(window)
        yield window


def events_until_marker(gui, *filters):
    """The events sent so far. A last key marks their end, since they arrive in order."""
    send("key F9")
    seen, deadline = [], time.monotonic() + 60
    marker = (gui.RELEASE, "F9")
    while time.monotonic() < deadline:
        gui.show()
        for event in gui.get_events(*filters, *([marker] if filters else [])):
            if (event.type, event.key) == marker:
                return [event for event in seen if event.key != "F9"]
            seen.append(event)
    raise TimeoutError(f"the marker did not arrive after {seen}")


def test_the_screen_shows_the_frame(gui, display):
    from PIL import ImageGrab

    image = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    for _ in range(3):
        gui.set_image(image)
        gui.show()
    np.testing.assert_array_equal(ImageGrab.grab(xdisplay=display), np.rot90(image))


def test_keys_have_taichi_s_names(gui):
    send("key a 7 space Escape Left Return Tab BackSpace")
    keys = [event.key for event in events_until_marker(gui, gui.PRESS)]
    assert keys == ["a", "7", gui.SPACE, gui.ESCAPE, gui.LEFT, gui.RETURN, gui.TAB, gui.BACKSPACE]


def test_a_key_is_pressed_until_it_is_released(gui):
    send("keydown Shift_L key w")
    (event,) = events_until_marker(gui, (gui.PRESS, "w"))
    assert event.modifier == [gui.SHIFT]
    assert gui.is_pressed("x", gui.SHIFT)
    assert not gui.is_pressed("w")
    send("keyup Shift_L")
    events_until_marker(gui)
    assert not gui.is_pressed(gui.SHIFT)


def test_the_mouse_moves_clicks_and_scrolls(gui):
    send("mousemove 100 74 click 3 click 4")
    click, wheel = events_until_marker(gui, gui.PRESS, gui.WHEEL)
    assert (click.key, click.pos) == (gui.RMB, (0.25, 0.75))
    assert (wheel.type, wheel.delta) == (gui.MOTION, (0, 120))
    assert gui.get_cursor_pos() == (0.25, 0.75)


def test_widgets_take_the_clicks_on_them(gui):
    slider, okay = gui.slider("size", 10, 20, step=2), gui.button("OK")
    send("mousemove 220 29 mousedown 1 mousemove 322 100 mouseup 1 mousemove 300 60 click 1")
    assert [event.key for event in events_until_marker(gui, gui.PRESS)] == [okay]
    assert slider.value == 16


def test_closing_the_window_ends_even_an_endless_loop(gui):
    import pygame

    pygame.event.post(pygame.Event(pygame.QUIT))
    assert gui.get_event(gui.EXIT)
    assert not gui.running
    gui.show()
    with pytest.raises(RuntimeError, match="window was closed"):
        gui.show()
