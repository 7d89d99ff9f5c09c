"""`@ti.kernel`. The launcher in C++ runs each call, and turns to `Kernel` for all that is rare."""

from __future__ import annotations

import functools
import inspect
import math
import sys
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from taichi_lite import (
    _core,
    _dlpack,
    _runtime,
    _shadows,
    _struct,
    _templates,
    _torch,
    _torch_launch,
    _torch_modes,
    _tracing,
)
from taichi_lite._bound_kernel import BoundKernel
from taichi_lite._errors import TaichiCompilationError, TaichiSyntaxError
from taichi_lite._matrix import Matrix, matrix_of
from taichi_lite._matrix_type import MatrixType
from taichi_lite._ndarray import Ndarray
from taichi_lite._options import Options
from taichi_lite._parameters import ArrayType, evaluate, parameters_of
from taichi_lite._struct import Struct, StructType
from taichi_lite._tracing.triplets import Builder, BuilderType

_Class = TypeVar("_Class", bound=type)


def _rebuild(result_types: tuple[Any, ...], as_list: bool, numbers: list[Any]) -> Any:
    """The returned values, from the numbers in the result slots."""
    remaining = iter(numbers)

    def build(value_type: Any) -> Any:
        if isinstance(value_type, StructType):
            members = {name: build(t) for name, t in value_type.members.items()}
            return _struct.struct_of(members, value_type)
        if not isinstance(value_type, MatrixType):
            return next(remaining)
        shape = value_type.get_shape()
        entries = [next(remaining) for _ in range(math.prod(shape))]
        return matrix_of(np.array(entries, value_type.dtype.numpy).reshape(shape))

    values = [build(value_type) for value_type in result_types]
    return values if as_list else values[0]


def _rebuilder(traced: _tracing.TracedKernel) -> Callable[[list[Any]], Any] | None:
    is_compound = any(isinstance(t, (MatrixType, StructType)) for t in traced.result_types)
    if not is_compound and not traced.returns_tuple:
        return None
    return functools.partial(_rebuild, traced.result_types, traced.returns_tuple)


def _print_listings(specialisation: _core.Specialisation, options: Options) -> None:
    compilation = _core.Compilation(specialisation)
    if options.print_ir:
        print(compilation.ir(), compilation.lowered_ir(), sep="\n")
    if options.print_kernel_llvm_ir or options.print_kernel_llvm_ir_optimized:
        print(compilation.llvm_ir())
    if options.print_kernel_asm:
        print(compilation.assembly())


def _on_death(
    owner: weakref.ref[Kernel], specialisation: weakref.ref[_core.Specialisation], _: object
) -> None:
    kernel, dead = owner(), specialisation()
    if kernel is not None and dead is not None:
        kernel.discard(dead)


