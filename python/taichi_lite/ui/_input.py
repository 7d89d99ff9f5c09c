"""The keys that are down, the cursor, and the events that the program has not taken yet."""

from __future__ import annotations

import collections
import dataclasses

from taichi_lite._gui import events
from taichi_lite.ui.constants import CAPSLOCK, MOTION, PRESS, RELEASE

_ACTIONS = {
    events.EventType.Press: PRESS,
    events.EventType.Release: RELEASE,
    events.EventType.Move: MOTION,
}


@dataclasses.dataclass
class Event:
    """A key or a button that went down or up, or a motion of the mouse or of its wheel.

    `key` is such as "a" or `ti.ui.LMB`, and `action` is `ti.ui.PRESS`, `RELEASE` or `MOTION`.
    `pos` is where the mouse is, and `delta` is 120 for each notch of the wheel.
    """

    key: str = ""
    action: str = ""
    pos: tuple[float, float] = (0.0, 0.0)
    delta: tuple[int, int] = (0, 0)


def _key_name(key: str) -> str:
    """`ti.GUI` tells "Shift_L" from "Shift_R", and `ti.ui` does not."""
    return CAPSLOCK if key == "Caps_Lock" else key.removesuffix("_L").removesuffix("_R")


class Input:
    def __init__(self) -> None:
        self.cursor = (0.0, 1.0)
        self.has_cursor = False  # until the mouse is first over the window
        self.panel_has_mouse = self.panel_has_keys = False
        self._held_by_side: set[str] = set()
        # Motions come by the hundred, and must not push a key out of the queue.
        self._keys: collections.deque[Event] = collections.deque(maxlen=events.QUEUE_LENGTH)
        self._motions: collections.deque[Event] = collections.deque(maxlen=events.QUEUE_LENGTH)

    @property
    def held(self) -> set[str]:
        return set(map(_key_name, self._held_by_side))

    def receive(self, raw: events.Event) -> None:
        event = Event(_key_name(raw.key), _ACTIONS[raw.type], raw.pos, raw.delta)
        if raw.key in events.POINTING:
            self.cursor, self.has_cursor = raw.pos, True
        if event.action == PRESS:
            self._held_by_side.add(raw.key)
        elif event.action == RELEASE:
            self._held_by_side.discard(raw.key)
        (self._motions if event.action == MOTION else self._keys).append(event)

    def take(self, tag: str | None, most: int | None = None) -> list[Event]:
        """Removes the first events with this action. The others stay for a later call."""
        if tag not in (None, PRESS, RELEASE, MOTION):
            raise ValueError(
                f"an event's tag is ti.ui.PRESS, ti.ui.RELEASE, ti.ui.MOTION or None, not {tag!r}"
            )
        queue = self._motions if tag == MOTION else self._keys
        taken = [event for event in queue if tag in (None, event.action)][:most]
        for event in taken:
            queue.remove(event)
        return taken
