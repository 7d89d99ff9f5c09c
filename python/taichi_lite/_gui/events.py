"""What a user does to a window."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

QUEUE_LENGTH = 4096  # a program that never reads its events keeps only the latest
WHEEL_NOTCH = 120
CLOSE = "WMClose"
POINTING = ("Motion", "LMB", "MMB", "RMB")  # the keys of events that say where the cursor is


class EventType(enum.Enum):
    Move = 0
    Press = 1
    Release = 2


@dataclasses.dataclass
class Event:
    """A key or a button that was pressed or released, or a move of the mouse or its wheel.

    `type` is `ti.GUI.PRESS`, `RELEASE` or `MOTION`, and `key` is such as "a" or `ti.GUI.LMB`. `pos`
    is where the mouse is, and `delta` is 120 for each notch of the wheel. `modifier` lists those of
    Shift, Control and Alt that are down. `text` is what a key types, such as "A" for Shift and "a".
    """

    type: EventType = EventType.Move
    key: str = ""
    pos: tuple[float, float] = (0.0, 0.0)
    delta: tuple[int, int] = (0, 0)
    modifier: list[str] = dataclasses.field(default_factory=list)
    text: str = ""


def matches(event: Event, filters: tuple[Any, ...]) -> bool:
    """Whether a filter names the event's type, its key or both. With no filters, all match."""
    names = (event.type, event.key, (event.type, event.key))
    return not filters or any((tuple(f) if isinstance(f, list) else f) in names for f in filters)
