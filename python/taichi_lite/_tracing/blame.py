"""Turns whatever a kernel's body raised into a compilation error that shows the user's line."""

from __future__ import annotations

import os
import traceback
from types import TracebackType

from taichi_lite._base.errors import (
    SourceSpan,
    TaichiCompilationError,
    TaichiIndexError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiTypeError,
)

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Enough to show where a recursion starts and where it ends.
_MOST_SPANS = 12
_CLASSES = (
    (TypeError, TaichiTypeError),
    (NameError, TaichiNameError),
    (IndexError, TaichiIndexError),
)


def _user_frames(frames: TracebackType | None) -> TracebackType | None:
    """The part of a traceback that lies in plain Python functions which the kernel called."""
    kept = None
    for frame, line in reversed(list(traceback.walk_tb(frames))):
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            kept = TracebackType(kept, frame, frame.f_lasti, line)
    return kept


def blamed(error: Exception, span: SourceSpan) -> Exception:
    """The error to raise for one that passed through this span. Raise it `from` its own cause."""
    if isinstance(error, (TaichiRuntimeError, MemoryError)):
        return error
    if isinstance(error, TaichiCompilationError):
        result = error
    elif isinstance(error, RecursionError):
        result = TaichiCompilationError("expressions, blocks or calls are nested too deeply")
    else:
        matches = (ours for python, ours in _CLASSES if isinstance(error, python))
        result = next(matches, TaichiCompilationError)(f"{type(error).__name__}: {error}")
        if frames := _user_frames(error.__traceback__):
            result.__cause__ = error.with_traceback(frames)
    inner = result.spans
    if len(inner) == _MOST_SPANS:
        inner = inner[: _MOST_SPANS // 2] + inner[_MOST_SPANS // 2 + 1 :]
    result.spans = (span, *inner)
    return result
