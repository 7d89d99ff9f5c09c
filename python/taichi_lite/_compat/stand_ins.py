"""Answers to what libraries ask of Taichi's internals, where no object of ours gives them as it is.

The table in `private_addresses.py` says where each is found.
"""

from __future__ import annotations

import abc
import importlib.util
import math
from typing import Any, NoReturn

import numpy as np

from taichi_lite import _runtime
from taichi_lite._base import _core, dtypes, scope
from taichi_lite._base.errors import TaichiTypeError
from taichi_lite._interop import pytorch
from taichi_lite._kernels import decorators, derivatives, kernel
from taichi_lite._language import expr
from taichi_lite._runtime import archs
from taichi_lite._runtime.options import Options
from taichi_lite._values import matrix_type
from taichi_lite._values.matrix import Vector


class _Recogniser(type):
    """Its classes have no instances. `isinstance` asks their `describes`."""

    def __instancecheck__(cls: Any, value: object) -> bool:
        return bool(cls.describes(value))


class MatrixType(metaclass=_Recogniser):
    """Ours, with Taichi's parameters."""

    def __new__(cls, n: int, m: int, ndim: int, dtype: Any) -> Any:
        if ndim == 1 and m != 1:
            raise TaichiTypeError(f"a type with ndim=1 has one column, not {m}")
        return matrix_type.vector(n, dtype) if ndim == 1 else matrix_type.matrix(n, m, dtype)

    @staticmethod
    def describes(value: object) -> bool:
        return isinstance(value, matrix_type.MatrixType)


class VectorType(metaclass=_Recogniser):
    """Here the type of a vector is that of a matrix with one axis."""

    def __new__(cls, n: int, dtype: Any) -> Any:
        return matrix_type.vector(n, dtype)

    @staticmethod
    def describes(value: object) -> bool:
        return isinstance(value, matrix_type.MatrixType) and value.ndim == 1


class Expr(metaclass=_Recogniser):
    """A scalar, vector or matrix in a kernel. Calling it makes one of a Python value."""

    def __new__(cls, value: object) -> Any:
        return scope.require_trace("Expr()").lift(value)

    @staticmethod
    def describes(value: object) -> bool:
        return isinstance(value, expr.Expr)


class Kernel(abc.ABC):  # noqa: B024
    """For `isinstance`: the class of a kernel's `_primal` and of its `_adjoint`."""


Kernel.register(kernel.Kernel)
Kernel.register(derivatives.Gradient)


def _kernel_impl(function: Any, level_of_class_stackframe: int, verbose: bool = False) -> Any:
    """For a library's own `@kernel`. A method is known by its parameters here, not by a frame."""
    return decorators.kernel(function)


def current_cfg() -> Options:
    return _runtime.current().options


def default_cfg() -> Options:
    """In Taichi, `ti.init` writes its options into the defaults."""
    return _runtime.options_in_effect() or Options()


class _Internal:
    """Stands for one of Taichi's own objects, of which it has only the members that are in use."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"'{name}' of Taichi's runtime is private, and taichi_lite does not have it; use the "
            "public names, such as ti.cfg for the options and ti.sync() to wait for kernels"
        )


class _Program(_Internal):
    config = staticmethod(current_cfg)


class _Runtime(_Internal):
    """It follows `ti.init` and `ti.reset`, and starts nothing."""

    @property
    def prog(self) -> _Program | None:
        return None if _runtime.options_in_effect() is None else _PROGRAM

    @property
    def default_fp(self) -> dtypes.DataType:
        return dtypes.defaults.fp

    @property
    def default_ip(self) -> dtypes.DataType:
        return dtypes.defaults.ip


_PROGRAM, _RUNTIME = _Program(), _Runtime()


def get_runtime() -> _Runtime:
    return _RUNTIME


def inside_kernel() -> bool:
    return scope.active_trace() is not None


def is_arch_supported(arch: archs.Arch) -> bool:
    if arch is archs.cuda:
        return _core.Runtime.cuda_unusable_because(default_cfg().visible_device) is None
    return arch is archs.cpu


def is_extension_supported(arch: archs.Arch, extension: archs.Extension) -> bool:
    absent = archs.Extension.mesh, archs.Extension.extfunc
    return arch in (archs.cpu, archs.cuda) and extension not in absent


def has_pytorch() -> bool:
    return importlib.util.find_spec("torch") is not None


def to_numpy_type(dt: dtypes.ScalarTypeLike) -> type[np.generic]:
    return dtypes.scalar_type(dt).numpy


def to_pytorch_type(dt: dtypes.ScalarTypeLike) -> object:
    codes = pytorch.dtype_codes(pytorch.import_torch("to_pytorch_type()"))
    return {code: kind for kind, code in codes}[dtypes.scalar_type(dt).code]


def to_taichi_type(dt: Any) -> dtypes.DataType:
    """Of one of our types, NumPy's or PyTorch's."""
    if isinstance(dt, dtypes.DataType):
        return dt
    if type(dt).__module__ == "torch":
        codes = pytorch.dtype_codes(pytorch.import_torch("to_taichi_type()"))
        found = {kind: dtypes.BY_CODE[code] for kind, code in codes}.get(dt)
    else:
        found = dtypes.BY_NUMPY.get(np.dtype(dt))
    if found is None:
        raise TaichiTypeError(f"no scalar type corresponds to {dt!r}")
    return found


def euler_to_vec(yaw: float, pitch: float) -> Any:
    """The unit vector at these angles from the z axis: `yaw` about y, and `pitch` towards y."""
    level = math.cos(pitch)
    return Vector([math.sin(yaw) * level, math.sin(pitch), math.cos(yaw) * level])


def vec_to_euler(v: Any) -> tuple[float, float]:
    """The yaw and the pitch of a direction."""
    return math.atan2(v[0], v[2]), math.atan2(v[1], math.hypot(v[0], v[2]))
