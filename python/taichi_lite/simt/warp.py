"""A warp is 32 consecutive threads of a block. A `mask` has a bit for each that takes part."""

from __future__ import annotations

from typing import Any

from taichi_lite._base.dtypes import DataType, f32, i32, u32
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._language.expr import Expr, Numeric
from taichi_lite.simt._threads import require_threads

__all__ = [
    "active_mask",
    "all_nonzero",
    "any_nonzero",
    "ballot",
    "match_all",
    "match_any",
    "shfl_down_f32",
    "shfl_down_i32",
    "shfl_sync_f32",
    "shfl_sync_i32",
    "shfl_up_f32",
    "shfl_up_i32",
    "shfl_xor_f32",
    "shfl_xor_i32",
    "sync",
    "unique",
]

_SHUFFLES = {"sync": "index", "up": "up", "down": "down", "xor": "butterfly"}


def _vote(function: str, kind: str, mask: Numeric, predicate: Numeric) -> Expr:
    trace = require_threads(f"ti.simt.warp.{function}")
    return Expr(
        trace.session.vote_in_warp(kind, trace.operand(mask, u32), trace.operand(predicate))
    )


def all_nonzero(mask: Numeric, predicate: Numeric) -> Any:
    """1 if the predicate holds in all the threads of the mask."""
    return _vote("all_nonzero", "all", mask, predicate)


def any_nonzero(mask: Numeric, predicate: Numeric) -> Any:
    """1 if the predicate holds in some thread of the mask."""
    return _vote("any_nonzero", "any", mask, predicate)


def unique(mask: Numeric, predicate: Numeric) -> Any:
    """1 if the predicate holds in all the threads of the mask, or in none."""
    return _vote("unique", "unanimous", mask, predicate)


def ballot(predicate: Numeric) -> Any:
    """The mask of the threads that are here and in which the predicate holds."""
    trace = require_threads("ti.simt.warp.ballot")
    return Expr(trace.session.ballot(None, trace.operand(predicate)))


def _shuffle(kind: str, dtype: DataType, mask: Numeric, value: Numeric, offset: Numeric) -> Expr:
    function = f"ti.simt.warp.shfl_{kind}_{dtype}"
    trace = require_threads(function)
    if type(value) is Expr and (value.dtype.bits > 32 or value.dtype.is_float > dtype.is_float):
        raise TaichiTypeError(
            f"{function} would lose part of an {value.dtype}; cast it, or use the shuffles of "
            "ti.simt.subgroup, which take any type"
        )
    operands = trace.operand(mask, u32), trace.cast(value, dtype).handle, trace.operand(offset)
    return Expr(trace.session.shuffle(_SHUFFLES[kind], *operands))


def shfl_sync_i32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of lane `offset`."""
    return _shuffle("sync", i32, mask, val, offset)


def shfl_sync_f32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of lane `offset`."""
    return _shuffle("sync", f32, mask, val, offset)


def shfl_up_i32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of the lane `offset` before this one. The first lanes keep their own."""
    return _shuffle("up", i32, mask, val, offset)


def shfl_up_f32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of the lane `offset` before this one. The first lanes keep their own."""
    return _shuffle("up", f32, mask, val, offset)


def shfl_down_i32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of the lane `offset` after this one. The last lanes keep their own."""
    return _shuffle("down", i32, mask, val, offset)


def shfl_down_f32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of the lane `offset` after this one. The last lanes keep their own."""
    return _shuffle("down", f32, mask, val, offset)


def shfl_xor_i32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of lane `own ^ offset`."""
    return _shuffle("xor", i32, mask, val, offset)


def shfl_xor_f32(mask: Numeric, val: Numeric, offset: Numeric) -> Any:
    """The `val` of lane `own ^ offset`."""
    return _shuffle("xor", f32, mask, val, offset)


def match_any(mask: Numeric, value: Numeric) -> Any:
    """The mask of the threads whose `value` has the same bits as this thread's."""
    trace = require_threads("ti.simt.warp.match_any")
    return Expr(trace.session.match_any(trace.operand(mask, u32), trace.operand(value)))


def match_all(mask: Numeric, val: Numeric) -> Any:
    """`mask` if all its threads have the same `val`, and otherwise 0."""
    trace = require_threads("ti.simt.warp.match_all")
    return Expr(trace.session.match_all(trace.operand(mask, u32), trace.operand(val)))


def active_mask() -> Any:
    """The mask of the threads that are here."""
    return Expr(require_threads("ti.simt.warp.active_mask").session.active_mask())


def sync(mask: Numeric) -> None:
    """Waits until the threads of the mask are here, and have finished their earlier writes."""
    trace = require_threads("ti.simt.warp.sync")
    trace.session.sync_warp(trace.operand(mask, u32))
