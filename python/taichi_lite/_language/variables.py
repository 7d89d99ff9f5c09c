"""Copying and assigning values, which may be nested in structs, tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np

from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.expr import Expr
from taichi_lite._language.native import Handle, Operand
from taichi_lite._language.trace import Trace
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import Struct, leaves, members_of, methods_of, struct_of, type_of

NUMERIC = (Expr, int, float, np.number, np.bool_, Matrix)
# A name that holds one of these can be given another value, outside run-time branches and loops.
REBINDABLE = (type(None), str, FunctionType)


def is_run_time(value: object) -> bool:
    """Whether a run-time scalar, vector or matrix lies anywhere within the value."""
    if isinstance(value, Struct):
        return any(type(leaf) is Expr for leaf in leaves(value))
    if isinstance(value, (tuple, list, dict)):
        return any(map(is_run_time, value.values() if isinstance(value, dict) else value))
    return type(value) is Expr


def map_numeric(function: Callable[[Any], Any], value: Any) -> Any:
    """Rebuilds containers around `function` of each scalar, vector and matrix in them."""
    if isinstance(value, NUMERIC):
        return value if isinstance(value, Matrix) and not len(value) else function(value)
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_numeric(function, entry) for entry in value])
    if kind is dict:
        return {key: map_numeric(function, entry) for key, entry in value.items()}
    if isinstance(value, Struct):
        return struct_of(map_numeric(function, dict(members_of(value))), type_of(value))
    return value


def snapshot(value: object) -> object:
    """Reads every place now, so that later stores do not change the value."""
    return map_numeric(lambda leaf: leaf.frozen() if type(leaf) is Expr else leaf, value)


def _holds_snapshot(container: object) -> bool:
    if not isinstance(container, (tuple, list, dict)):
        return False
    return any(
        entry.place is not entry.handle if type(entry) is Expr else _holds_snapshot(entry)
        for entry in (container.values() if isinstance(container, dict) else container)
    )


def reference(value: object) -> object:
    """Undoes `snapshot` for a value that is passed by reference."""
    if (isinstance(value, Struct) and is_run_time(value)) or _holds_snapshot(value):
        return map_numeric(reference, value)
    return Expr(value.place) if type(value) is Expr else value


def copy_to_variables(trace: Trace, name: str, value: object) -> object:
    """New variables for the numbers in a value. Other objects stay compile-time references."""
    return map_numeric(lambda leaf: Expr(trace.session.declare(name, trace.operand(leaf))), value)


def copy_scalars(trace: Trace, value: Any) -> object:
    """As in Python, `[n]` then holds the number and not the variable, but shares a vector."""
    if type(value) is dict:
        return {key: copy_scalars(trace, entry) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copy_scalars(trace, entry) for entry in value)
    is_scalar = type(value) is Expr and not value.ndim
    return copy_to_variables(trace, "entry", value) if is_scalar else value


def copy_to_parameters(trace: Trace, name: str, value: object) -> object:
    """The same for a function's argument. A Python float keeps its digits for an f64 operand."""
    declare = trace.session.declare_parameter
    return map_numeric(lambda leaf: Expr(declare(name, trace.operand(leaf))), value)


def require_place(target: object) -> Expr:
    if type(target) is not Expr:
        raise TaichiSyntaxError(
            f"this is a compile-time value of type {type(target).__name__} and cannot be changed "
            "in a kernel; use a field, or a variable defined in the kernel"
        )
    return target


def assign(target: object, value: object) -> None:
    if type(target) is Expr:
        target.fill(value)
    else:
        _assign_parts(target, snapshot(value))


def _assign_parts(target: object, value: object) -> None:
    if isinstance(target, Struct):
        members = members_of(value) if isinstance(value, Struct) else value
        if not isinstance(members, dict) or members.keys() != members_of(target).keys():
            raise TaichiTypeError(
                f"cannot assign {value!r} to a struct of {', '.join(members_of(target))}"
            )
        if isinstance(value, Struct):
            _require_same_methods(target, value, "the two sides of this assignment")
        for name, member in members_of(target).items():
            _assign_parts(member, members[name])
    elif isinstance(target, (list, tuple)):
        for part, entry in zip(target, unpack(value, len(target)), strict=True):
            _assign_parts(part, entry)
    else:
        require_place(target).fill(value)


def unpack(value: object, count: int | None) -> list[object]:
    if not isinstance(value, Iterable):
        raise TaichiSyntaxError(f"cannot unpack a value of type {type(value).__name__}")
    entries = list(value)
    if count is not None and len(entries) != count:
        raise TaichiSyntaxError(f"cannot unpack {len(entries)} values into {count} targets")
    return entries


class _Hole:
    def __repr__(self) -> str:
        return "value"


_HOLE = _Hole()


class Packed:
    """A value split into operands, which can cross a branch, and the containers around them."""

    def __init__(self, trace: Trace, value: object) -> None:
        self.operands: list[Operand] = []
        self._value = value

        def take(leaf: object) -> _Hole:
            self.operands.append(trace.operand(leaf))
            return _HOLE

        self._outline = _outline(map_numeric(take, value))

    def require_like(self, other: Packed, what: str) -> None:
        if self._outline != other._outline:
            raise TaichiTypeError(
                f"{what} must be alike, but are {other._value!r} and {self._value!r}"
            )
        for ours, theirs in zip(_structs(self._value), _structs(other._value), strict=False):
            _require_same_methods(theirs, ours, what)

    def rebuild(self, handles: Iterable[Handle]) -> object:
        remaining = iter(handles)
        return map_numeric(lambda _: Expr(next(remaining)), self._value)


def _require_same_methods(first: Struct, second: Struct, what: str) -> None:
    """Dataclasses with one ancestor invite code that expects each value to keep its methods."""
    if type(first) is type(second):
        return
    ancestors = set(type(first).__mro__) & set(type(second).__mro__)
    are_related = any(each is not Struct and issubclass(each, Struct) for each in ancestors)
    if are_related and methods_of(first) != methods_of(second):
        raise TaichiTypeError(
            f"{what} are a {type(first).__name__} and a {type(second).__name__}, whose methods "
            "differ and are picked at compile time; call the method in each branch instead"
        )


def _structs(value: object) -> list[Struct]:
    if isinstance(value, (list, tuple)):
        return [each for entry in value for each in _structs(entry)]
    return [value] if isinstance(value, Struct) else []


def _outline(value: object) -> object:
    """What two values must share to be merged at run time."""
    if isinstance(value, Struct):
        value = members_of(value)
    if isinstance(value, dict):
        return [(key, _outline(entry)) for key, entry in value.items()]
    if isinstance(value, (list, tuple)):
        return tuple(map(_outline, value))
    return value if isinstance(value, str) else id(value)
