"""Taichi's logging levels. Nothing is logged here, but those above `WARN` silence some warnings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

LEVELS = TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = (
    "trace",
    "debug",
    "info",
    "warn",
    "error",
    "critical",
)
_threshold = LEVELS.index(INFO)


def _rank(level: object) -> int:
    if level not in LEVELS:
        raise ValueError(f"the logging level must be one of {', '.join(LEVELS)}, not {level!r}")
    return LEVELS.index(level)


def set_logging_level(level: str) -> None:
    """From `ti.ERROR` on, there are no warnings about kernels. It lasts until `ti.init`."""
    global _threshold
    _threshold = _rank(level)


def is_logging_effective(level: str) -> bool:
    """Whether the level is at least the one last given to `set_logging_level` or `ti.init`."""
    return _rank(level) >= _threshold


@contextmanager
def logging_level(level: str) -> Iterator[None]:
    previous = LEVELS[_threshold]
    set_logging_level(level)
    try:
        yield
    finally:
        set_logging_level(previous)
