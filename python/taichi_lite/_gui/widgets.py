"""Labels, sliders and buttons, in a column at the top right of the window."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from taichi_lite._gui.canvas import Canvas
from taichi_lite._gui.events import Event, EventType

# In pixels.
_WIDTH, _HEIGHT, _MARGIN = 200, 40, 10
_PANEL, _BUTTON, _TRACK, _KNOB = 0x2A2F3A, 0x3D5A80, 0x687083, 0x7FD1FF


@dataclasses.dataclass
class Widget:
    """A label, a slider or a button of a `ti.GUI`. `value` is the number that it shows."""

    text: str
    value: float = 0.0
    limits: tuple[float, float] | None = None
    step: float = 0.0
    event_name: str | None = None


class Panel:
    def __init__(self, res: tuple[int, int]) -> None:
        self.widgets: list[Widget] = []
        self._res = res
        self._width = min(_WIDTH, res[0])
        self._track = max(self._width - 2 * _MARGIN, 1)
        self._held: Widget | None = None

    def add(self, widget: Widget) -> Widget:
        self.widgets.append(widget)
        return widget

    def _under(self, pos: tuple[float, float]) -> Widget | None:
        row = int((1 - pos[1]) * self._res[1] // _HEIGHT)
        inside = 0 <= (1 - pos[0]) * self._res[0] <= self._width and 0 <= row < len(self.widgets)
        return self.widgets[row] if inside else None

    def handle(self, event: Event) -> Event | None:
        """What the program gets to see of the event. A click on a widget goes no further."""
        is_click = event.key == "LMB"
        if is_click and event.type is EventType.Press:
            self._held = self._under(event.pos)
        held = self._held
        if held is None or not (is_click or event.key == "Motion"):
            return event
        if held.limits is not None:
            low, high = held.limits
            along = (event.pos[0] - 1) * self._res[0] + self._width - _MARGIN
            rise = along / self._track * (high - low)
            if held.step and along < self._track:
                rise = round(rise / held.step) * held.step
            held.value = float(min(max(low + rise, low), high))
        if event.type is EventType.Release:
            self._held = None
            if held.event_name is not None and self._under(event.pos) is held:
                return dataclasses.replace(event, type=EventType.Press, key=held.event_name)
        return None

    def draw(self, canvas: Canvas) -> None:
        width, height = self._res
        for row, widget in enumerate(self.widgets):

            def at(x: float, y: float, top: int = height - row * _HEIGHT) -> tuple[float, float]:
                return (width - self._width + x) / width, (top - y) / height

            self._draw_one(canvas, widget, at)

    def _draw_one(
        self, canvas: Canvas, widget: Widget, at: Callable[[float, float], tuple[float, float]]
    ) -> None:
        """`at` gives the point that is so many pixels from the widget's top left corner."""
        is_button = widget.event_name is not None
        right, bottom = self._width, _HEIGHT - 1
        corners = [at(right, 0), at(0, bottom)]
        canvas.triangles(
            [at(0, 0)] * 2, [at(right, bottom)] * 2, corners, _BUTTON if is_button else _PANEL
        )
        caption = widget.text if is_button else f"{widget.text}: {widget.value:.4g}"
        canvas.text(caption, at(_MARGIN, 4 if widget.limits else 11), font_size=16)
        if widget.limits is not None:
            low, high = widget.limits
            share = min(max((widget.value - low) / ((high - low) or 1), 0), 1)
            canvas.line(at(_MARGIN, 29), at(_MARGIN + self._track, 29), 2, _TRACK)
            canvas.circle(at(_MARGIN + share * self._track, 29), _KNOB, 6)
