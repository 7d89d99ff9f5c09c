"""The way into the kernel that is being traced, for every function of `ti.simt`."""

from taichi_lite._base.scope import require_trace
from taichi_lite._language.trace import Trace


def require_threads(what: str) -> Trace:
    trace = require_trace(what)
    trace.cooperates = True
    return trace
