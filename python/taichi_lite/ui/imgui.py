"""Panels of widgets, which a program declares anew in each frame."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from taichi_lite.ui import _arguments
from taichi_lite.ui._panels import Panels

# Dear ImGui's sliders take half the range of their type.
_WIDEST_INT, _WIDEST_FLOAT = 2**30 - 1, 1.7e38


def _string(text: object) -> str:
    """C strings end at a NUL, and UTF-8 has no lone surrogates."""
    return str(text).replace("\0", " ").encode(errors="replace").decode()


def _label(text: object) -> str:
    """A label is also an identity, which must not be empty."""
    return _string(text) or "##"


def _limit(given: Any, name: str, widest: float) -> float:
    return _arguments.number(
        np.clip(_arguments.numbers(given, name).astype(float), -widest, widest), name
    )


class Gui:
    """Panels of widgets over a window. `Window.get_gui` gives one.

    Call each widget's method in every frame: it takes the present value, and returns the new one.
    Two widgets of one panel need different texts. A suffix that starts with "##" is not shown, so
    it can tell them apart.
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
        self._panels.begin(_label(name), (x, y), (width, height))

    def end(self) -> None:
        """Ends the panel that `begin` started."""
        self._panels.end()

    def text(self, text: str, color: Any = None) -> None:
        """Shows a line of text."""
        if color is None:
            self._panels.widget("text", _string(text))
        else:
            rgba = (*_arguments.colour(color).tolist(), 1.0)
            self._panels.widget("text_colored", rgba, _string(text))

    def button(self, text: str) -> bool:
        """Says whether it has just been clicked."""
        return bool(self._panels.widget("button", _label(text)))

    def checkbox(self, text: str, old_value: bool) -> bool:
        """Says whether it is ticked."""
        return bool(self._panels.widget("checkbox", _label(text), bool(old_value))[1])

    def slider_int(self, text: str, old_value: int, minimum: int, maximum: int) -> int:
        """Lets the user choose an integer."""
        low = int(_limit(minimum, "minimum", _WIDEST_INT))
        high = int(_limit(maximum, "maximum", _WIDEST_INT))
        shown = int(_limit(old_value, "old_value", 2**31 - 1))
        is_changed, value = self._panels.widget("slider_int", _label(text), shown, low, high)
        return int(value if is_changed else old_value)

    def slider_float(self, text: str, old_value: float, minimum: float, maximum: float) -> float:
        """Lets the user choose a number. Until then, the value keeps all its digits."""
        low = _limit(minimum, "minimum", _WIDEST_FLOAT)
        high = _limit(maximum, "maximum", _WIDEST_FLOAT)
        # The slider rounds to the digits that it shows, and 0.000 would be the only choice.
        digits = "%.3f" if abs(high - low) >= 0.1 else "%.4g"
        old = float(old_value)
        is_changed, value = self._panels.widget(
            "slider_float", _label(text), old, low, high, digits
        )
        return float(value) if is_changed else old

    def color_edit_3(self, text: str, old_value: Any) -> tuple[float, float, float]:
        """Lets the user choose red, green and blue."""
        old = tuple(_arguments.triple(old_value, "old_value").tolist())
        is_changed, value = self._panels.widget("color_edit3", _label(text), old)
        red, green, blue = value if is_changed else old
        return red, green, blue
