"""What is derived from one specialisation of a kernel, and kept for every later tape."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from taichi_lite._base import _core
from taichi_lite._kernels.derivatives import Derivation, shadow_components
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.parameters import ArrayType, Parameter
from taichi_lite._language.contract import TracedKernel
from taichi_lite._values.annotations import NdarrayType, is_template
from taichi_lite.ad._lost_derivatives import Parameters

# The role of each buffer's derivative, for those that have one.
Roles = tuple[tuple[int, str], ...]


class BuiltKernel(Kernel):
    """Runs code that is traced already. Its template arguments count for nothing: pass None."""

    role: str | None = None  # as for a `DerivedKernel`

    def __init__(self, model: Kernel, name: str, traced: TracedKernel) -> None:
        self._runtime = model._runtime
        self.name = name
        self.launcher = _core.Launcher()
        self._parameters = list(model._parameters)
        self._specialisations, self._traces, self.derived = {}, {}, {}
        self.traced = traced

    def add_array(self, name: str, parameter: int) -> None:
        """Lets a further argument fill this parameter of the traced code."""
        self._parameters.append(Parameter(self.name, name, NdarrayType(), ()))
        self.traced = self.traced._replace(parameters=(*self.traced.parameters, parameter))

    def _trace(self, values: list[Any], arrays: list[ArrayType | None]) -> TracedKernel:
        return self.traced


def _derivation(traced: TracedKernel, mode: str, roles: Roles) -> Derivation:
    derivation = Derivation(traced, mode)
    fields = {use.buffer: use for use in traced.fields}
    arguments = {buffer: argument for argument, buffer in traced.arrays.items()}
    for buffer, role in roles:
        if buffer in fields:
            derivation.add_field_shadow(
                fields[buffer], shadow_components(fields[buffer], role, None)
            )
        else:
            derivation.add_array_shadow(arguments[buffer], role)
    return derivation


class ReversePlan:
    """The forward and the backward kernel, for one choice of the buffers that have gradients."""

    def __init__(
        self, analysis: Analysis, roles: Roles, unstable: frozenset[int], logs_activity: bool
    ) -> None:
        self.roles, self.unstable = roles, unstable
        self._primal = analysis.primal._kernel
        self._derivation = _derivation(analysis.traced, "grad", roles)
        self._recording = self._derivation.native.record(
            analysis.aliased, set(unstable), logs_activity
        )
        self.flows = analysis.flows
        self.differentiated = frozenset(number for number, _ in roles)
        self.borrowers = [number for number, role in roles if role != "grad"]
        self.outputs = self.differentiated & analysis.written
        self.refills = any(survey.refills for survey in analysis.trees.values())
        self.last_log_words = 0
        self.needs, self.log_size = self._recording.needs, self._recording.log_size
        code = self._recording.forward
        self.forward = None
        if code is not None:
            # Of the gradients of arrays, it is given only those that the kernel's source names.
            traced = self._derivation.finish(code)._replace(shadows=analysis.traced.shadows)
            self.forward = self._built("", traced)
        self._backward: dict[frozenset[int], Callable[..., Any]] = {}

    def _built(self, suffix: str, traced: TracedKernel) -> _core.KernelFunction:
        kernel = BuiltKernel(self._primal, self._primal.name + suffix, traced)
        kernel.role = "grad" if suffix else None
        if self.log_size is not None:
            kernel.add_array("log", traced.kernel.parameter_count - 1)
        return _core.KernelFunction(kernel)

    def backward(self, left_out: frozenset[int] = frozenset()) -> Callable[..., Any]:
        """It takes the forward kernel's arguments, and ignores the gradients of those buffers."""
        if left_out not in self._backward:
            code = self._derivation.native.backward_kernel(self._recording, set(left_out))
            traced = self._derivation.finish(code)._replace(result_types=(), returns_tuple=False)
            self._backward[left_out] = self._built("_grad", traced)
        return self._backward[left_out]


