"""`@ti.kernel` and `@ti.data_oriented`."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

from taichi_lite._base.errors import TaichiSyntaxError
from taichi_lite._kernels.derivatives import Gradient
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.packs import function_of

if TYPE_CHECKING:
    from taichi_lite._kernels.checker_types import CompiledKernel

_Class = TypeVar("_Class", bound=type)
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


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


def kernel(function: Callable[_Parameters, _Result]) -> CompiledKernel[_Parameters, _Result]:
    """Makes a function a kernel: Python calls it, and it runs as machine code.

    It compiles on its first call. Its outermost `for` loops run in parallel, one after another.
    Global variables other than fields are frozen when it compiles, so pass what changes as an
    argument.

    Every parameter needs an annotation: a scalar, vector, matrix or struct type,
    `ti.types.ndarray()` for an array, `ti.template()` for a field or a compile-time value, a
    texture type or an argument pack type. A kernel that returns a value needs one for that too.

    ```python
    @ti.kernel
    def sum_of_squares(count: int) -> int:
        total = 0
        for i in range(count):  # parallel
            total += i * i  # atomic
        return total

    assert sum_of_squares(4) == 14
    ```
    """
    if not isinstance(function, types.FunctionType):
        raise TaichiSyntaxError(f"@ti.kernel goes directly on a function, not on {function!r}")
    compiled = function_of(UserKernel(function, _enclosing_names(function)))
    functools.update_wrapper(compiled, function)
    # Libraries recognise a kernel by these, which are Taichi's.
    vars(compiled).update(_primal=compiled._kernel, _adjoint=Gradient(compiled._kernel))
    return cast("CompiledKernel[_Parameters, _Result]", compiled)


def data_oriented(cls: _Class) -> _Class:
    """Marks a class that has kernels as methods.

    They may use the fields and the other attributes of `self`. They compile for each instance, and
    attributes other than fields are frozen then. Two instances count as different even if the
    class says that they are equal.

    ```python
    @ti.data_oriented
    class Counters:
        def __init__(self, count):
            self.values = ti.field(int, shape=count)

        @ti.kernel
        def add(self, amount: int):
            for i in self.values:
                self.values[i] += amount

    Counters(8).add(2)
    ```
    """
    if not isinstance(cls, type):
        raise TaichiSyntaxError(f"@ti.data_oriented goes on a class, not on {cls!r}")
    cls._data_oriented = True  # type: ignore[attr-defined]
    return cls
