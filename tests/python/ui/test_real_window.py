"""A program with a camera and a panel in a real window, and a user who works it."""

import time

import numpy as np
import pytest

import taichi_lite as ti

from ..support.virtual_display import click_close_button, focus_window_at, send, virtual_display

pytestmark = pytest.mark.backend("cpu")
SIZE = WIDTH, HEIGHT = 400, 300


@pytest.fixture(scope="module")
def display():
    with virtual_display(WIDTH, HEIGHT) as name:
        yield name


class Program:
    """Its panel's rows are 23 pixels apart, and the first is 36 from the top."""

    def __init__(self, window, camera):
        self.window, self.camera = window, camera
        self.radius, self.count, self.is_ticked, self.clicks = 0.1, 0, False, 0
        self.colour = (1, 0, 0)
        self.frame()
        self.number = focus_window_at(WIDTH - 5, HEIGHT - 5)
        self.user("")

    def draw(self):
        scene, gui = self.window.get_scene(), self.window.get_gui()
        self.camera.track_user_inputs(self.window, 0.01, hold_key=ti.ui.LMB)
        scene.set_camera(self.camera)
        scene.ambient_light((1, 1, 1))
        scene.particles([(0, -0.5, 0)], self.radius, self.colour)
        self.window.get_canvas().scene(scene)
        with gui.sub_window("Controls", 0, 0, 0.6, 0.5):
            self.radius = gui.slider_float("radius", self.radius, 0.1, 0.3)
            self.count = gui.slider_int("count", self.count, 0, 4)
            self.is_ticked = gui.checkbox("ticked", self.is_ticked)
            self.clicks += gui.button("Click")
            self.colour = gui.color_edit_3("colour", self.colour)

    def frame(self):
        self.draw()
        self.window.show()

    def picture(self):
        self.draw()
        picture = self.window.get_image_buffer_as_numpy()[:, :, :3]
        self.window.show()
        return picture

    def user(self, *steps):
        """Runs until each step has arrived, which a last key marks. Gives the keys pressed."""
        for step in steps:
            send(f"{step} key F9")
            deadline = time.monotonic() + 60
            while not any(e.key == "F9" for e in self.window.get_events(ti.ui.RELEASE)):
                assert time.monotonic() < deadline
                self.frame()
            for _ in range(8):  # a panel takes one change of a button in each frame
                self.frame()
        return [e.key for e in self.window.get_events(ti.ui.PRESS) if e.key != "F9"]


@pytest.fixture
def program(display, camera):
    with ti.ui.Window("under test", SIZE, pos=(0, 0)) as window:
        yield Program(window, camera)


def heading(camera):
    return (camera.curr_lookat - camera.curr_position).to_numpy()


