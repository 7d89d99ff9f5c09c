"""The kernels that differentiation derives from a kernel's trace."""

from __future__ import annotations

import pickle
import pkgutil
import weakref
from collections.abc import Iterable, Mapping, Sequence

from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.pickling import Reduced
from taichi_lite._base.registry import Registry
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._kernels.parameters import ArrayType
from taichi_lite._language.contract import ArrayShadow, FieldUse, TracedKernel
from taichi_lite._storage.description import Component
from taichi_lite._storage.shadows import shadow_of
from taichi_lite._storage.snode import SNode, sparse_nodes_above
from taichi_lite._values.annotations import NdarrayType


class Derivation:
    """Gives the buffers of a traced kernel shadows in one role, then derives a kernel."""

    def __init__(self, traced: TracedKernel, role: str) -> None:
        self.native = _core.Derivation(traced.kernel, role)
        self._traced = traced
        self._role = role
        self._memories = {id(each): (number, each) for number, each in traced.allocations}
        self._shadows = list(traced.shadows)
        self._trees = list(traced.trees)

    def _tree_number(self, tree: _core.SparseTree) -> int:
        if tree not in self._trees:
            self._trees.append(tree)
            for number, each in enumerate(tree.allocations(), self.native.add_tree(tree)):
                self._memories[id(each)] = number, each
        return self._trees.index(tree)

    def add_field_shadow(self, use: FieldUse, components: Iterable[Component]) -> None:
        parts, holders = [], []
        for allocation, size, offset, levels, column in components:
            if column is not None:
                holders.append((self._tree_number(column.tree), column.node))
            if id(allocation) not in self._memories:
                self._memories[id(allocation)] = self.native.add_memory(size), allocation
            parts.append((self._memories[id(allocation)][0], offset, levels))
        self.native.add_field_shadow(use.buffer, parts, holders)

    def add_array_shadow(self, argument: int, role: str | None = None) -> None:
        role = role or self._role
        buffer = self._traced.arrays[argument]
        for shadow in self._shadows:
            if shadow[:2] == (argument, role) and shadow.buffer is not None:
                self.native.set_shadow(buffer, shadow.buffer)
                return
        self._shadows.append(ArrayShadow(argument, role, self.native.add_array_shadow(buffer)))

    def finish(self, kernel: _core.TracedIR) -> TracedKernel:
        allocations, trees = tuple(self._memories.values()), tuple(self._trees)
        return self._traced._replace(
            kernel=kernel, allocations=allocations, shadows=tuple(self._shadows), trees=trees
        )


def _check_activation(use: FieldUse, role: str, leaves: list[SNode]) -> None:
    """A derivative with sparse nodes of its own activates their cells, which no field may share."""
    if len({leaf._is_sparse for leaf in leaves}) > 1:
        raise TaichiRuntimeError(
            f"the .{role} of the field '{use.storage.name}' is placed partly below a sparse node"
        )
    for scalar, leaf in zip(use.scalars, leaves, strict=False):
        shared = sparse_nodes_above(scalar.leaf) if scalar.leaf else []
        for node in sparse_nodes_above(leaf):
            if node not in shared and any(each.role is None for each in node._scalars_below()):
                raise TaichiRuntimeError(
                    f"the .{role} of the field '{use.storage.name}' lies in the sparse cells of "
                    "another field, and would activate those; place it beside its own field, or "
                    "in a node of its own"
                )


def shadow_components(use: FieldUse, role: str, waiting: Kernel | None) -> list[Component]:
    """Where a field's gradient or dual lies. If nowhere yet, `waiting` is told when it does."""
    shadows = [shadow for scalar in use.scalars if (shadow := scalar.shadow(role)) is not None]
    leaves = [shadow.leaf for shadow in shadows if shadow.leaf is not None]
    if shadows and not leaves and waiting is not None:
        shadows[0].waiting = shadows[0].waiting or Registry()
        shadows[0].waiting.add(waiting)
    space = use.storage.extents, use.storage.origin
    if leaves and [leaf._index_space() for leaf in leaves] != [space] * len(shadows):
        raise TaichiRuntimeError(
            f"the .{role} of the field '{use.storage.name}' must be placed whole, with that "
            f"field's shape {space[0]} and offset {space[1]}"
        )
    if any(leaf._is_sparse for leaf in leaves):
        _check_activation(use, role, leaves)
    return [leaf._component() for leaf in leaves]


