"""Runs Dear ImGui for one window: feeds it the user's input, and turns its output into draws."""

from __future__ import annotations

import ctypes
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base import extras
from taichi_lite._gui.events import WHEEL_NOTCH, Event, EventType
from taichi_lite.ui._draws import Draw, Frame
from taichi_lite.ui._exclusive import exclusive
from taichi_lite.ui._input import Input

_VERTEX = np.dtype([("pixel_and_atlas", np.float32, 4), ("colour", np.uint8, 4)])
_BUTTONS = {"LMB": 0, "RMB": 1, "MMB": 2}
_MODIFIERS = {"Control": "MOD_CTRL", "Shift": "MOD_SHIFT", "Alt": "MOD_ALT"}
# Any other key is KEY_ and its own name in capitals.
_KEYS = {
    " ": "SPACE",
    "Return": "ENTER",
    **{name: f"{name.upper()}_ARROW" for name in ("Left", "Right", "Up", "Down")},
}


def _copy_from(address: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(ctypes.string_at(address, count * dtype.itemsize), dtype)


class Panels:
    """Dear ImGui is loaded for the first widget. Its frame starts with each frame's first."""

    def __init__(self, frame: Frame, user: Input) -> None:
        self._frame, self._user = frame, user
        self._module: Any = None
        self._context: Any = None
        self._is_collecting = self._ran_this_frame = False
        # Whether the program reads frames between widgets. Ending Dear ImGui's frame for such a
        # read would make it drop the widget that the user is dragging.
        self._splits_frames = self._has_finished_a_frame = False
        self._open_panels: list[str] = []
        self._start_time = time.perf_counter()
        self._atlases: dict[int, NDArray[np.uint8]] = {}
        self._atlas_count = 0
        self._last_draws: list[Draw] = []

    def _activate(self) -> Any:
        """Makes this window's context the current one, and gives its input and output."""
        if self._context is not None:
            self._module.set_current_context(self._context)
            return self._module.get_io()
        imgui = self._module = extras.require("slimgui.imgui", "a panel of ti.ui")
        self._context = imgui.create_context()
        weakref.finalize(self, imgui.destroy_context, self._context).atexit = False
        io = self._activate()
        io.ini_filename = None
        io.config_debug_highlight_id_conflicts = False
        io.backend_flags |= imgui.BackendFlags.RENDERER_HAS_TEXTURES
        io.backend_flags |= imgui.BackendFlags.RENDERER_HAS_VTX_OFFSET
        return io

    def _ready(self) -> Any:
        """The library, ready to take a widget."""
        io = self._activate()
        if not self._is_collecting:
            self._splits_frames |= self._ran_this_frame and self._has_finished_a_frame
            now = time.perf_counter()
            io.display_size, io.delta_time = self._frame.size, max(now - self._start_time, 1e-6)
            self._module.new_frame()
            self._start_time = now
            self._is_collecting = self._ran_this_frame = True
            self._user.panel_has_mouse = io.want_capture_mouse
            self._user.panel_has_keys = io.want_text_input
            if self._frame.has_ended:
                self._frame.panels = []
        return self._module

    @exclusive()
    def widget(self, kind: str, *arguments: object) -> Any:
        """Calls the function of this name in Dear ImGui."""
        return getattr(self._ready(), kind)(*arguments)

    @exclusive()
    def begin(self, name: str, place: tuple[float, float], extent: tuple[float, float]) -> None:
        if name in self._open_panels:
            # An interrupt cut its last frame short, or the program never ends it.
            self._end_open_panels()
            self._render()
            self._frame.panels, self._ran_this_frame = [], False
        imgui = self._ready()
        # Dear ImGui keeps whole pixels in 16 bits.
        place, extent = (np.multiply([place, extent], self._frame.size)).clip(-3e4, 3e4).tolist()
        imgui.set_next_window_pos(tuple(place), imgui.Cond.ONCE)
        imgui.set_next_window_size(tuple(extent), imgui.Cond.ONCE)
        imgui.begin(name)
        self._open_panels.append(name)

    @exclusive()
    def end(self) -> None:
        if self._open_panels:
            self._ready().end()
            self._open_panels.pop()
        else:
            warnings.warn("gui.end() has no gui.begin() before it", RuntimeWarning, stacklevel=4)

    @exclusive()
    def receive(self, event: Event) -> None:
        if self._context is None:
            return
        io, keys = self._activate(), self._module.Key
        is_down = event.type is EventType.Press
        width, height = self._frame.size
        if event.key == "Wheel":
            io.add_mouse_wheel_event(-event.delta[0] / WHEEL_NOTCH, event.delta[1] / WHEEL_NOTCH)
        elif event.key == "Motion" or event.key in _BUTTONS:
            x, y = event.pos
            io.add_mouse_pos_event(round(x * width), round((1 - y) * height) - 1)
            if event.key in _BUTTONS:
                io.add_mouse_button_event(_BUTTONS[event.key], is_down)
        else:
            name = _MODIFIERS.get(event.key.partition("_")[0])
            name = name or f"KEY_{_KEYS.get(event.key, event.key.upper())}"
            if name in keys.__members__:
                io.add_key_event(keys[name], is_down)
            if event.text and event.text.isprintable():
                io.add_input_characters_utf8(event.text)

    def _end_open_panels(self) -> None:
        while self._open_panels:
            self.end()

    def _render(self) -> None:
        self._activate()
        self._is_collecting = False
        self._module.render()
        earlier = [] if self._frame.panels is self._last_draws else self._frame.panels
        self._last_draws = list(self._draws(self._module.get_draw_data()))
        self._frame.panels = earlier + self._last_draws
        self._frame.is_rendered = False

    @exclusive()
    def prepare_read(self) -> None:
        """Adds the widgets so far to the frame or, if more are to come, those of the last frame."""
        if self._is_collecting and (self._open_panels or self._splits_frames):
            self._frame.panels, self._frame.is_rendered = self._last_draws, False
        elif self._is_collecting:
            self._render()

    @exclusive()
    def finish_frame(self) -> None:
        if self._context is not None and not self._ran_this_frame:
            self._ready()  # uses up its input, and lets go of the mouse
        unended = self._open_panels.copy()
        self._end_open_panels()
        if self._is_collecting:
            self._render()
        self._ran_this_frame, self._has_finished_a_frame = False, True
        if unended:
            message = f"the panel {unended[-1]!r} has a gui.begin() but no gui.end()"
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _update_atlases(self, textures: list[Any]) -> None:
        status = self._module.TextureStatus
        for texture in textures:
            if texture.status == status.WANT_CREATE:
                self._atlas_count += 1
                texture.set_tex_id(self._atlas_count)
            if texture.status in (status.WANT_CREATE, status.WANT_UPDATES):
                pixels = np.array(texture.get_pixels(), np.uint8)
                self._atlases[texture.get_tex_id()] = pixels.reshape(texture.height, -1, 4)
                texture.set_status(status.OK)
            elif texture.status == status.WANT_DESTROY and texture.unused_frames:
                del self._atlases[texture.get_tex_id()]
                texture.set_tex_id(0)
                texture.set_status(status.DESTROYED)

    def _draws(self, data: Any) -> Iterator[Draw]:
        self._update_atlases(data.textures or [])
        index_type = np.dtype(f"u{self._module.INDEX_SIZE}")
        for layer in data.commands_lists:
            vertices = _copy_from(layer.vtx_buffer_data, layer.vtx_buffer_size, _VERTEX)
            indices = _copy_from(layer.idx_buffer_data, layer.idx_buffer_size, index_type)
            inputs = vertices["pixel_and_atlas"].copy(), vertices["colour"] / np.float32(255)
            for command in layer.commands:
                if command.elem_count:
                    own = indices[command.idx_offset :][: command.elem_count].astype(np.uint32)
                    yield Draw(
                        "panel",
                        len(own),
                        per_vertex=inputs,
                        indices=own + np.uint32(command.vtx_offset),
                        is_translucent=True,
                        texture=self._atlases[command.tex_ref.get_tex_id()],
                        clip=command.clip_rect,
                    )
