"""The threads of a warp that are here together. Values may be of any type, vectors too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from taichi_lite._language.expr import Expr, Numeric
from taichi_lite.simt._threads import require_threads

_WARP_SIZE = 32


def barrier() -> None:
    """Waits until these threads have finished their earlier writes."""
    require_threads("ti.simt.subgroup.barrier").session.sync_warp(None)


def memory_barrier() -> None:
    """The same as `barrier`."""
    require_threads("ti.simt.subgroup.memory_barrier").session.sync_warp(None)


def group_size() -> int:
    """The number of lanes in a warp, which is 32 on every backend."""
    return _WARP_SIZE


def invocation_id() -> Any:
    """This thread's lane: its number in its warp."""
    return Expr(require_threads("ti.simt.subgroup.invocation_id").session.lane_in_warp())


def elect() -> Any:
    """1 in the first of the threads, and 0 in the others."""
    return Expr(require_threads("ti.simt.subgroup.elect").session.elect())


def all_true(cond: Numeric) -> Any:
    """1 if the condition holds in all the threads."""
    trace = require_threads("ti.simt.subgroup.all_true")
    return Expr(trace.session.vote_in_warp("all", None, trace.operand(cond)))


def any_true(cond: Numeric) -> Any:
    """1 if the condition holds in one of the threads."""
    trace = require_threads("ti.simt.subgroup.any_true")
    return Expr(trace.session.vote_in_warp("any", None, trace.operand(cond)))


def all_equal(value: Numeric) -> Any:
    """1 if all the threads have an equal value."""
    trace = require_threads("ti.simt.subgroup.all_equal")
    return Expr(trace.session.all_equal(trace.operand(value)))


def broadcast_first(value: Numeric) -> Any:
    """The value of the first of the threads."""
    trace = require_threads("ti.simt.subgroup.broadcast_first")
    return Expr(trace.session.broadcast_first(trace.operand(value)))


def _shuffle(function: str, kind: str, value: Numeric, amount: Numeric) -> Expr:
    trace = require_threads(f"ti.simt.subgroup.{function}")
    return Expr(trace.session.shuffle(kind, None, trace.operand(value), trace.operand(amount)))


def broadcast(value: Numeric, index: Numeric) -> Any:
    """The value of lane `index`."""
    return _shuffle("broadcast", "index", value, index)


def shuffle(value: Numeric, index: Numeric) -> Any:
    """The value of lane `index`, which each thread may choose for itself."""
    return _shuffle("shuffle", "index", value, index)


def shuffle_xor(value: Numeric, mask: Numeric) -> Any:
    """The value of lane `own ^ mask`."""
    return _shuffle("shuffle_xor", "butterfly", value, mask)


def shuffle_up(value: Numeric, offset: Numeric) -> Any:
    """The value of the lane `offset` before this one. The first lanes keep their own."""
    return _shuffle("shuffle_up", "up", value, offset)


def shuffle_down(value: Numeric, offset: Numeric) -> Any:
    """The value of the lane `offset` after this one. The last lanes keep their own."""
    return _shuffle("shuffle_down", "down", value, offset)


_EXTENTS = {
    "reduce": ("whole", "all the threads"),
    "inclusive": ("inclusive", "this thread and those before it"),
    "exclusive": ("exclusive", "the threads before this one"),
}


def _combining(prefix: str, op: str) -> Callable[[Numeric], Any]:
    extent, threads = _EXTENTS[prefix]

    def combine(value: Numeric) -> Expr:
        trace = require_threads(f"ti.simt.subgroup.{prefix}_{op}")
        return Expr(trace.session.combine_in_warp(op, extent, trace.operand(value)))

    combine.__name__ = combine.__qualname__ = f"{prefix}_{op}"
    combine.__doc__ = f"Combines the values of {threads} with `{op}`."
    return combine


def _combinations(op: str) -> list[Callable[[Numeric], Any]]:
    return [_combining(prefix, op) for prefix in _EXTENTS]


reduce_add, inclusive_add, exclusive_add = _combinations("add")
reduce_mul, inclusive_mul, exclusive_mul = _combinations("mul")
reduce_min, inclusive_min, exclusive_min = _combinations("min")
reduce_max, inclusive_max, exclusive_max = _combinations("max")
reduce_and, inclusive_and, exclusive_and = _combinations("and")
reduce_or, inclusive_or, exclusive_or = _combinations("or")
reduce_xor, inclusive_xor, exclusive_xor = _combinations("xor")