def test_a_user_drags_the_camera_moves_a_slider_and_closes_the_window(program):
    def ball():
        return np.argwhere((program.picture() == (1, 0, 0)).all(axis=2)[:, : HEIGHT // 2])

    before = ball()
    program.user(
        "mousemove 300 200 mousedown 1", "mousemove 340 215", "mouseup 1", "mousemove 1 290"
    )
    # A tenth of the width turns it right by 0.2, and a twentieth of the height down by 0.1.
    turned = np.sin(0.2) * np.cos(0.1), -np.sin(0.1), -np.cos(0.2) * np.cos(0.1)
    np.testing.assert_allclose(heading(program.camera), turned, atol=1e-6)
    shift = ball().mean(axis=0) - before.mean(axis=0)
    assert shift[0] < -60
    assert shift[1] > 30

    small = len(ball())
    program.user("mousemove 16 36 mousedown 1", "mousemove 86 40")
    assert program.radius == pytest.approx(0.2, abs=0.005)
    program.user("mousemove 390 250", "mouseup 1")
    assert program.radius == pytest.approx(0.3)
    assert len(ball()) > 5 * small
    np.testing.assert_allclose(heading(program.camera), turned, atol=1e-6)

    assert program.window.running
    click_close_button(program.number)
    deadline = time.monotonic() + 60
    while program.window.running:
        assert time.monotonic() < deadline
        program.frame()


def test_a_slider_works_in_a_program_that_reads_frames_between_panels(program, monkeypatch):
    draw = program.draw

    def draw_read_and_draw():
        draw()
        program.window.get_image_buffer_as_numpy()
        with program.window.get_gui().sub_window("Later", 0.7, 0.7, 0.3, 0.2):
            pass

    monkeypatch.setattr(program, "draw", draw_read_and_draw)
    program.user("")  # a new panel takes the focus
    program.user("mousemove 16 36 mousedown 1", "mousemove 390 40", "mouseup 1")
    assert program.radius == pytest.approx(0.3)


def test_the_screen_shows_the_frame_whatever_its_alpha(program, display):
    from PIL import ImageGrab

    image = np.random.default_rng(0).integers(0, 256, (*SIZE, 4), np.uint8)
    for _ in range(3):
        program.window.get_canvas().set_image(image)
        program.window.show()
    np.testing.assert_array_equal(ImageGrab.grab(xdisplay=display), np.rot90(image[:, :, :3]))


def test_the_other_widgets_take_clicks_and_typing(program):
    program.user("mousemove 120 59 click 1", "mousemove 16 82 click 1", "mousemove 20 105 click 1")
    assert (program.count, program.is_ticked, program.clicks) == (3, True, 1)
    program.user("mousemove 75 128 keydown ctrl click 1", "keyup ctrl", "key 5 1", "key Return")
    assert program.colour == pytest.approx((1, 0.2, 0))


@pytest.mark.parametrize(
    ("key", "direction"), {"w": (0, 0, -1), "a": (-1, 0, 0), "e": (0, 1, 0)}.items()
)
def test_keys_fly_the_camera(program, key, direction):
    program.user(f"keydown {key}", f"keyup {key}")
    moved = program.camera.curr_position.to_numpy() - (0, 0, 3)
    np.testing.assert_allclose(moved / np.linalg.norm(moved), direction, atol=1e-3)


def test_keys_and_buttons_have_taichi_s_names(program):
    ui, window = ti.ui, program.window
    keys = program.user("key r 7 space Escape Left Shift_L Caps_Lock Caps_Lock click 3")
    assert keys == ["r", "7", ui.SPACE, ui.ESCAPE, ui.LEFT, ui.SHIFT, *[ui.CAPSLOCK] * 2, ui.RMB]
    program.user("keydown Control_L mousemove 300 74 mousedown 2")
    assert window.is_pressed("x", ui.CTRL)
    assert window.is_pressed(ui.MMB)
    assert window.get_cursor_pos() == (0.75, 0.75)
    program.user("keyup Control_L mouseup 2 click 4")
    assert not window.is_pressed(ui.CTRL, ui.MMB)
    assert window.get_events(ui.MOTION)[-1].delta == (0, 120)


def test_get_event_takes_one_and_leaves_the_others(program):
    window, deadline = program.window, time.monotonic() + 60
    send("key x y")
    while not (window.get_event(ti.ui.RELEASE) and window.event.key == "y"):
        assert time.monotonic() < deadline
    assert [(e.key, e.action) for e in window.get_events()] == [("x", "Press"), ("y", "Press")]


def test_the_frame_follows_the_window_s_size(program):
    program.user(f"windowsize {program.number} 330 210")
    assert program.window.get_window_shape() == (330, 210)
    assert program.picture().shape == (330, 210, 3)


def test_a_ti_gui_beside_it_gets_only_its_own_events(program):
    with ti.GUI("other", 50) as gui:
        gui.show()
        send(f"windowfocus {program.number}")
        assert program.user("key x") == ["x"]
        assert not gui.get_event(gui.PRESS)
