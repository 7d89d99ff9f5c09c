"""`is`, `in` and the equality of whole values, each decided at compile time where it can be."""

from __future__ import annotations

import abc
import ast
import enum
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from taichi_lite._base.dtypes import i64, u1
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.scope import RunTimeValue
from taichi_lite._language.buffers import ArrayValue
from taichi_lite._language.directives import RunTimeRange
from taichi_lite._language.expr import Expr, binary, current, unary
from taichi_lite._language.variables import NUMERIC, Packed, is_run_time
from taichi_lite._storage.description import IndexSpace
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import Struct, members_of, methods_of

# The outcome of a test: a run-time u1, unless it is known already.
Truth: TypeAlias = "Expr | bool"

_SEQUENCES = (tuple, list)


def tested(value: Any) -> Any:
    """What decides a condition. Python's `bool` would refuse a run-time result of `__bool__`."""
    return value.__bool__() if type(value) is not Expr and defines(value, "__bool__") else value


def truth(value: object) -> Truth:
    value = tested(value)
    if type(value) is not Expr:
        return bool(value)
    if value.ndim:
        raise TaichiTypeError(f"a condition must be a scalar, not {value!r}; use .any() or .all()")
    return value != 0


def negated(test: Truth) -> Truth:
    return not test if isinstance(test, bool) else unary("not", test)


def both(first: Truth, second: Truth) -> Truth:
    if isinstance(first, bool):
        return first and second
    return second and first if isinstance(second, bool) else first & second


def either(first: Truth, second: Truth) -> Truth:
    if isinstance(first, bool):
        return first or second
    return second or first if isinstance(second, bool) else first | second


def chosen(test: Truth, if_true: object, if_false: object, what: str) -> Any:
    """`ti.select` for values of any structure. `what` names the two in an error."""
    trace = current()
    if isinstance(test, bool) or trace.session.constants(test.handle) is not None:
        return if_true if test else if_false
    first, second = Packed(trace, if_true), Packed(trace, if_false)
    second.require_like(first, what)
    pairs = zip(first.operands, second.operands, strict=True)
    return first.rebuild([trace.session.select([test.handle, *pair]) for pair in pairs])


def _all_equal(left: Iterable[object], right: Iterable[object]) -> Truth:
    so_far: Truth = True
    return functools.reduce(both, map(equal, left, right), so_far)


def any_equal(pairs: Iterable[tuple[object, object]]) -> Truth:
    found: Truth = False
    for pair in pairs:
        current().step()
        found = either(found, equal(*pair))
    return found


def _equal_numbers(value: Expr, other: object) -> Truth:
    if isinstance(other, enum.Enum) and not isinstance(other, NUMERIC):
        raise TaichiTypeError(
            f"no number ever equals {other}; derive its class from enum.IntEnum, or use its .value"
        )
    is_listed = bool(value.ndim) and isinstance(other, _SEQUENCES)
    if not is_listed and not isinstance(other, (*NUMERIC, np.ndarray)):
        return False
    trace = current()
    lifted = Expr(trace.session.read(trace.operand(other, value)))
    if lifted.get_shape() != value.get_shape():
        return False
    return (value == lifted).all() if value.ndim else value == lifted


def defines(value: object, operator: str) -> bool:
    """Whether the value is of a dataclass that has this operator."""
    return isinstance(value, Struct) and operator in methods_of(value)


def equal(left: Any, right: Any) -> Truth:
    """One answer for the whole of two values, where `==` gives one for each entry of a vector."""
    if defines(left, "__eq__") or defines(right, "__eq__"):
        return truth(left == right)
    if isinstance(left, Struct) and isinstance(right, Struct):
        ours, theirs = members_of(left), members_of(right)
        is_alike = type(left) is type(right) and ours.keys() == theirs.keys()
        return is_alike and _all_equal(ours.values(), map(theirs.get, ours))
    if type(left) is Expr or type(right) is Expr:
        return _equal_numbers(*((left, right) if type(left) is Expr else (right, left)))
    if isinstance(left, _SEQUENCES) and isinstance(right, _SEQUENCES):
        is_alike = isinstance(left, list) == isinstance(right, list) and len(left) == len(right)
        return is_alike and _all_equal(left, right)
    if isinstance(left, (Matrix, np.ndarray)) or isinstance(right, (Matrix, np.ndarray)):
        return np.array_equal(left, right)
    return bool(left == right)


