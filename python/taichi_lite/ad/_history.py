"""A tape's steps, with copies of what the backward pass needs and later steps destroy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from taichi_lite._base import _core
from taichi_lite.ad._buffers import Box, Buffer, saved_box
from taichi_lite.ad._trees import TreeRecord


class History:
    """Each step notes what its gradient reads, in `Buffer.needed`. A write that meets that saves it
    first, and adds a step that puts it back.

    So state with an axis for time is never copied, and state that is stepped in place once a step.
    """

    def __init__(self) -> None:
        self.steps: list[Callable[[], Any]] = []  # those of the backward pass, last first
        self._changed: dict[Buffer, Any] = {}

    def save(self, buffer: Buffer, box: Box) -> None:
        self.steps.append(saved_box(buffer.view, box).restore)
        if buffer.trees:
            buffer.needed.take(buffer.whole())
        self.expect_change(buffer, box)

    def expect_change(self, buffer: Buffer, box: Box) -> None:
        """The backward pass will put earlier values there."""
        if buffer not in self._changed:
            self._changed[buffer] = _core.BoxSet()
        self._changed[buffer].add(buffer.whole() if buffer.trees else box)

    def save_from(self, wanted: Any, buffer: Buffer, box: Box) -> Box | None:
        """Saves and gives the part of the box that is in the set, and takes it out of that."""
        part: Box | None = None if wanted is None else wanted.take(box)
        if part is not None:
            self.save(buffer, part)
        return part

    def overwrite(self, buffer: Buffer, box: Box) -> None:
        self.save_from(buffer.needed, buffer, box)
        self.save_from(buffer.left, buffer, box)

    def change_activity(self, tree: TreeRecord, *, deactivates: bool) -> None:
        """Comes after the saving of values, so that those are put back into their own cells."""
        is_wanted = tree.is_needed or deactivates
        if tree.is_saved and not is_wanted:
            return
        tree.expect_change(deactivates=deactivates)
        saved = tree.save_activity()
        tree.is_needed = deactivates

        def go_back() -> None:
            # Otherwise the cells that the first steps activate keep their gradients.
            if is_wanted or tree.is_deactivated:
                tree.go_back_to(saved)

        self.steps.append(go_back)

    def rewind(self) -> None:
        """Runs the steps, and then gives the buffers the values that they have now."""
        final = [
            saved_box(buffer.view, box)
            for buffer, changed in self._changed.items()
            for box in changed.boxes()
        ]
        try:
            while self.steps:
                self.steps.pop()()
        finally:
            for each in final:
                each.restore()
