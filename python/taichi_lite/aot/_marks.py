"""`@ti.aot.export`, which marks the kernels that `taichi-lite export` saves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from taichi_lite._base.errors import TaichiRuntimeTypeError
from taichi_lite._kernels.packs import KERNEL_FUNCTIONS
from taichi_lite._values.annotations import NdarrayType, SparseBuilderType
from taichi_lite.aot._export import Module
from taichi_lite.graph._arguments import argument_for

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


class Mark(NamedTuple):
    name: str
    kernel: object
    template_types: dict[str, object]


marks: list[Mark] = []


def export_as(
    name: str, *, template_types: Mapping[str, object] | None = None
) -> Callable[[_Kernel], _Kernel]:
    """As `export`, under this name. One kernel may be marked several times.

    `template_types` has a complete annotation, such as `ti.types.ndarray(ti.f32, 1)`, for each
    array or texture whose own leaves something open, and a value for each template parameter.
    """

    def mark(kernel: _Kernel) -> _Kernel:
        _require_kernel(kernel)
        marks.append(Mark(name, kernel, dict(template_types or {})))
        return kernel

    return mark


def export(f: _Kernel) -> _Kernel:
    """Marks a kernel for `taichi-lite export`, and gives it back unchanged."""
    _require_kernel(f)
    return export_as(f.__name__)(f)


def _require_kernel(value: object) -> None:
    if not isinstance(value, KERNEL_FUNCTIONS):
        raise TypeError(f"ti.aot.export goes above @ti.kernel, but got {value!r}")


def _example(name: str, given: object) -> object:
    if not isinstance(given, NdarrayType) or isinstance(given, SparseBuilderType):
        return given
    if given.dtype is None or given.ndim is None:
        raise TaichiRuntimeTypeError(f"template_types[{name!r}] needs a dtype and an ndim")
    return argument_for(name, given)._example()


def module_of_marks() -> Module:
    module = Module()
    for name, kernel, types in marks:
        module.add_kernel(kernel, {key: _example(key, each) for key, each in types.items()}, name)
    return module