def less(left: Any, right: Any, *, or_equal: bool = False) -> Truth:
    """Tuples and lists are in the order of their first entries that differ."""
    if not (isinstance(left, _SEQUENCES) and isinstance(right, _SEQUENCES)):
        return truth(left <= right if or_equal else left < right)
    is_less: Truth = len(left) < len(right) + or_equal
    for ours, theirs in reversed(list(zip(left, right, strict=False))):
        is_less = either(less(ours, theirs), both(equal(ours, theirs), is_less))
    return is_less


OF_WHOLES: dict[type[ast.cmpop], Callable[[Any, Any], Truth]] = {
    ast.Eq: equal,
    ast.NotEq: lambda left, right: negated(equal(left, right)),
    ast.Lt: less,
    ast.LtE: functools.partial(less, or_equal=True),
    ast.Gt: lambda left, right: less(right, left),
    ast.GtE: lambda left, right: less(right, left, or_equal=True),
}


def are_wholes(op: ast.cmpop, left: object, right: object) -> bool:
    """Whether `OF_WHOLES` has the answer, where Python would need each part's at compile time.

    Structs that define no equality compare their members, as Python's dataclasses do.
    """
    if isinstance(left, _SEQUENCES) and isinstance(right, _SEQUENCES):
        return type(op) in OF_WHOLES and is_run_time((left, right))
    return isinstance(op, (ast.Eq, ast.NotEq)) and all(
        isinstance(each, Struct) and not defines(each, "__eq__") and not defines(each, "__ne__")
        for each in (left, right)
    )


def is_singleton(value: object, singleton: bool | None) -> Truth:
    """Whether a value is None, True or False. Among run-time values, only a u1 can be."""
    if type(value) is Expr and singleton is not None and value.dtype is u1 and not value.ndim:
        return value == singleton
    return value is singleton


def identical(left: object, right: object) -> Truth:
    """`left is right`."""
    for one, other in ((left, right), (right, left)):
        if isinstance(other, bool) and type(one) is Expr and one.dtype is u1 and not one.ndim:
            return one == other
    if isinstance(left, ArrayValue) and isinstance(right, ArrayValue) and left is not right:
        raise TaichiSyntaxError(
            "'is' cannot compare two array arguments, since one compiled kernel serves all calls; "
            "compare them in Python, and pass the answer"
        )
    are_values = all(isinstance(each, (*NUMERIC, Struct)) for each in (left, right))
    if are_values and is_run_time((left, right)):
        raise TaichiSyntaxError(
            "'is' has no meaning between run-time numbers, vectors or structs, which are copied "
            "freely; use == to compare their values"
        )
    return left is right


def _in_range(item: object, bounds: range | RunTimeRange) -> Truth:
    if not isinstance(item, NUMERIC) or getattr(item, "ndim", None):
        return False
    trace = current()
    start, stop, step = (trace.cast(n, i64) for n in (bounds.start, bounds.stop, bounds.step))
    number = trace.lift(item)
    whole = number.cast(i64)
    upward = (step > 0) & (start <= whole) & (whole < stop)
    downward = (step < 0) & (stop < whole) & (whole <= start)
    divisor = binary("max", abs(step), 1)
    return (upward | downward) & ((whole - start) % divisor == 0) & (whole == number)


def looked_up(
    pairs: Iterable[tuple[object, object]], key: object, default: object = None
) -> object:
    """`dict(pairs).get(key, default)` for run-time keys, which Python's hashing would not find."""
    found = default
    for candidate, value in pairs:
        current().step()
        found = chosen(equal(key, candidate), value, found, "a dict's values and the default")
    return found


class Searchable(abc.ABC):
    """A container that answers `in` at run time."""

    @abc.abstractmethod
    def __contains__(self, item: object) -> Truth: ...


def contains(container: Any, item: object) -> Truth:
    """`item in container`."""
    if defines(container, "__contains__") or isinstance(container, Searchable):
        return truth(container.__contains__(item))
    if isinstance(container, (IndexSpace, ArrayValue)):
        raise TaichiTypeError("'in' cannot search a field or an array; write a loop over it")
    if isinstance(item, ArrayValue):
        return any(identical(item, entry) for entry in container)
    if isinstance(container, RunTimeRange) or (isinstance(container, range) and is_run_time(item)):
        return _in_range(item, container)
    is_vector = isinstance(container, (Matrix, RunTimeValue))
    is_known = isinstance(container, Mapping) or not is_run_time(container)
    if is_known and not is_vector and not is_run_time(item) and not isinstance(item, Matrix):
        return item in container
    if isinstance(container, (str, bytes)):
        raise TaichiTypeError(f"'in' cannot look for {item!r} in a string")
    if isinstance(container, np.ndarray) and not getattr(item, "ndim", 1):
        container = container.flat
    return any_equal((item, entry) for entry in container)
