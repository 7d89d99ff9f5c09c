"""`@ti.kernel` and `@ti.data_oriented`."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from taichi_lite._base.errors import TaichiSyntaxError
from taichi_lite._kernels.derivatives import Gradient
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.packs import function_of

_Class = TypeVar("_Class", bound=type)


class UserKernel(Kernel):
    """What `@ti.kernel` makes, as opposed to a derivative or a kernel from a saved module."""

    @property
    def func(self) -> types.FunctionType:
        """Libraries make a second kernel of one function from `kernel._primal.func`."""
        return self._function

    def gradient(self) -> Gradient:
        return Gradient(self)


def _enclosing_names(function: types.FunctionType) -> Mapping[str, object]:
    """The local names where the function is being defined, if an annotation is text."""
    names: dict[str, object] = {}
    if any(isinstance(annotation, str) for annotation in function.__annotations__.values()):
        frame: types.FrameType | None = sys._getframe(2)
        while frame is not None and frame.f_locals is not frame.f_globals:
            names = dict(frame.f_locals) | names
            # The body of a class also sees the function around it.
            is_class_body = not frame.f_code.co_flags & inspect.CO_OPTIMIZED
            frame = frame.f_back if is_class_body else None
    return names


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function when it is first called. Its outermost `for` loops run in parallel.

    Every parameter needs an annotation: a scalar, vector, matrix or struct type,
    `ti.types.ndarray()`, `ti.template()`, a texture type or an argument pack type.
    """
    if not isinstance(function, types.FunctionType):
        raise TaichiSyntaxError(f"@ti.kernel goes directly on a function, not on {function!r}")
    compiled = function_of(UserKernel(function, _enclosing_names(function)))
    functools.update_wrapper(compiled, function)
    # Libraries recognise a kernel by these, which are Taichi's.
    vars(compiled).update(_primal=compiled._kernel, _adjoint=Gradient(compiled._kernel))
    return cast("Callable[..., Any]", compiled)


def data_oriented(cls: _Class) -> _Class:
    """Marks a class whose methods are kernels. They are specialised on `self`, as on a template.

    An instance counts by identity, even if the class defines equality, as a dataclass does.
    """
    if not isinstance(cls, type):
        raise TaichiSyntaxError(f"@ti.data_oriented goes on a class, not on {cls!r}")
    cls._data_oriented = True  # type: ignore[attr-defined]
    return cls
