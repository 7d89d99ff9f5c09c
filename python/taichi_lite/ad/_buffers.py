"""What a tape or forward mode knows about each field and array that it meets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from taichi_lite import _runtime
from taichi_lite._base import _core
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._kernels.derivatives import shadow_components
from taichi_lite._language.contract import FieldUse
from taichi_lite._storage.description import FieldStorage
from taichi_lite._storage.field import GridField
from taichi_lite._storage.grid import Grid, exported
from taichi_lite._storage.ndarray import Ndarray, zeros_like
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._storage.shadows import BORROWED, shadow_of
from taichi_lite._storage.snode import place_shadows
from taichi_lite._storage.struct_field import StructField
from taichi_lite._values.texture_types import TextureType
from taichi_lite.ad import _foreign
from taichi_lite.ad._spans import Spans
from taichi_lite.ad._trees import Trees

# For each axis, the first index and the one after the last.
Box = Sequence[tuple[int, int]]


def saved_box(view: _core.FieldView, box: Box) -> _core.SavedBox | _core.SavedCells:
    """A copy of at least these elements. That of a sparse field has all its active ones."""
    return _core.SavedCells(view) if view.is_sparse else _core.SavedBox(view, box)


class Buffer:
    """One without a derivative of its own borrows one, when a derivative first flows into it."""

    name: str
    noun = ""  # what messages put before its name
    view: Any = None  # our own memory, which a tape can save and put back
    key: tuple[object, ...] | None = None  # of that memory: its allocation, and the place in it
    trees: frozenset[_core.SparseTree] = frozenset()  # those of a sparse field
    role: str | None = None  # that of its derivative: the mode's own, or the borrowed one
    can_borrow = False
    is_constant = False  # a derivative stops here, because the user has said so
    is_quantised = False
    is_used = False  # by a kernel, other than in a `no_grad` function
    is_computed = False  # a derivative has flowed into it
    is_copied = False  # Python or a `no_grad` function has read it, perhaps to load it again
    is_live = False  # its borrowed gradient may be other than zero, by now in the backward pass
    lost: str | None = None  # why it lacks the derivative that has flowed into it
    is_lost_by_hand = False  # the cause is a function with a hand-written gradient
    needed: Any = None  # the elements whose present values the backward pass reads
    left: Any = None  # those that it may read, as a function with a hand-written gradient left them

    def _track(self, view: _core.FieldView) -> None:
        self.view, self.needed, self.left = view, _core.BoxSet(), _core.BoxSet()

    @property
    def is_varied(self) -> bool:
        return self.role is not None or self.lost is not None

    @property
    def is_declared(self) -> bool:
        return self.role in BORROWED

    @property
    def is_unstable(self) -> bool:
        """Whether it may change with nothing to tell the tape, and no way to copy it."""
        return self.needed is None or _core.is_exported(self.view)

    def whole(self) -> Box:
        raise NotImplementedError

    def borrow(self, role: str) -> None:
        raise NotImplementedError

    def derivative_view(self) -> _core.FieldView:
        raise NotImplementedError

    def release(self) -> None:
        """The tape or the forward mode has ended."""

    def read(self, address: Sequence[int]) -> float | None:
        """The number at a component and indices, or None if there is none."""
        try:
            return float(self.view.read(address[1:], address[0]))
        except IndexError:
            return None


class FieldBuffer(Buffer):
    def __init__(self, storage: FieldStorage, scalars: tuple[Any, ...], role: str) -> None:
        self.name, self.key = storage.name, storage.place()
        self._storage, self._scalars = storage, scalars
        self._track(self._view_at(storage.components))
        self.trees = frozenset(holder.tree for holder in storage.holders())
        if any(scalar.role for scalar in scalars):
            self.needed = self.left = None  # the backward pass changes gradients itself
        if storage.packings:
            # A copy that was put back would be rounded again, so a launch logs what it reads.
            self.needed = self.left = None
            self.is_quantised = True
            self.is_constant = any(role in scalar.constant_in for scalar in scalars)
        elif shadow_components(FieldUse(0, storage, scalars), role, None):
            self.role = role
        else:
            self.can_borrow = bool(scalars) and all(each.may_borrow(role) for each in scalars)
            self.is_constant = storage.dtype.is_float and not self.can_borrow

    def _view_at(self, components: Sequence[Any]) -> _core.FieldView:
        return self._storage._replace(components=tuple(components)).view(_runtime.current().core)

    def whole(self) -> Box:
        return [
            (k, k + n) for k, n in zip(self._storage.origin, self._storage.extents, strict=True)
        ]

    def borrow(self, role: str) -> None:
        # Compiled kernels are bound to its address, so it stays with the field for the next time.
        place_shadows(self._scalars, role)
        self.role = role
        self.derivative_view().fill([0] * len(self._storage.components))

    def derivative_view(self) -> _core.FieldView:
        assert self.role is not None
        use = FieldUse(0, self._storage, self._scalars)
        return self._view_at(shadow_components(use, self.role, None))


class NdarrayBuffer(Buffer):
    def __init__(self, array: Ndarray, role: str) -> None:
        self.name, self._array, self.key = "", array, (id(array), 0)
        self._track(array._host_view())
        if shadow_of(array, role) is not None:
            self.role = role
        else:
            self.is_constant = role in array._constant_in
            self.can_borrow = array.dtype.is_float and not self.is_constant

    def whole(self) -> Box:
        return [(0, extent) for extent in self._array.shape]

    def borrow(self, role: str) -> None:
        setattr(self._array, role, zeros_like(self._array))
        self.role = role

    def derivative_view(self) -> _core.FieldView:
        return cast("Ndarray", getattr(self._array, self.role or ""))._host_view()

    def release(self) -> None:
        if self.role is not None and not self.is_declared:
            delattr(self._array, self.role)


class TextureBuffer(NdarrayBuffer):
    """A tape keeps its texels for the backward pass, but a derivative that reaches it is lost."""

    noun = "the texture "

    def __init__(self, array: Ndarray, role: str) -> None:
        super().__init__(array, role)
        self.can_borrow = False


class ForeignBuffer(Buffer):
    """An array of another library, or a sparse matrix builder. Neither can borrow a derivative."""

    viewed: Buffer | None = None  # the field or ndarray whose memory it shares

    def __init__(self, array: Any, role: str) -> None:
        self.name, self.array = "", array
        if shadow_of(array, role) is not None:
            self.role = role
        if hasattr(array, "_host_view"):
            self.view = array._host_view()

    @property
    def is_unstable(self) -> bool:
        return not _foreign.can_copy(self.array)

    def read(self, address: Sequence[int]) -> float | None:
        return _foreign.read_number(self.array, address)

    def overlaps(self, other: ForeignBuffer) -> bool:
        firsts, ends = zip(_foreign.span_of(self.array), _foreign.span_of(other.array), strict=True)
        return bool(max(firsts) < min(ends))


class Buffers:
    """Holds each field and ndarray that it has seen, so that no other takes its identity."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.changes = 0  # rises when a buffer gains or loses a derivative, or is exported
        self.own: dict[object, Buffer] = {}  # by their keys
        self.trees = Trees(role)
        self._by_grid: dict[int, tuple[object, Buffer]] = {}
        # Foreign memory that a derivative has flowed into, with the loss if that has no gradient.
        self._varied: Spans[tuple[str | None, bool]] = Spans()

    def __iter__(self) -> Any:
        return iter(list(self.own.values()))

    def in_tree(self, tree: _core.SparseTree) -> list[Buffer]:
        return [buffer for buffer in self if tree in buffer.trees]

    def of_field(self, storage: FieldStorage, scalars: tuple[Any, ...]) -> Buffer:
        if (key := storage.place()) not in self.own:
            self.own[key] = FieldBuffer(storage, scalars, self.role)
        buffer = self.own[key]
        buffer.name = buffer.name or storage.name
        return buffer

    def of(self, value: Any) -> Buffer:
        """For a field of scalars, vectors or matrices, or any array."""
        if (known := self._by_grid.get(id(value))) is not None:
            return known[1]
        buffer: Buffer
        if isinstance(value, GridField):
            buffer = self.of_field(value._storage()[0], value._whole_scalars())
        elif isinstance(value, Ndarray):
            buffer = NdarrayBuffer(value, self.role)
            self.own[buffer.key] = buffer
        elif isinstance(value, OpaqueArray) and isinstance(value._annotation, TextureType):
            buffer = TextureBuffer(value._array, self.role)
            self.own[buffer.key] = buffer
        else:
            return self._of_foreign(value)
        self._by_grid[id(value)] = value, buffer
        return buffer

    def _of_foreign(self, array: Any) -> ForeignBuffer:
        buffer = ForeignBuffer(array, self.role)
        if buffer.role is None and (loss := self._varied.find(array)):
            buffer.lost, buffer.is_lost_by_hand = loss
        if exported and (grid := _grid_under(array)) is not None:
            buffer.viewed = self.of(grid)
            if buffer.viewed.is_varied and buffer.role is None:
                buffer.lost = "it is a view of a field or an ndarray; pass that itself"
        return buffer

    def is_varied_array(self, value: Any) -> bool:
        """Whether it is a NumPy array or a tensor with values that Python must not compute on."""
        if not _foreign.holds_floats(value):
            return False
        grid = _grid_under(value)
        return bool(self._varied.find(value) or (grid is not None and self.of(grid).is_varied))

    def note_varied(self, buffer: ForeignBuffer) -> None:
        self._varied.add(buffer.array, (buffer.lost, buffer.is_lost_by_hand))

    def lend(self, buffer: Buffer) -> None:
        if buffer.role is None:
            buffer.borrow(BORROWED[self.role])
            self.changes += 1

    def lose(self, buffer: Buffer, reason: str, *, by_hand: bool = False) -> None:
        buffer.lost, buffer.is_lost_by_hand = reason, by_hand
        self.changes += 1
        if isinstance(buffer, ForeignBuffer):
            self.note_varied(buffer)
            if buffer.viewed is not None:
                self.lose(buffer.viewed, reason, by_hand=by_hand)

    def lose_to_quantising(self, buffer: Buffer, writer: str) -> None:
        self.lose(
            buffer,
            f"{writer} stored it in a quantised field, which cannot hold one. Use an ordinary "
            f"field, or declare the quantised one with needs_{self.role}=False",
        )

    def release(self) -> None:
        for buffer in self.own.values():
            buffer.release()


def exported_grids() -> Iterator[Grid]:
    """Those that another library may have a view of."""
    for grid in list(exported.values()):
        try:
            grid._host_view()
        except TaichiRuntimeError:  # it has been destroyed
            continue
        yield grid


def _grid_under(array: Any) -> Grid | None:
    """The one that has the array's first element. Several may lie interleaved."""
    start, end = _foreign.span_of(array)
    for grid in exported_grids() if start < end else ():
        _, address, extents, strides = _core.describe_view(grid._host_view())
        rest = start - address
        for stride, extent in sorted(zip(strides, extents, strict=True), reverse=True):
            rest -= stride * min(max(rest, 0) // max(stride, 1), extent - 1)
        if rest == 0 and all(extents):
            return grid
    return None


def box_of(buffer: Buffer, indices: Sequence[int] | None) -> Box:
    """That of one element, or of all."""
    return buffer.whole() if indices is None else [(index, index + 1) for index in indices]


def grids_in(value: Any) -> list[Grid]:
    if isinstance(value, StructField):
        return list(value._grids())
    return [value] if isinstance(value, Grid) else []
