"""Shows on stderr how many frames are done."""

from __future__ import annotations

import sys

_BAR_WIDTH = 40
_FRAMES_PER_LINE = 100  # in a log, where the total is unknown


class Progress:
    """One line that is redrawn on a terminal, and a few lines in a log."""

    def __init__(self, total: int | None) -> None:
        self._total = total
        self._stream = sys.stderr  # a program that is filmed may redirect its own
        self._is_line_open = False

    def show(self, done: int) -> None:
        if total := self._total:
            text = f"[{'#' * (_BAR_WIDTH * done // total):.<{_BAR_WIDTH}}] {done}/{total}"
            is_milestone = 10 * done // total > 10 * (done - 1) // total
        else:
            text, is_milestone = f"Frame {done}", done == 1 or done % _FRAMES_PER_LINE == 0
        if self._stream.isatty():
            self._is_line_open = done != total
            print(f"\r{text}", end="" if self._is_line_open else "\n", file=self._stream)
        elif is_milestone:
            print(text, file=self._stream)

    def say(self, text: str) -> None:
        """Prints a line of its own, below the bar."""
        print("\n" * self._is_line_open + text, file=self._stream)
        self._is_line_open = False
