"""One launch in a graph, and whether its arguments fit the kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError, TaichiTypeError
from taichi_lite._kernels import templates
from taichi_lite._kernels.bound_kernel import BoundKernel
from taichi_lite._kernels.derivatives import Gradient
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.packs import PackedFunction
from taichi_lite._kernels.parameters import Parameter
from taichi_lite._storage.grid import split_element_type
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._values.annotations import NdarrayType, is_template
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import Struct
from taichi_lite._values.texture_types import TextureType
from taichi_lite.graph._arguments import Arg, ArgKind, declare, kind_of
from taichi_lite.graph._plan import Plan

# A function that is no kernel can be dispatched if this attribute of it makes a `Step`.
STEP_MAKER = "_step_in_graph"


class DispatchError(TaichiTypeError, TaichiRuntimeError):
    """Taichi raises TaichiCompilationError for some mismatches, and RuntimeError for others."""


def _can_change(template: object) -> bool:
    """Whether a kernel is specialised on what it holds, and that may be different later."""
    if isinstance(template, tuple):
        return any(map(_can_change, template))
    is_mutable = isinstance(template, (Matrix, Struct)) or type(template).__hash__ is None
    return is_mutable and templates.stand_in(template) is not None


def _template_problem(given: object) -> str:
    if isinstance(given, Arg):
        return "is a template, which is fixed in a graph; dispatch the field or the value itself"
    if _can_change(given):
        return f"is a template, and a {type(given).__name__} could change later; pass a tuple"
    return ""


def _mismatch(given: Arg, what: str, wanted: object) -> str:
    return f"got {given}, which doesn't match kernel's annotated {what}={wanted}"


def _array_problem(wanted: NdarrayType, given: Arg) -> str:
    if wanted.ndim not in (None, given._annotation.ndim):
        return _mismatch(given, "ndim", wanted.ndim)
    element = split_element_type(given._annotation.dtype)
    if isinstance(wanted.dtype, MatrixType):
        fits = wanted.dtype.accepts(*element)
    else:
        fits = wanted.dtype is None or split_element_type(wanted.dtype) == element
    return "" if fits else _mismatch(given, "dtype", wanted.dtype)


def _value_problem(wanted: Any, given: Arg) -> str:
    (dtype, shape), (given_dtype, given_shape) = map(
        split_element_type, (wanted, given._annotation)
    )
    # A vector and a matrix of one column stand for each other.
    fits = dtype is given_dtype and (*shape, 1)[:2] == (*given_shape, 1)[:2]
    return "" if fits else _mismatch(given, "dtype", wanted)


def _texture_problem(wanted: TextureType, given: Arg) -> str:
    problem = wanted.mismatch(given.name, given._annotation)
    return f"cannot take {given}: {problem}" if problem else ""


def _problem(parameter: Parameter, given: object) -> str:
    """What is wrong, as the end of a sentence about the parameter, or nothing."""
    wanted = parameter.annotation
    if is_template(wanted):
        return _template_problem(given)
    kind = kind_of(wanted)
    if kind is None:
        return f"is a {wanted}, which a graph cannot pass; take its parts one by one"
    kinds = (kind, ArgKind.RWTEXTURE) if kind is ArgKind.TEXTURE else (kind,)
    if not isinstance(given, Arg) or given.tag not in kinds:
        return f"needs a ti.graph.Arg of {kind}, not {given!r}"
    if isinstance(wanted, TextureType):
        return _texture_problem(wanted, given)
    if isinstance(wanted, NdarrayType):
        return _array_problem(wanted, given)
    return _value_problem(wanted, given)


class Dispatch(NamedTuple):
    function: _core.KernelFunction
    given: tuple[Any, ...]  # an `Arg` for each parameter, or for a template its value

    @classmethod
    def of(cls, kernel_fn: Any, given: tuple[Any, ...]) -> Dispatch:
        """Traces the kernel, so that it sees Python's globals as they are now."""
        if isinstance(kernel_fn, BoundKernel):
            kernel_fn, given = kernel_fn.__func__, (kernel_fn.__self__, *given)
        if isinstance(kernel_fn, Gradient):
            raise DispatchError(
                "a graph cannot hold a kernel's .grad; run the graph under a ti.ad.Tape instead"
            )
        if isinstance(kernel_fn, PackedFunction):
            raise DispatchError(
                f"{kernel_fn._kernel.name}() takes an argument pack, which a graph cannot pass; "
                "take its parts one by one"
            )
        if not isinstance(kernel_fn, _core.KernelFunction):
            raise DispatchError(
                f"dispatch() needs a @ti.kernel, a sort or a prefix sum, not {kernel_fn!r}"
            )
        kernel = kernel_fn._kernel
        parameters = kernel._parameters
        if len(given) > len(parameters):
            raise DispatchError(
                f"{kernel.name}() takes {len(parameters)} argument(s) but got {len(given)}"
            )
        for parameter in parameters[len(given) :]:
            if not (parameter.defaults and is_template(parameter.annotation)):
                raise DispatchError(f"{kernel.name}() is missing the argument '{parameter.name}'")
            given += parameter.defaults
        dispatch = cls(kernel_fn, given)
        arguments: dict[str, Arg] = {}
        declare(arguments, dispatch.arguments)
        dispatch.specialise({name: each._example() for name, each in arguments.items()})
        return dispatch

    @property
    def kernel(self) -> Kernel:
        kernel: Kernel = self.function._kernel
        return kernel

    @property
    def arguments(self) -> list[Arg]:
        return [each for each in self.given if isinstance(each, Arg)]

    def values(self, named: Mapping[str, object]) -> tuple[object, ...]:
        """The arguments of the same call, made directly."""
        return tuple(named[each.name] if isinstance(each, Arg) else each for each in self.given)

    def specialise(self, named: Mapping[str, object]) -> _core.Specialisation:
        """The one that a direct call runs. A new `ti.init` may have changed what `float` means."""
        for parameter, given in zip(self.kernel._parameters, self.given, strict=True):
            if problem := _problem(parameter, given):
                raise DispatchError(
                    f"the parameter '{parameter.name}' of {self.kernel.name}() {problem}"
                )
        self.check_direct_call(named)
        return self.kernel.launcher.find(self.kernel, self.values(named))

    def add_to(self, plan: Plan) -> None:
        arguments = [plan.number_of(each) for each in self.arguments]
        specialisation, kernel = self.specialise(plan.named), self.kernel
        traced = kernel._traces.get(specialisation)  # a saved kernel has none
        for shadow in traced.shadows if traced else ():
            array = self.given[shadow.argument]
            arguments.append(plan.shadow_of(array, shadow.role, kernel._shadow_finder(shadow)))
        plan.launch(specialisation, kernel, arguments)

    def call(self, named: Mapping[str, object]) -> None:
        self.function(*self.values(named))

    def check_direct_call(self, named: Mapping[str, object]) -> None:
        """Only its annotation tells a kernel that the last axes of a NumPy array are an element."""
        for parameter, given in zip(self.kernel._parameters, self.given, strict=True):
            if not isinstance(given, Arg) or given.tag is not ArgKind.NDARRAY:
                continue
            value, element = named[given.name], given._annotation.dtype
            is_open = parameter.array_type.dtype is None and isinstance(element, MatrixType)
            if is_open and not isinstance(value, Ndarray):
                raise parameter.refusal(
                    value, f"must be a ti.ndarray here, or be annotated with {element}"
                )
