"""`@ti.func`, `@ti.real_func` and `@ti.pyfunc`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from taichi_lite._base import scope
from taichi_lite._base.errors import TaichiSyntaxError
from taichi_lite._tracing.calls import InlineFunction
from taichi_lite._tracing.real_calls import RealFunction

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _decorate(function: _Function, *, real: bool = False, python_too: bool = False) -> _Function:
    if not inspect.isfunction(function):
        raise TaichiSyntaxError(
            f"@ti.func decorates a plain function, not {function!r}; "
            "put @staticmethod, @classmethod or @property above it"
        )
    inline = RealFunction(function) if real else InlineFunction(function)

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        if python_too and scope.active_trace() is None:
            return function(*args, **kwargs)
        return inline.call(scope.require_trace(f"'{function.__name__}'"), args, kwargs)

    vars(call)["_is_inlined"] = True  # a dataclass's operators also run in Python
    return cast(_Function, call)


def func(fn: _Function, is_real_function: bool = False) -> _Function:
    """Makes a function that kernels can call, and Python cannot. It is inlined at each call.

    Annotations are optional, and a scalar one casts its argument. Arguments are copies, except
    arrays and those annotated `ti.template()`. `is_real_function=True` makes it a `ti.real_func`.

    ```python
    @ti.func
    def square(x):
        return x * x

    @ti.kernel
    def hypotenuse(a: float, b: float) -> float:
        return ti.sqrt(square(a) + square(b))

    assert hypotenuse(3, 4) == 5
    ```
    """
    return _decorate(fn, real=is_real_function)


def real_func(fn: _Function) -> _Function:
    """Makes a function that kernels can call, and that may call itself at run time.

    Unlike those of a `ti.func`, its loops are always serial, and it may change an argument that is
    annotated with `ti.ref`. If it recurses, directly or through other functions, and returns a
    value, it needs a return annotation. A recursion that would overflow the stack raises an error.
    """
    return _decorate(fn, real=True)


def pyfunc(fn: _Function) -> _Function:
    """Makes a function that both kernels and Python can call. In a kernel it is a `ti.func`."""
    return _decorate(fn, python_too=True)
