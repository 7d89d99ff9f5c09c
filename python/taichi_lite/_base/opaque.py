"""Keeps a derivative from being lost, unnoticed, in code that autodiff cannot see into."""

from __future__ import annotations

from taichi_lite._base import _core


def refuse_derivatives(user: str, *values: object) -> None:
    """Raises if a tape or forward mode is active, and one of the values has a derivative."""
    if (recorder := _core.interceptor()) is not None:
        for value in values:
            recorder.note_opaque_use(value, user)


def was_cleared(role: str) -> bool:
    """Whether the active tape or forward mode began by zeroing every field's `.grad` or `.dual`.

    It could not reach what is loaded later, whose old derivatives would be added to its results.
    """
    recorder = _core.interceptor()
    return recorder is not None and recorder.cleared_role == role
