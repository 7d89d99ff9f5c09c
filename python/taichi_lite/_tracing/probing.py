"""Looks at an expression that will never run, to learn its type."""

from __future__ import annotations

from collections.abc import Callable

from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._language.trace import Trace


def probe(trace: Trace, evaluate: Callable[[], object]) -> object:
    """The value, of which only the type may be used, or None if it raises. No code is left.

    Python would not evaluate it at all, so its mistakes do not count.
    """
    state = len(trace.calls), trace.serial_depth, trace.loop_config, trace.is_probing
    recursive_calls = trace.real_calls.made
    draft = trace.session.begin_draft()
    trace.is_probing = True
    try:
        return evaluate()
    except (TaichiRuntimeError, MemoryError):
        raise
    except Exception:
        if trace.real_calls.made != recursive_calls:
            raise  # the frontend may hold half of a recursive function
        return None
    finally:
        trace.session.drop_draft(draft)
        depth, trace.serial_depth, trace.loop_config, trace.is_probing = state
        del trace.calls[depth:]
