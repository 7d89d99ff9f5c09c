"""A real window, through pygame-ce and SDL."""

from __future__ import annotations

import os
import weakref

import numpy as np
import pygame
from numpy.typing import NDArray

from taichi_lite._gui.events import CLOSE, WHEEL_NOTCH, Event, EventType
from taichi_lite._gui.screen import USUAL_REFRESH_RATE, Screen

_BUTTONS = {1: "LMB", 2: "MMB", 3: "RMB"}
# Taichi calls keys by the names of X11.
_KEYS = {
    pygame.K_BACKSPACE: "BackSpace",
    pygame.K_CAPSLOCK: "Caps_Lock",
    pygame.K_KP_ENTER: "Return",
    pygame.K_LALT: "Alt_L",
    pygame.K_LCTRL: "Control_L",
    pygame.K_LSHIFT: "Shift_L",
    pygame.K_RALT: "Alt_R",
    pygame.K_RCTRL: "Control_R",
    pygame.K_RSHIFT: "Shift_R",
    pygame.K_SPACE: " ",
}

# SDL has one queue for all windows, so whichever polls it hands each event to its owner.
_open_windows: weakref.WeakValueDictionary[int, Window] = weakref.WeakValueDictionary()


def _key_name(key: int) -> str:
    name = _KEYS.get(key) or pygame.key.name(key)
    return name if key in _KEYS or len(name) == 1 else name.title().replace(" ", "_")


class Window(Screen):
    is_visible = has_events = True

    def __init__(
        self,
        title: str,
        res: tuple[int, int],
        *,
        fullscreen: bool = False,
        resizable: bool = False,
        position: tuple[int, int] | int = pygame.WINDOWPOS_UNDEFINED,
    ) -> None:
        pygame.display.init()
        if pygame.display.get_driver() in ("offscreen", "dummy"):
            pygame.display.quit()
            raise RuntimeError("the display cannot be opened")
        if pygame.display.get_driver() == "x11":
            # Shared memory. SDL would send each frame through OpenGL, which takes twice as long
            # where that is software.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        self._window = pygame.Window(
            title, res, position, fullscreen_desktop=fullscreen, resizable=resizable
        )
        self._id = self._window.id
        self._events: list[Event] = []
        self._cursor = (0.0, 0.0)
        _open_windows[self._id] = self

    def present(self, rows: NDArray[np.uint8]) -> None:
        self._show(pygame.image.frombuffer(rows.data, (rows.shape[1], rows.shape[0]), "RGB"))

    def present_bgra(self, rows: NDArray[np.uint8]) -> None:
        pixels = np.ascontiguousarray(rows).data
        frame = pygame.image.frombuffer(pixels, (rows.shape[1], rows.shape[0]), "BGRA")
        frame.set_alpha(None)
        self._show(frame)

    def _show(self, frame: pygame.Surface) -> None:
        surface = self._window.get_surface()
        if surface.get_size() != frame.get_size():
            frame = pygame.transform.smoothscale(frame, surface.get_size())
            frame.set_alpha(None)
        surface.blit(frame, (0, 0))
        self._window.flip()

    def refresh_rate(self) -> int:
        return max(pygame.display.get_desktop_refresh_rates(), default=0) or USUAL_REFRESH_RATE

    def size(self) -> tuple[int, int]:
        width, height = self._window.size
        return max(width, 1), max(height, 1)

    def poll(self) -> list[Event]:
        for event in pygame.event.get():
            source = getattr(event, "window", None)
            for window in list(_open_windows.values()):
                if source is window._window or event.type == pygame.QUIT:
                    window._receive(event)
        events, self._events = self._events, []
        return events

    def _receive(self, event: pygame.Event) -> None:
        if hasattr(event, "pos"):
            width, height = self._window.size
            self._cursor = event.pos[0] / width, (height - 1 - event.pos[1]) / height
        is_down = event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN)
        kind, delta = EventType.Press if is_down else EventType.Release, (0, 0)
        if event.type in (pygame.KEYDOWN, pygame.KEYUP):
            key = _key_name(event.key)
        elif event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
            key = _BUTTONS.get(event.button, "")
        elif event.type == pygame.MOUSEMOTION:
            kind, key = EventType.Move, "Motion"
        elif event.type == pygame.MOUSEWHEEL:
            kind, key = EventType.Move, "Wheel"
            delta = WHEEL_NOTCH * event.x, WHEEL_NOTCH * event.y
        elif event.type in (pygame.WINDOWCLOSE, pygame.QUIT):
            kind, key = EventType.Press, CLOSE
        else:
            return
        if key:
            text = event.unicode if event.type == pygame.KEYDOWN else ""
            self._events.append(Event(kind, key, self._cursor, delta, text=text))

    def close(self) -> None:
        del _open_windows[self._id]
        self._window.destroy()