class Kernel:
    """A Python function, and its specialisations in the current runtime."""

    def __init__(
        self,
        function: types.FunctionType,
        scope: Mapping[str, Any],
        runtime: Callable[[], _runtime.Runtime] = _runtime.current,
    ) -> None:
        self._runtime = runtime
        self.name = function.__name__
        self.launcher = _core.Launcher()
        self._function = function
        _tracing.source_of(function)
        owner = function.__qualname__.rpartition(".")[0]
        is_method = bool(owner) and not owner.endswith("<locals>")
        self._parameters = parameters_of(function, scope, is_method=is_method)
        self._returns = evaluate(function, function.__annotations__.get("return"), scope)
        # Each specialisation, with references to the objects that its key names by address.
        self._specialisations: dict[_core.Specialisation, list[object]] = {}
        self._traces: dict[_core.Specialisation, _tracing.TracedKernel] = {}
        self.derived: dict[object, _core.KernelFunction] = {}  # see `_derivatives`

    bind = staticmethod(BoundKernel)
    template_stand_in = staticmethod(_templates.stand_in)

    def gradient(self) -> Any:
        """The kernel's `.grad`."""
        from taichi_lite._derivatives import Gradient

        return Gradient(self)

    def trace_of(self, values: Sequence[Any]) -> _tracing.TracedKernel:
        """What a call with these arguments runs."""
        return self._traces[self.launcher.find(self, tuple(values))]

    def configure(self) -> None:
        runtime = self._runtime()
        runtime.kernels.add(self)
        formals = [parameter.formal() for parameter in self._parameters]
        self.launcher.configure(formals, Ndarray, Matrix, Struct)

    def refuse(self, index: int, value: Any, problem: str = "") -> NoReturn:
        raise self._parameters[index].refusal(value, problem)

    def describe_tensor(self, index: int, value: Any) -> tuple[Any, bool, bool, Any]:
        """The layout, whether it is on the host, whether it is read-only, and its owner."""
        if isinstance(self._parameters[index].annotation, BuilderType):
            view = value._host_view() if isinstance(value, Builder) else self.refuse(index, value)
            return _core.describe_view(view), False, False, view
        if _torch.is_tensor(value):
            if _torch_modes.is_mode_active():
                _torch_modes.refuse_tracing(f"the kernel {self.name}()")
            if value.is_cpu and not _torch.unusable_because(value):
                return _torch.describe(value), True, False, value
        if isinstance(value, _dlpack.Exporter) or not _dlpack.is_exporter(value):
            self.refuse(index, value)
        try:
            loan = _dlpack.Loan(value)
        except BufferError as error:
            raise self._parameters[index].refusal(value, str(error)) from None
        return loan.layout, loan.on_host, loan.read_only, loan

    def check_tensors(self, values: list[Any], written: list[int], writes_fields: bool) -> None:
        """`written` has the positions of the arrays that this launch would write."""
        is_gradient = getattr(self, "role", None) == "grad"
        _torch_launch.Launch(self._parameters, values, written, writes_fields, is_gradient).check()

    def _trace(self, values: list[Any], arrays: list[ArrayType | None]) -> _tracing.TracedKernel:
        arguments = [
            parameter.argument(value, array)
            for parameter, value, array in zip(self._parameters, values, arrays, strict=True)
        ]
        options = self._runtime().options
        rules = _tracing.TraceOptions.of(options)
        try:
            return _tracing.trace_kernel(self._function, arguments, self._returns, rules)
        except TaichiCompilationError as error:
            raise error.with_traceback(None) from error.__cause__

    def _shadow_finder(self, shadow: _tracing.ArrayShadow) -> Callable[[Any], Any]:
        return functools.partial(
            _shadows.require_shadow, self._parameters[shadow.argument], shadow.role
        )

    def specialise(
        self, values: list[Any], arrays: list[ArrayType | None], identities: list[Any]
    ) -> _core.Specialisation:
        runtime = self._runtime()
        # Another thread may have started this runtime since `configure`.
        runtime.kernels.add(self)
        runtime.check_fields_are_placed()
        traced = self._trace(values, arrays)
        specialisation = _core.Specialisation(
            runtime.core, traced.kernel, traced.parameters, traced.allocations, _rebuilder(traced)
        )
        for shadow in traced.shadows:
            specialisation.add_shadow(
                shadow.argument, shadow.parameter, self._shadow_finder(shadow)
            )
        if runtime.profile is not None:
            specialisation.time_with(functools.partial(runtime.profile.start, self.name))
        _print_listings(specialisation, runtime.options)
        self._traces[specialisation] = traced
        self._specialisations[specialisation] = self._watch(identities, specialisation)
        return specialisation

    def _watch(self, identities: list[Any], specialisation: _core.Specialisation) -> list[object]:
        """Drops the specialisation when one of these dies, before another takes its address."""
        callback = functools.partial(_on_death, weakref.ref(self), weakref.ref(specialisation))
        references: list[object] = []
        for identity in identities:
            try:
                references.append(weakref.ref(identity, callback))
            except TypeError:
                references.append(identity)
        return references

    def discard(self, specialisation: _core.Specialisation) -> None:
        self.launcher.discard(specialisation)
        self._specialisations.pop(specialisation, None)
        self._traces.pop(specialisation, None)

    def _forget(self, allocation: _core.Allocation) -> None:
        for specialisation in list(self._specialisations):
            if specialisation.uses(allocation):
                self.discard(specialisation)

    def _release(self) -> None:
        self.launcher.clear()
        self._specialisations, self._traces = {}, {}


def _enclosing_names(function: types.FunctionType) -> Mapping[str, Any]:
    """The local names where the function is being defined, if an annotation is text."""
    names: dict[str, Any] = {}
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
    `ti.types.ndarray()` or `ti.template()`.
    """
    if not isinstance(function, types.FunctionType):
        raise TaichiSyntaxError(f"@ti.kernel goes directly on a function, not on {function!r}")
    compiled = _core.KernelFunction(Kernel(function, _enclosing_names(function)))
    return cast("Callable[..., Any]", functools.update_wrapper(compiled, function))


def data_oriented(cls: _Class) -> _Class:
    """Marks a class whose methods are kernels. They are specialised on `self`, as on a template.

    An instance counts by identity, even if the class defines equality, as a dataclass does.
    """
    if not isinstance(cls, type):
        raise TaichiSyntaxError(f"@ti.data_oriented goes on a class, not on {cls!r}")
    cls._data_oriented = True  # type: ignore[attr-defined]
    return cls
