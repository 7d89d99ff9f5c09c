"""Panels of widgets, which a program declares anew in each frame."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from taichi_lite.ui import _arguments
from taichi_lite.ui._panels import Panels

# Dear ImGui's sliders take half the range of their type.
_WIDEST_INT, _WIDEST_FLOAT = 2**30 - 1, 1.7e38


def _label(text: object) -> str:
    """C strings end at a NUL, and UTF-8 has no lone surrogates."""
    return str(text).replace("\0", " ").encode(errors="replace").decode()


def _limits(text: object, minimum: Any, maximum: Any, widest: float) -> tuple[float, float]:
    limits = _arguments.number(minimum, "minimum"), _arguments.number(maximum, "maximum")
    if max(map(abs, limits)) > widest:
        raise ValueError(f"the limits of the slider {text!r} must lie within ±{widest}")
    return limits


class Gui:
    """`Window.get_gui` gives one. A widget takes its present value, and returns its new one.

    Two widgets of one panel need different texts. What follows "##" tells them apart unseen.
    """

    def __init__(self, panels: Panels) -> None:
        self._panels = panels

    @contextlib.contextmanager
    def sub_window(
        self, name: str, x: float, y: float, width: float, height: float
    ) -> Iterator[Gui]:
        """A `with` block between `begin` and `end`."""
        self.begin(name, x, y, width, height)
        try:
            yield self
        finally:
            self.end()

    def begin(self, name: str, x: float, y: float, width: float, height: float) -> None:
        """Starts a panel. Its first place and size are shares of the window, from the top left."""
        given = {"x": x, "y": y, "width": width, "height": height}
        x, y, width, height = (_arguments.number(value, key) for key, value in given.items())
        self._panels.begin(_label(name) or "##", (x, y), (width, height))

    def end(self) -> None:
        """Ends the panel that `begin` started."""
        self._panels.end()

    def text(self, text: str, color: Any = None) -> None:
        """Shows a line of text."""
        if color is None:
            self._panels.imgui().text(_label(text))
        else:
            rgba = (*_arguments.colour(color).tolist(), 1.0)[:4]
            self._panels.imgui().text_colored(rgba, _label(text))

    def button(self, text: str) -> bool:
        """Says whether it has just been clicked."""
        return bool(self._panels.imgui().button(_label(text)))

    def checkbox(self, text: str, old_value: bool) -> bool:
        """Says whether it is ticked."""
        return bool(self._panels.imgui().checkbox(_label(text), bool(old_value))[1])

    def slider_int(self, text: str, old_value: int, minimum: int, maximum: int) -> int:
        """Lets the user choose an integer."""
        low, high = map(int, _limits(text, minimum, maximum, _WIDEST_INT))
        shown = int(min(max(_arguments.number(old_value, "old_value"), -(2**31)), 2**31 - 1))
        is_changed, value = self._panels.imgui().slider_int(_label(text), shown, low, high)
        return int(value if is_changed else old_value)

    def slider_float(self, text: str, old_value: float, minimum: float, maximum: float) -> float:
        """Lets the user choose a number. Until then, the value keeps all its digits."""
        low, high = _limits(text, minimum, maximum, _WIDEST_FLOAT)
        # The slider rounds to the digits that it shows, and 0.000 would be the only choice.
        digits = "%.3f" if abs(high - low) >= 0.1 else "%.4g"
        old = float(old_value)
        is_changed, value = self._panels.imgui().slider_float(_label(text), old, low, high, digits)
        return float(value) if is_changed else old

    def color_edit_3(self, text: str, old_value: Any) -> tuple[float, float, float]:
        """Lets the user choose red, green and blue."""
        old = tuple(_arguments.triple(old_value, "old_value").tolist())
        is_changed, value = self._panels.imgui().color_edit3(_label(text), old)
        red, green, blue = value if is_changed else old
        return red, green, blue
