"""`ti.GUI` itself: frames, the event queue and widgets, on top of a canvas."""

from __future__ import annotations

import collections
import os
import time
from collections.abc import Iterator
from typing import Any

from taichi_lite._base.pickling import Unpicklable
from taichi_lite._gui import events, pictures, recording
from taichi_lite._gui.canvas import Canvas
from taichi_lite._gui.events import EventType
from taichi_lite._gui.screen import Screen
from taichi_lite._gui.screens import open_screen
from taichi_lite._gui.widgets import Panel, Widget
from taichi_lite._storage.grid import as_integers

_OFFSCREEN_NOTICE = "ti.GUI is drawing offscreen: {}. gui.show(path) saves a frame."


class GUI(Canvas, Unpicklable):
    """A window for 2-D pictures. It shows inline in a notebook, and is offscreen with no display.

    `name` is the title, and `res` the size in pixels: one number, or a width and a height. With
    `show_gui=False` no window opens. Positions run from (0, 0) at the bottom left to (1, 1) at the
    top right. Radii and font sizes are in pixels, and colours are 0xRRGGBB.

    `running` turns False when the window is closed, and `frame` counts the calls of `show`.
    `event` is the last one that `get_event` took. `fps_limit` caps the frame rate, at first to 60.

    ```python
    gui = ti.GUI("Ball", res=(320, 240))
    while gui.running and gui.frame < 10:
        gui.circle((gui.frame / 10, 0.5), color=0xFF8800, radius=8)
        gui.show()
    ```
    """

    _instead_of_pickling = "open another"

    Event = events.Event
    MOTION, PRESS, RELEASE = EventType.Move, EventType.Press, EventType.Release
    SHIFT, CTRL, ALT, CAPSLOCK = "Shift", "Control", "Alt", "Caps_Lock"
    ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
    UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
    LMB, MMB, RMB, MOVE, WHEEL = "LMB", "MMB", "RMB", "Motion", "Wheel"
    EXIT = events.CLOSE

    def __init__(
        self,
        name: str = "Taichi",
        res: Any = 512,
        background_color: int = 0,
        show_gui: bool = True,
        fullscreen: bool = False,
        fast_gui: bool = False,
    ) -> None:
        size = as_integers(res, "res")
        if len(size) not in (1, 2) or min(size) < 1:
            raise ValueError(f"res must be a positive size or a width and a height, not {res!r}")
        super().__init__((size[0], size[-1]), background_color)
        self.name = name
        self.fast_gui = fast_gui
        self.running = True
        self.frame = 0
        self.fps_limit: float | None = 60
        self.event: events.Event | Any = None
        self.key_pressed: set[str] = set()
        self._queue: collections.deque[events.Event] = collections.deque(maxlen=events.QUEUE_LENGTH)
        self._cursor = (0.0, 0.0)
        self._panel = Panel(self.res)
        self._was_closed = False
        self._frames_since_closed = 0
        show_gui = _switch("TI_GUI_SHOW", show_gui)
        fullscreen = _switch("TI_GUI_FULLSCREEN", fullscreen)
        self._screen = Screen()
        if show_gui:
            self._screen = open_screen(name, self.res, _OFFSCREEN_NOTICE, fullscreen=fullscreen)

    def __enter__(self) -> GUI:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the window, and sets `running` to False."""
        self._screen.close()
        self._screen = Screen()
        self.running = False

    def show(self, file: str | os.PathLike[str] | None = None) -> None:
        """Shows the frame, saves it if given a path, and clears the canvas for the next."""
        is_closed = self._was_closed and not self.running
        self._frames_since_closed = self._frames_since_closed + 1 if is_closed else 0
        # The frame under way when the window closes may finish. A `while True` loop ends here.
        if self._frames_since_closed > 1:
            raise RuntimeError("the window was closed; loop on `while gui.running` to end quietly")
        if self._screen.is_visible or file is not None or recording.is_active():
            self._panel.draw(self)
            rows = self._rows()
            if file is not None:
                pictures.save(rows, file)
            self._screen.present(rows)
            recording.add_frame(self, lambda: rows)
        self._screen.keep_pace(self.fps_limit)
        self._poll()
        self.frame += 1
        self.clear()

    def _poll(self) -> None:
        for raw in self._screen.poll():
            self._cursor = raw.pos
            if raw.key == self.EXIT:
                self.running = False
                self._was_closed = True
            if (event := self._panel.handle(raw)) is not None:
                self._queue.append(event)

    def has_key_event(self) -> bool:
        """Whether an event is waiting to be taken."""
        if not self._queue:
            self._poll()
        return bool(self._queue)

    def get_key_event(self) -> events.Event:
        """Takes the next event, waiting for it if there is a window."""
        while not self.has_key_event():
            if not self._screen.has_events:
                raise RuntimeError("there is no window, so no event can come")
            time.sleep(0.005)
        event = self._queue.popleft()
        if event.type is self.RELEASE:
            self.key_pressed.discard(event.key)
        elif event.type is self.PRESS and not self._is_momentary(event.key):
            self.key_pressed.add(event.key)
        event.modifier = [key for key in (self.SHIFT, self.CTRL, self.ALT) if self.is_pressed(key)]
        return event

    def _is_momentary(self, key: str) -> bool:
        return key == self.EXIT or any(key == w.event_name for w in self._panel.widgets)

    def get_events(self, *e_filter: Any) -> Iterator[events.Event]:
        """Takes every waiting event, and yields those of a type, a key or a (type, key) given."""
        while self.has_key_event():
            event = self.get_key_event()
            if events.matches(event, e_filter):
                yield event

    def get_event(self, *e_filter: Any) -> bool:
        """Takes events until one matches, as for `get_events`, and says whether one did.

        That event is then in `gui.event`.
        """
        for event in self.get_events(*e_filter):
            self.event = event
            return True
        return False

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of the keys is down, going by the events taken so far."""
        return any(key + side in self.key_pressed for key in keys for side in ("", "_L", "_R"))

    def get_cursor_pos(self) -> tuple[float, float]:
        """Where the mouse is, from (0, 0) at the bottom left to (1, 1) at the top right."""
        return self._cursor

    def label(self, text: str) -> Widget:
        """Adds a label that shows a number. Set the `value` of the widget that it returns."""
        return self._panel.add(Widget(text))

    def slider(self, text: str, minimum: float, maximum: float, step: float = 1) -> Widget:
        """Adds a slider. The `value` of the widget that it returns starts at `minimum`."""
        if not minimum <= maximum:
            raise ValueError(f"a slider cannot run from {minimum} to {maximum}")
        # A step as long as the track would leave nothing to choose, as the default does on [0, 1].
        step = step if step < maximum - minimum else 0
        return self._panel.add(Widget(text, float(minimum), (minimum, maximum), step))

    def button(self, text: str, event_name: str | None = None) -> str:
        """Adds a button, and gives the key of the `PRESS` event that a click on it sends."""
        key = event_name or f"WidgetButton_{text}"
        self._panel.add(Widget(text, event_name=key))
        return key


def _switch(variable: str, default: bool) -> bool:
    text = os.environ.get(variable, "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"{variable} must be 0 or 1, not {text!r}")
    return text == "1" if text else default
