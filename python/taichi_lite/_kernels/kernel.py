"""A kernel's specialisations. The launcher in C++ runs each call, and asks here for new ones."""

from __future__ import annotations

import functools
import time
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiCompilationError
from taichi_lite._interop import pytorch, torch_modes
from taichi_lite._interop.exports import Exporter
from taichi_lite._interop.imports import import_capsule, is_exporter, is_read_only, protocol_problem
from taichi_lite._kernels import templates, torch_launch
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._kernels.packs import Packs
from taichi_lite._kernels.parameters import ArrayType, evaluate, parameters_of
from taichi_lite._kernels.results import rebuilder
from taichi_lite._language.contract import Argument, ArrayShadow, TracedKernel, TraceOptions
from taichi_lite._runtime.options import Options
from taichi_lite._runtime.runtime import Runtime
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._tracing.kernel import trace_kernel
from taichi_lite._tracing.source import source_of
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.struct import Struct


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

    packs: Packs | None = None

    def __init__(
        self,
        function: types.FunctionType,
        scope: Mapping[str, object],
        runtime: Callable[[], Runtime] = _runtime.current,
    ) -> None:
        self._runtime = runtime
        self.name = function.__name__
        self.launcher = _core.Launcher()
        self._function = function
        source_of(function)
        owner = function.__qualname__.rpartition(".")[0]
        is_method = bool(owner) and not owner.endswith("<locals>")
        self._parameters = parameters_of(function, scope, is_method=is_method)
        self.packs = Packs.among(self._parameters, function)
        self._returns = evaluate(function, function.__annotations__.get("return"), scope)
        # Each specialisation, with references to the objects that its key names by address.
        self._specialisations: dict[_core.Specialisation, list[object]] = {}
        self._traces: dict[_core.Specialisation, TracedKernel] = {}
        self.derived: dict[object, _core.KernelFunction] = {}  # see derivatives.py

    bind = staticmethod(BoundKernel)
    template_stand_in = staticmethod(templates.stand_in)

    def gradient(self) -> Callable[..., None]:
        """The kernel's `.grad`."""
        raise AttributeError(f"{self.name}() has no .grad")

    def trace_of(self, values: Sequence[object]) -> TracedKernel:
        """What a call with these arguments runs."""
        return self._traces[self.launcher.find(self, tuple(values))]

    def configure(self) -> None:
        runtime = self._runtime()
        runtime.kernels.add(self)
        formals = [parameter.formal() for parameter in self._parameters]
        self.launcher.configure(formals, Ndarray, OpaqueArray, Matrix, Struct, runtime.ops.gpu)

    def refuse(self, index: int, value: object, problem: str = "") -> NoReturn:
        raise self._parameters[index].refusal(value, problem)

    def import_argument(self, index: int, value: object) -> tuple[object, bool]:
        """A capsule of an unusual array, and whether that is read-only."""
        if pytorch.is_tensor(value):
            torch_modes.refuse_tracing(f"the kernel {self.name}()")
        if isinstance(value, Exporter):
            self.refuse(index, value)
        if not is_exporter(value):
            self.refuse(index, value, protocol_problem(value))
        try:
            capsule = import_capsule(value)
            return capsule, is_read_only(value, capsule)
        except BufferError as error:
            raise self._parameters[index].refusal(value, str(error)) from None

    def check_tensors(self, values: list[object], written: list[int], writes_fields: bool) -> None:
        """`written` has the positions of the arrays that this launch would write."""
        is_gradient = getattr(self, "role", None) == "grad"
        torch_launch.Launch(self._parameters, values, written, writes_fields, is_gradient).check()

    def _trace(self, values: list[object], arrays: list[ArrayType | None]) -> TracedKernel:
        arguments = [
            parameter.argument(value, array)
            for parameter, value, array in zip(self._parameters, values, arrays, strict=True)
        ]
        return self.trace_with(arguments)

    def trace_with(self, arguments: Sequence[Argument]) -> TracedKernel:
        """Takes one argument for each of `_parameters`."""
        rules = TraceOptions.of(self._runtime().options)
        names = [parameter.name for parameter in self._parameters]
        try:
            return trace_kernel(self._function, arguments, self._returns, rules, names)
        except TaichiCompilationError as error:
            raise error.with_traceback(None) from error.__cause__

    def _shadow_finder(self, shadow: ArrayShadow) -> Callable[[object], object]:
        return functools.partial(self._parameters[shadow.argument].require_shadow, shadow.role)

    def specialise(
        self, values: list[object], arrays: list[ArrayType | None], identities: list[object]
    ) -> _core.Specialisation:
        runtime = self._runtime()
        # Another thread may have started this runtime since `configure`.
        runtime.kernels.add(self)
        runtime.check_fields_are_placed()
        start = time.perf_counter()
        traced = self._trace(values, arrays)
        runtime.core.add_compile_time((self.name, "tracing"), time.perf_counter() - start)
        specialisation = _core.Specialisation(
            runtime.core, traced.kernel, traced.parameters, traced.allocations, rebuilder(traced)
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

    def _watch(
        self, identities: list[object], specialisation: _core.Specialisation
    ) -> list[object]:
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
