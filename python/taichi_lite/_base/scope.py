"""Tells Python scope from kernel scope: whether this thread is tracing a kernel."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from taichi_lite._base.errors import TaichiSyntaxError

if TYPE_CHECKING:
    from taichi_lite._language.trace import Trace


class RunTimeValue:
    """The base of everything whose value is known only when the kernel runs."""

    __slots__ = ()


class _ThreadState(threading.local):
    trace: Trace | None = None


state = _ThreadState()


def active_trace() -> Trace | None:
    return state.trace


def require_trace(what: str) -> Trace:
    trace = state.trace
    if trace is None:
        raise TaichiSyntaxError(f"{what} can be used only inside a @ti.kernel or a @ti.func")
    return trace


def require_python_scope(what: str) -> None:
    if state.trace is not None:
        raise TaichiSyntaxError(f"{what} cannot be used inside a @ti.kernel or a @ti.func")
