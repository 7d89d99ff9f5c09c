"""A window: its frames, where they go, and the user's input."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.pickling import Unpicklable
from taichi_lite._gui import events, pictures, recording
from taichi_lite._gui.screen import Screen
from taichi_lite._gui.screens import open_screen
from taichi_lite._storage.grid import Grid, as_integers
from taichi_lite.ui import _arguments, _conversions
from taichi_lite.ui._device import device
from taichi_lite.ui._draws import Frame
from taichi_lite.ui._input import Event, Input
from taichi_lite.ui._panels import Panels
from taichi_lite.ui._renderer import Renderer
from taichi_lite.ui.canvas import Canvas
from taichi_lite.ui.imgui import Gui
from taichi_lite.ui.scene import Scene, WindowScene

_OFFSCREEN_NOTICE = "ti.ui is drawing offscreen: {}. window.save_image(path) saves a frame."


def check_ggui_availability() -> None:
    """Raises an error that says what to install, if `ti.ui` cannot draw here."""
    device()


class Window(Unpicklable):
    """A window for 2-D shapes, 3-D scenes and panels of widgets.

    It shows inline in a notebook, and draws offscreen with no display or with `show_window=False`.
    `name` is the title, `res` the width and height in pixels, and `pos` its place on the screen.
    `fps_limit` caps the frame rate, and `vsync` caps it to the screen's refresh rate too.

    Draw each frame through `get_canvas`, `get_scene` and `get_gui`, and then call `show`. `running`
    turns False when the window is closed. `event` is the last one that `get_event` took.
    """

    _instead_of_pickling = "open another"

    def __init__(
        self,
        name: str,
        res: Any,
        vsync: bool = False,
        show_window: bool = True,
        fps_limit: float = 1000,
        pos: Any = (100, 100),
    ) -> None:
        size, place = as_integers(res, "res"), as_integers(pos, "pos")
        if len(size) not in (1, 2) or min(size) < 1:
            raise ValueError(f"res must be a positive width and height, not {res!r}")
        if len(place) != 2 or max(map(abs, place)) >= 2**15:
            raise ValueError(f"pos must be an x and a y on the screen, not {pos!r}")
        self._frame = Frame((size[0], size[-1]))
        self._rate = max(_arguments.number(fps_limit, "fps_limit"), 0)
        self._renderer: Renderer | None = Renderer(self._frame.size)
        self._input = Input()
        self._panels = Panels(self._frame, self._input)
        self._canvas, self._scene = Canvas(self._frame), WindowScene(self._frame)
        self._gui = Gui(self._panels)
        self._is_hidden, self._has_shown = not show_window, False
        self.running = True
        self.event = Event()
        self._screen = Screen()
        if show_window:
            self._screen = open_screen(
                name, self._frame.size, _OFFSCREEN_NOTICE, position=place, resizable=True
            )
        # A notebook's browser could not keep up with more.
        if vsync or not self._screen.has_events:
            refresh_rate = self._screen.refresh_rate()
            self._rate = min(self._rate or refresh_rate, refresh_rate)

    def __enter__(self) -> Window:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def destroy(self) -> None:
        """Closes the window, and frees its memory on the GPU."""
        self._screen.close()
        self._screen, self._renderer, self.running = Screen(), None, False
        self._frame.clear()

    def get_canvas(self) -> Canvas:
        """The canvas that covers the window."""
        return self._canvas

    def get_scene(self) -> Scene:
        """The window's 3-D scene, which `canvas.scene(scene)` draws."""
        return self._scene

    def get_gui(self) -> Gui:
        """The window's panels."""
        return self._gui

    @property
    def GUI(self) -> Gui:
        """Taichi's older name for `get_gui()`."""
        return self._gui

    def get_window_shape(self) -> tuple[int, int]:
        """The width and the height in pixels, which the user may change."""
        return self._frame.size

    def _open_renderer(self) -> Renderer:
        if self._renderer is None:
            raise RuntimeError("this window has been destroyed; make another")
        return self._renderer

    def _rendered(self) -> Renderer:
        renderer = self._open_renderer()
        self._panels.prepare_read()
        if not self._frame.is_rendered:
            renderer.render(self._frame)
            self._frame.is_rendered = True
        self._frame.has_ended = not self._has_shown
        return renderer

    def _pixels(self) -> NDArray[np.uint8]:
        """Rows of BGRA from the top."""
        return self._rendered().colours.read()[:, :, None].view(np.uint8)

    def _begin_read(self, kind: str) -> None:
        """Where reads end frames, a second of one kind means a frame in which nothing was drawn."""
        if self._is_hidden and self._frame.has_ended and kind in self._frame.reads:
            self._frame.clear()
        self._frame.reads.add(kind)

    def _film(self) -> None:
        if not self._frame.is_filmed:
            self._frame.is_filmed = True
            recording.add_frame(self, lambda: self._pixels()[:, :, 2::-1])

    def _film_if_never_shown(self) -> None:
        """Taichi's programs do not call `show` on a hidden window, and only take its pictures."""
        if self._is_hidden and not self._has_shown:
            self._film()

    def show(self) -> None:
        """Shows the frame and starts an empty one. A frame that nobody sees is not rendered."""
        self._open_renderer()
        self._has_shown = True
        try:
            self._panels.finish_frame()
            if self._screen.is_visible:
                self._screen.present_bgra(self._pixels())
            self._film()
        finally:
            self._frame.clear()
            self._scene._drop_lights()
        self._screen.keep_pace(self._rate)
        self._poll()
        self._frame.size = self._screen.size() or self._frame.size

    def save_image(self, filename: str | os.PathLike[str]) -> None:
        """Saves the frame as .png, .jpg or .bmp. Call it before `show`, which empties the frame."""
        self._begin_read("file")
        pictures.save(self._pixels().take([2, 1, 0, 3], axis=2), filename)
        self._film_if_never_shown()

    def get_image_buffer_as_numpy(self) -> NDArray[np.float32]:
        """The frame as RGBA from 0 to 1, with shape (width, height, 4)."""
        self._begin_read("colours")
        rows = self._rendered().colours.read()
        image = np.empty((*self._frame.size, 4), np.float32)
        _conversions.unpack_pixels(image, rows)
        self._film_if_never_shown()
        return image

    def get_depth_buffer_as_numpy(self) -> NDArray[np.float32]:
        """Depths of shape (width, height): 1 at `z_near`, and 0 at `z_far` or where nothing is."""
        self._begin_read("depths")
        return self._rendered().depths.read().view(np.float32)[::-1].T.copy()

    def get_depth_buffer(self, depth: Any) -> None:
        """Copies the depths into a field, an ndarray or a NumPy array of the window's shape."""
        if not isinstance(depth, (Grid, np.ndarray)):
            raise TypeError(f"depth must be a field or an array, not {type(depth).__name__}")
        if tuple(depth.shape) != self._frame.size:
            raise ValueError(f"depth has shape {depth.shape}, but the window {self._frame.size}")
        if not (depth.dtype.is_float if isinstance(depth, Grid) else depth.dtype.kind == "f"):
            raise TypeError(f"depth must hold floats, not {depth.dtype}")
        if isinstance(depth, Grid):
            depth.from_numpy(self.get_depth_buffer_as_numpy())
        else:
            depth[...] = self.get_depth_buffer_as_numpy()

    def _poll(self) -> None:
        for event in self._screen.poll():
            if event.key == events.CLOSE:
                self.running = False
            else:
                self._input.receive(event)
                self._panels.receive(event)

    def get_events(self, tag: str | None = None) -> list[Event]:
        """Takes the events of `PRESS`, `RELEASE` or `MOTION`. With no tag, the first two."""
        self._poll()
        return self._input.take(tag)

    def get_event(self, tag: str | None = None) -> bool:
        """Takes the first event that `get_events(tag)` would, and says whether there was one.

        That event is then in `window.event`.
        """
        self._poll()
        taken = self._input.take(tag, 1)
        if taken:
            self.event = taken[0]
        return bool(taken)

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of these keys or mouse buttons is down."""
        return any(key in self._input.held for key in keys)

    def get_cursor_pos(self) -> tuple[float, float]:
        """The pointer, from (0, 0) at the bottom left to (1, 1)."""
        return self._input.cursor
