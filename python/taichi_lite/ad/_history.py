"""A tape's steps, with copies of what the backward pass needs and later steps destroy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from taichi_lite._base import _core
from taichi_lite.ad._buffers import Box, Buffer


class History:
    """Each step notes what its gradient reads, in `Buffer.needed`. A write that meets that saves it
    first, and adds a step that puts it back.

    So state with an axis for time is never copied, and state that is stepped in place once a step.
    """

    def __init__(self) -> None:
        self.steps: list[Callable[[], Any]] = []  # those of the backward pass, last first
        self._changed: dict[Buffer, Any] = {}

    def save(self, buffer: Buffer, box: Box) -> None:
        self.steps.append(_core.SavedBox(buffer.view, box).restore)
        self.expect_change(buffer, box)

    def expect_change(self, buffer: Buffer, box: Box) -> None:
        """The backward pass will put earlier values there."""
        if buffer not in self._changed:
            self._changed[buffer] = _core.BoxSet()
        self._changed[buffer].add(box)

    def save_from(self, wanted: Any, buffer: Buffer, box: Box) -> Box | None:
        """Saves and gives the part of the box that is in the set, and takes it out of that."""
        part: Box | None = None if wanted is None else wanted.take(box)
        if part is not None:
            self.save(buffer, part)
        return part

    def overwrite(self, buffer: Buffer, box: Box) -> None:
        self.save_from(buffer.needed, buffer, box)
        self.save_from(buffer.left, buffer, box)

    def rewind(self) -> None:
        """Runs the steps, and then gives the buffers the values that they have now."""
        final = [
            _core.SavedBox(buffer.view, box)
            for buffer, changed in self._changed.items()
            for box in changed.boxes()
        ]
        try:
            while self.steps:
                self.steps.pop()()
        finally:
            for each in final:
                each.restore()
