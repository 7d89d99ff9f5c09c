"""What Python's built-in functions mean in a kernel."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taichi_lite._language import ops
from taichi_lite._language.directives import RunTimeRange
from taichi_lite._language.expr import Expr, current
from taichi_lite._language.formatting import print_in_kernel
from taichi_lite._language.variables import NUMERIC
from taichi_lite._tracing import ordering
from taichi_lite._tracing.comparisons import defines
from taichi_lite._values.matrix import Matrix, holds_run_time_value


def _conversion(python_type: type) -> Callable[..., Any]:
    operator = f"__{python_type.__name__}__"

    def convert(*args: Any) -> Any:
        if len(args) == 1 and defines(args[0], operator):
            args = (getattr(args[0], operator)(),)
        if len(args) == 1 and (isinstance(args[0], Matrix) or holds_run_time_value(args[0])):
            return ops.cast(args[0], python_type)
        return python_type(*args)

    return convert


def _extreme(python: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], Iterator):
            args = (list(args[0]),)
        one_sequence = len(args) == 1 and isinstance(args[0], (list, tuple))
        values = args[0] if one_sequence else args
        if values and not kwargs and all(isinstance(value, NUMERIC) for value in values):
            return ours(*values)
        if not args:
            return python(*args, **kwargs)
        return ordering.extreme(python, args[0] if len(args) == 1 else args, **kwargs)

    return choose


def _any(values: Expr | Matrix | Iterable[object]) -> Expr | bool:
    values = list(values) if isinstance(values, (map, filter)) else values
    if isinstance(values, Matrix) or holds_run_time_value(values):
        return current().lift(values).any()
    return any(values)


def _all(values: Expr | Matrix | Iterable[object]) -> Expr | bool:
    values = list(values) if isinstance(values, (map, filter)) else values
    if isinstance(values, Matrix) or holds_run_time_value(values):
        return current().lift(values).all()
    return all(values)


def _range(*bounds: Any) -> range | RunTimeRange:
    if 1 <= len(bounds) <= 3 and any(isinstance(bound, (Expr, float)) for bound in bounds):
        return RunTimeRange(*bounds)
    return range(*bounds)


# By id, since a callee need not be hashable.
REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(builtins.print): print_in_kernel,
    id(builtins.int): _conversion(int),
    id(builtins.float): _conversion(float),
    id(builtins.bool): _conversion(bool),
    id(builtins.min): _extreme(min, ops.min),
    id(builtins.max): _extreme(max, ops.max),
    id(builtins.sorted): ordering.sort,
    id(builtins.any): _any,
    id(builtins.all): _all,
    id(builtins.range): _range,
}