def _refuse_quantising(traced: TracedKernel, role: str, varied: set[int]) -> None:
    """`varied` holds the buffers that have derivatives."""
    quantised = {
        use.buffer: use.storage.name
        for use in traced.fields
        if use.storage.packings and not any(role in each.constant_in for each in use.scalars)
    }
    flows = _core.Survey(traced.kernel, False).flows if quantised else {}
    for target in (number for source in varied for number in flows.get(source, ())):
        if target in quantised:
            raise TaichiRuntimeError(
                f"this kernel stores a value that has a derivative in '{quantised[target]}', but "
                "a quantised field cannot hold one. Use an ordinary field, or declare the "
                f"quantised one with needs_{role}=False"
            )


def _with_shadows(
    traced: TracedKernel, role: str, arrays: Sequence[int], waiting: Kernel | None
) -> Derivation:
    if traced.written_textures:
        raise TaichiRuntimeError(
            "cannot differentiate a kernel that stores to a texture, since "
            f"'{traced.written_textures[0]}' has no .{role}; store to it in a kernel of its own"
        )
    derivation = Derivation(traced, role)
    varied = {traced.arrays[argument] for argument in arrays}
    for use in traced.fields:
        if components := shadow_components(use, role, waiting):
            derivation.add_field_shadow(use, components)
            varied.add(use.buffer)
    for argument in arrays:
        derivation.add_array_shadow(argument)
    _refuse_quantising(traced, role, varied)
    return derivation


def reverse_mode(
    traced: TracedKernel, arrays: Sequence[int], waiting: Kernel | None = None
) -> TracedKernel:
    derivation = _with_shadows(traced, "grad", arrays, waiting)
    derived = derivation.finish(derivation.native.reverse_mode())
    return derived._replace(result_types=(), returns_tuple=False)


def forward_mode(
    traced: TracedKernel, arrays: Sequence[int], waiting: Kernel | None = None
) -> TracedKernel:
    derivation = _with_shadows(traced, "dual", arrays, waiting)
    return derivation.finish(derivation.native.forward_mode())


class DerivedKernel(Kernel):
    """It takes a kernel's arguments, and is made from the very trace that those run.

    So both see the same values of Python's globals. `arrays` are the positions of the array
    arguments that have derivatives.
    """

    suffix: str
    role: str

    def __init__(self, primal: Kernel, arrays: tuple[int, ...]) -> None:
        self._runtime = primal._runtime
        self.name = primal.name + self.suffix
        self.launcher = _core.Launcher()
        self._parameters = primal._parameters
        self._specialisations, self._traces, self.derived = {}, {}, {}
        # The primal owns this kernel, and a cycle would delay the freeing of their fields.
        self._primal: Kernel = weakref.proxy(primal)
        self._arrays = arrays

    def _trace(self, values: list[object], arrays: list[ArrayType | None]) -> TracedKernel:
        return self._derive(self._primal.trace_of(values))

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        raise NotImplementedError

    @classmethod
    def of_call(
        cls, primal: Kernel, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> _core.KernelFunction:
        """The kernel of this class that serves these arguments."""
        arrays = []
        for position, parameter in enumerate(primal._parameters):
            annotation = parameter.annotation
            if not isinstance(annotation, NdarrayType) or annotation.needs_grad is False:
                continue
            value = parameter.given(position, args, kwargs)
            if annotation.needs_grad and cls.role == "grad":
                parameter.require_shadow(cls.role, value)
            if shadow_of(value, cls.role) is not None:
                arrays.append(position)
        key = cls, tuple(arrays)
        if key not in primal.derived:
            primal.derived[key] = _core.KernelFunction(cls(primal, key[1]))
        return primal.derived[key]


class ReverseKernel(DerivedKernel):
    suffix, role = "_grad", "grad"

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        return reverse_mode(traced, self._arrays, self)


class ForwardKernel(DerivedKernel):
    suffix, role = "_dual", "dual"

    def _derive(self, traced: TracedKernel) -> TracedKernel:
        return forward_mode(traced, self._arrays, self)


class Gradient:
    """A kernel's `.grad`. Call it after the kernel, with the same arguments.

    It takes the gradients of what the kernel wrote, and adds to those of what the kernel read.
    """

    __slots__ = ("_kernel",)

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        if self._kernel.packs:
            args, kwargs = self._kernel.packs.flatten(args, kwargs)
        ReverseKernel.of_call(self._kernel, args, kwargs)(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gradient) and other._kernel is self._kernel

    def __hash__(self) -> int:
        return id(self._kernel)

    def __reduce__(self) -> Reduced:
        """By its kernel's name, as that is."""
        function = self._kernel._function
        if "<locals>" in function.__qualname__:
            raise pickle.PicklingError(f"Can't pickle local object '{function.__qualname__}'")
        return pkgutil.resolve_name, (f"{function.__module__}:{function.__qualname__}.grad",)

    def __deepcopy__(self, memo: object = None) -> Gradient:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<gradient of kernel {self._kernel.name}>"
