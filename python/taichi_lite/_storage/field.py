"""Fields of scalars, vectors and matrices."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from taichi_lite._base import _core, scope
from taichi_lite._base.dtypes import DataType
from taichi_lite._base.errors import TaichiIndexError, TaichiRuntimeError
from taichi_lite._base.quant_types import QuantType
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.description import FieldStorage, KernelField, Packing
from taichi_lite._storage.grid import Grid
from taichi_lite._storage.scalar import Element, Placed, Scalar, Word
from taichi_lite._storage.snode import SNode

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device


class Field(Placed):
    """A grid that kernels use as a global variable or as a template. `ti.field` makes one.

    Python reads and writes one element as `x[i, j]`, and all with `to_numpy` and `from_numpy`.
    """

    @functools.cached_property
    def grad(self) -> Any:
        """The field that reverse mode accumulates gradients in, or None for integers."""
        return self._make_shadow("grad")

    @functools.cached_property
    def dual(self) -> Any:
        """The field that forward mode keeps derivatives in, or None for integers."""
        return self._make_shadow("dual")

    if TYPE_CHECKING:
        # In a kernel, a field in a dynamic node is a list. The compiler itself finds these.
        def append(self, value: object) -> int:
            """In a kernel, adds a cell to the end of the list, and gives its index."""

        def length(self) -> int:
            """In a kernel, the number of cells in the list."""

        def deactivate(self) -> None:
            """In a kernel, empties the list."""

    def _make_shadow(self, role: str) -> Field | None:
        raise NotImplementedError

    def _leaf(self) -> SNode:
        first = next(self._scalars())
        if first.leaf is None:
            raise _not_placed(first)
        return first.leaf

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis, without the axes of the elements."""
        return self._leaf().shape

    @property
    def snode(self) -> SNode:
        """The leaf of the layout tree that holds the field, or its first component."""
        return self._leaf()

    def parent(self, n: int = 1) -> SNode | Any:
        """The node `n` levels above the field's own, or None above the root."""
        return self.snode.parent(n)


def _not_placed(scalar: Scalar, name: str = "") -> TaichiRuntimeError:
    field = f"the field '{name}'" if name else "a field"
    if isinstance(scalar.dtype, QuantType):
        return TaichiRuntimeError(
            f"{field} is not placed; pass it to the place() of a quant_array, or of a "
            "ti.BitpackedFields that is then placed itself"
        )
    if role := scalar.role:
        return TaichiRuntimeError(
            f"{field if name else f'the .{role} of a field'} is not placed; declare its field with "
            f"a shape and needs_{role}=True, or call ti.root.lazy_{role}() after placing that"
        )
    return TaichiRuntimeError(
        f"{field} is not placed; give it a shape, or pass it to ti.root.dense(...).place()"
    )


def _packing(word: Word, member: int) -> Packing:
    leaf = word.leaf
    assert leaf is not None
    words = FieldStorage("", word.dtype, (), leaf.shape, leaf._origin, (leaf._component(),))
    return Packing(words, word.layout, member)


class GridField(Field, Grid, KernelField):
    """A field whose scalars all have one type."""

    def __init__(self, dtype: DataType, element_shape: tuple[int, ...], name: str) -> None:
        self.dtype = dtype
        self._element_shape = element_shape
        self._name = name
        scalars = (Scalar(dtype) for _ in range(math.prod(element_shape)))
        self._components: list[Scalar] = Element(scalars, element_shape, name)
        self._view: _core.FieldView | None = None

    def _scalars(self) -> Iterator[Scalar]:
        return iter(self._components)

    def _leaves(self) -> list[SNode]:
        leaves = [scalar.leaf for scalar in self._components if scalar.leaf is not None]
        if len(leaves) < len(self._components):
            raise _not_placed(self._components[0], self._name)
        if len({(leaf.shape, leaf._origin) for leaf in leaves}) > 1:
            raise TaichiRuntimeError(
                "the components of a field are placed with different shapes or offsets: "
                + ", ".join(str(leaf.shape) for leaf in leaves)
            )
        if len({leaf._is_sparse for leaf in leaves}) > 1:
            raise TaichiRuntimeError(
                "some components of a field are placed below a sparse node and others are not; "
                "make separate fields of them"
            )
        return leaves

    def _check_placed(self) -> None:
        self._leaves()

    def _own_storage(self) -> FieldStorage:
        leaves = self._leaves()
        components = tuple(leaf._component() for leaf in leaves)
        packings = tuple(_packing(*each.packed) for each in self._components if each.packed)
        space = leaves[0].shape, leaves[0]._origin
        return FieldStorage(
            self._name, self.dtype, self._element_shape, *space, components, packings
        )

    def _storage(self) -> tuple[FieldStorage, int | None]:
        return self._own_storage(), None

    def _whole_scalars(self) -> tuple[Scalar, ...]:
        return tuple(self._components)

    def _make_shadow(self, role: str) -> GridField | None:
        scalars = [shadow for scalar in self._components if (shadow := scalar.shadow(role))]
        if not scalars:
            return None
        made = grid_field(self.dtype, self._element_shape, self._name and f"{self._name}.{role}")
        # Every field on these scalars shares one list, which lives as long as any of them.
        made._components = scalars[0].element() or Element(scalars, made._element_shape, made._name)
        return made

    def _host_view(self) -> _core.FieldView:
        view = self._view
        if view is None or scope.state.trace is not None:
            require_python_scope("a field's Python-scope access")
            storage = self._own_storage()
            leaves = self._leaves()
            view = self._view = storage.view(leaves[0]._tree.runtime.core)
            for leaf in leaves:
                leaf._tree.fields.add(self)
        return view

    def _release(self) -> None:
        self._view = None

    def __str__(self) -> str:
        return repr(self) if scope.state.trace is not None else str(self.to_numpy())


