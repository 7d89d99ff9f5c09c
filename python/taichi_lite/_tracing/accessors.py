"""Attributes and elements that need more than Python's own lookup."""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_lite._base.errors import TaichiSyntaxError
from taichi_lite._language.buffers import ArrayValue, flat_indices
from taichi_lite._language.expr import Expr
from taichi_lite._language.trace import Trace
from taichi_lite._language.variables import snapshot
from taichi_lite._tracing.comparisons import defines
from taichi_lite._values.struct import Struct, leaves


class Accessor(NamedTuple):
    """The target of an assignment that a dataclass's own code carries out."""

    get: Callable[[], Any]
    set: Callable[[object], object]


def defines_items(whole: object) -> bool:
    return type(whole) is not Expr and (
        defines(whole, "__getitem__") or defines(whole, "__setitem__")
    )


def item_accessor(whole: Struct, key: object) -> Accessor:
    if not defines(whole, "__setitem__"):
        raise TaichiSyntaxError(
            f"'{type(whole).__name__}' needs a __setitem__ for its items to be assigned"
        )
    key = snapshot(key)
    return Accessor(lambda: whole[key], functools.partial(operator.setitem, whole, key))  # type: ignore[index]


def property_accessor(owner: object, name: str) -> Accessor:
    return Accessor(lambda: getattr(owner, name), functools.partial(setattr, owner, name))


def has_same_places(target: Struct, result: object) -> bool:
    """Whether an operator such as `__iadd__` has returned `self`.

    To store that result would undo the atomic updates of other iterations.
    """
    pairs = zip(leaves(target), leaves(result), strict=False)
    return all(type(old) is type(new) is Expr and old.place is new.place for old, new in pairs)


def matrix_attribute(kind: type, name: str) -> object:
    """Lets `ti.Vector.norm` and the like take a run-time vector for `self`."""
    method = getattr(kind, name)
    if not inspect.isfunction(method) or name not in vars(Expr):
        return method

    def call(matrix: object, /, *args: object, **kwargs: object) -> object:
        own = getattr(Expr, name) if type(matrix) is Expr else method
        return own(matrix, *args, **kwargs)

    return call


def _has_minus_sign(index: ast.expr) -> bool:
    parts = getattr(index, "elts", [index])
    return any(isinstance(each, ast.UnaryOp) and isinstance(each.op, ast.USub) for each in parts)


def stand_in_element(trace: Trace, whole: Any, key: object, index: ast.expr) -> object | None:
    """An element of the right type, where a constant index is wrong but may never be used.

    That is so on the untaken side of a choice, and for `a[n - 2]`, which some test may guard.
    """
    if not isinstance(whole, (Expr, ArrayValue, list, tuple)) or isinstance(key, slice):
        return None
    indices = list(key) if type(key) is tuple else list(flat_indices(key))
    if not trace.is_probing:
        negative = [each for each in indices if type(each) is int and each < 0]
        if not negative or _has_minus_sign(index) or isinstance(whole, (list, tuple)):
            return None
        message = f"an index is {negative[0]}; negative indices are not supported in kernels"
        trace.session.fail([(message, None)])
    first = [0 if type(each) is int else each for each in indices]
    element: object = whole[first[0] if len(first) == 1 else tuple(first)]
    return element