class Analysis:
    """It refers to no template argument, and lasts as long as its specialisation."""

    def __init__(self, kernel: Kernel, traced: TracedKernel, aliased: bool) -> None:
        self.name, self.traced, self.aliased = kernel.name, traced, aliased
        self.parameters = kernel._parameters
        self.primal = _core.KernelFunction(BuiltKernel(kernel, kernel.name, traced))
        self.templates = [k for k, p in enumerate(self.parameters) if is_template(p.annotation)]
        self.by_value = [
            k for k in range(len(self.parameters)) if k not in (*self.templates, *traced.arrays)
        ]
        self.names = tuple(each.name for each in self.parameters)
        self.non_arrays = Parameters(self.names, (*self.by_value, *self.templates))
        self.positions = {buffer: position for position, buffer in traced.arrays.items()}
        survey = _core.Survey(traced.kernel, aliased)
        self.reads, self.writes = survey.reads, survey.writes
        self.written: frozenset[int] = frozenset(self.writes.buffers)
        self.flows: Mapping[int, set[int]] = survey.flows
        self.returned: set[int] = survey.returned
        self.trees = dict(zip(traced.trees, survey.trees, strict=True))
        self._derived: dict[object, Any] = {}
        stored = self.follow_factors({}, self.written, False).values()
        self.stores_factors = bool(stored)
        self.stores_vectors = any(contents & _core.HOLDS_VECTORS for contents in stored)

    def _once(self, key: object, build: Callable[[], Any]) -> Any:
        if key not in self._derived:
            self._derived[key] = build()
        return self._derived[key]

    def _key(self, roles: Roles) -> object:
        """A kernel is bound to the memory of its fields' derivatives, which can be destroyed."""
        fields = {use.buffer: use for use in self.traced.fields}
        places = [shadow_components(fields[k], role, None)[0] for k, role in roles if k in fields]
        return roles, *places

    def reverse_plan(
        self, roles: Roles, unstable: frozenset[int], *, logs_activity: bool = False
    ) -> ReversePlan:
        """`logs_activity` is for a caller that does not take sparse trees back as a tape does."""
        build = functools.partial(ReversePlan, self, roles, unstable, logs_activity)
        plan: ReversePlan = self._once(("grad", self._key(roles), unstable, logs_activity), build)
        return plan

    def forward_kernel(self, roles: Roles) -> Any:
        def build() -> _core.KernelFunction:
            derivation = _derivation(self.traced, "dual", roles)
            traced = derivation.finish(derivation.native.forward_mode())
            kernel = BuiltKernel(self.primal._kernel, self.name + "_dual", traced)
            return _core.KernelFunction(kernel)

        return self._once(("dual", self._key(roles)), build)

    def with_scalars(self, parameters: Sequence[int]) -> Any:
        """The kernel with one more array, which holds these parameters and then the results."""

        def build() -> _core.KernelFunction:
            code, buffer = _core.expose_scalars(self.traced.kernel, parameters)
            arrays = {**self.traced.arrays, len(self.parameters): buffer}
            traced = self.traced._replace(kernel=code, arrays=arrays)
            kernel = BuiltKernel(self.primal._kernel, self.name, traced)
            kernel.add_array("scalars", code.parameter_count - 1)
            return _core.KernelFunction(kernel)

        return self._once(("scalars", *parameters), build)

    def held_constant(self) -> _core.HeldConstant:
        build = functools.partial(_core.HeldConstant, self.traced.kernel, self.aliased)
        held: _core.HeldConstant = self._once("held", build)
        return held

    def resetting(self) -> Any:
        """The kernel of `held_constant`."""

        def build() -> _core.KernelFunction:
            traced = self.traced._replace(kernel=self.held_constant().kernel)
            return _core.KernelFunction(BuiltKernel(self.primal._kernel, self.name, traced))

        return self._once("resetting", build)

    def follow_factors(
        self, before: dict[int, int], differentiated: frozenset[int], any_are_stored: bool
    ) -> dict[int, int]:
        """Which factors of matrices each buffer holds, once the kernel has run."""

        def build() -> dict[int, int]:
            code = self.traced.kernel
            return _core.follow_factors(code, before, set(differentiated), any_are_stored)

        key = "factors", frozenset(before.items()), differentiated, any_are_stored
        after: dict[int, int] = self._once(key, build)
        return after

    def with_companions(self, holdings: dict[int, int], is_forward: bool) -> Any:
        """The kernel with more arrays: a flag for equal values, then the holdings' companions."""

        def build() -> _core.KernelFunction:
            code, added = _core.add_companions(self.traced.kernel, holdings, is_forward)
            arrays = {**self.traced.arrays, **dict(enumerate(added, len(self.parameters)))}
            traced = self.traced._replace(kernel=code, arrays=arrays)
            kernel = BuiltKernel(self.primal._kernel, self.name, traced)
            for parameter in range(code.parameter_count - len(added), code.parameter_count):
                kernel.add_array("separated factors", parameter)
            return _core.KernelFunction(kernel)

        return self._once(("companions", *holdings.items(), is_forward), build)


_analyses: MutableMapping[_core.Specialisation, dict[bool, Analysis]] = weakref.WeakKeyDictionary()


def analysis_of(kernel: Kernel, call: _core.BoundCall) -> Analysis:
    known = _analyses.setdefault(call.specialisation, {})
    if call.aliased not in known:
        known[call.aliased] = Analysis(kernel, kernel._traces[call.specialisation], call.aliased)
    return known[call.aliased]