class ScalarField(GridField):
    """A field with one number at each index, as `ti.field(ti.f32, shape)` makes."""

    def __init__(self, dtype: DataType, name: str = "") -> None:
        super().__init__(dtype, (), name)

    def __repr__(self) -> str:
        return "<ti.field>"


class ComponentField(ScalarField):
    """One component of a vector or matrix field, in the same memory."""

    def __init__(self, whole: GridField, component: int) -> None:
        super().__init__(whole.dtype, whole._name)
        # A field on the same scalars. Holding the whole would make a cycle, and delay freeing.
        self._whole = GridField(whole.dtype, whole._element_shape, whole._name)
        self._whole._components = whole._components
        self._component = component
        self._components = [whole._components[component]]

    def _storage(self) -> tuple[FieldStorage, int | None]:
        return self._whole._own_storage(), self._component

    def _whole_scalars(self) -> tuple[Scalar, ...]:
        return self._whole._whole_scalars()

    def _make_shadow(self, role: str) -> GridField | None:
        whole = self._whole._make_shadow(role)
        return None if whole is None else ComponentField(whole, self._component)


class MatrixField(GridField):
    """A field of vectors or of matrices."""

    def __init__(self, dtype: DataType, element_shape: tuple[int, ...], name: str = "") -> None:
        super().__init__(dtype, element_shape, name)
        self.ndim = len(element_shape)
        self.n, self.m = (*element_shape, 1)[:2]
        self._component_fields: dict[int, ScalarField] = {}

    def get_scalar_field(self, *indices: int) -> ScalarField:
        """The field of one entry of every element. It shares this field's memory."""
        row, column = map(operator.index, (*indices, 0, 0)[:2])
        if len(indices) not in (1, 2) or not (0 <= row < self.n and 0 <= column < self.m):
            raise TaichiIndexError(f"elements of shape {self._element_shape} have no {indices}")
        component = row * self.m + column
        # A kernel is specialised on a template field's identity, so the same object comes back.
        if component not in self._component_fields:
            self._component_fields[component] = ComponentField(self, component)
        return self._component_fields[component]

    def to_numpy(  # type: ignore[override]
        self, keep_dims: bool = False, dtype: DataType | DTypeLike | None = None
    ) -> NDArray[Any]:
        """A copy as a NumPy array, with the element's axes last.

        A vector, or a matrix of one column, has one such axis. With `keep_dims` it has two.
        """
        return super().to_numpy(dtype).reshape(self.shape + self._shown_axes(keep_dims))

    def _shown_axes(self, keep_dims: bool) -> tuple[int, ...]:
        return (self.n,) if self.m == 1 and not keep_dims else (self.n, self.m)

    def to_torch(self, device: Device | str | None = None, keep_dims: bool = False) -> Tensor:
        """A copy as a PyTorch tensor on `device`, shaped as `to_numpy` shapes it."""
        return self._to_tensor(self._shown_axes(keep_dims), device)

    def __repr__(self) -> str:
        return f"<{self.n}x{self.m} ti.Matrix.field>"


def grid_field(dtype: DataType, element_shape: tuple[int, ...], name: str) -> GridField:
    return MatrixField(dtype, element_shape, name) if element_shape else ScalarField(dtype, name)


def field_of(element: Element) -> GridField:
    """Another object for the field that has these components."""
    made = grid_field(element[0].dtype, element.shape, element.name)
    made._components = element
    return made
