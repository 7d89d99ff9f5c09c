"""Keeps a derivative from being lost, unnoticed, in code that autodiff cannot see into."""

from __future__ import annotations

from taichi_lite._base import _core


def refuse_derivatives(user: str, *values: object) -> None:
    """Raises if a tape or forward mode is active, and one of the values has a derivative."""
    if (recorder := _core.interceptor()) is not None:
        for value in values:
            recorder.note_opaque_use(value, user)
