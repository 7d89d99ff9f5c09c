"""Fields of structs, which are a field for each member."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from taichi_lite._base import _core
from taichi_lite._base.errors import HostIndexError, TaichiIndexError
from taichi_lite._storage.description import KernelStructField
from taichi_lite._storage.field import Field, GridField
from taichi_lite._storage.grid import Integers, load_arrays, load_tensors
from taichi_lite._storage.scalar import Scalar
from taichi_lite._values.linked_matrix import stored_entries
from taichi_lite._values.matrix import matrix_of
from taichi_lite._values.struct import LinkedMembers, Struct, StructType, leaves, struct_of

if TYPE_CHECKING:
    from torch import device as Device


def _is_observed() -> bool:
    """A tape hears of each member that Python reads or writes, one at a time."""
    return _core.interceptor() is not None or bool(_core.watchers)


class _Element(LinkedMembers):
    """The members of one element, read and written in place."""

    def __init__(self, field: StructField, indices: list[int]) -> None:
        self._field = field
        self._fields = field.field_dict
        self._indices = indices

    def snapshot(self) -> Mapping[str, Any]:
        if _is_observed():
            return self
        views = [grid._host_view() for grid in self._field._grids()]
        try:
            return _members_from(self._field, iter(_core.read_elements(self._indices, views)))
        except TaichiIndexError as error:
            raise HostIndexError(*error.args) from None

    def __getitem__(self, name: str) -> Any:
        return self._fields[name][self._indices]

    def __setitem__(self, name: str, value: object) -> None:
        self._fields[name][self._indices] = value

    def __delitem__(self, name: str) -> None:
        raise TypeError("a member of a struct cannot be deleted")

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def _members_from(field: StructField, elements: Iterator[list[float]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, member in field.field_dict.items():
        if isinstance(member, StructField):
            members[name] = struct_of(_members_from(member, elements), member._struct_type)
        elif member._element_shape:
            members[name] = matrix_of(
                stored_entries(next(elements), member._element_shape, member.dtype)
            )
        else:
            (members[name],) = next(elements)
    return members


class StructField(Field, KernelStructField):
    """A field of structs. Each member is an attribute, and a field in its own right."""

    def __init__(self, struct_type: StructType, members: dict[str, GridField | StructField]):
        self._declared_type, self._member_types = struct_type, struct_type._members
        self._nested = {k: m for k, m in members.items() if isinstance(m, StructField)}
        self.field_dict = members
        for name, member in members.items():
            if name not in vars(self) and not (name.startswith("_") and hasattr(type(self), name)):
                vars(self)[name] = member

    if TYPE_CHECKING:  # a checker cannot know the members' names

        def __getattr__(self, name: str) -> Any: ...

    @property
    def _struct_type(self) -> StructType:
        """The type that it was made with, whose `members` the program may have changed since."""
        declared, types = self._declared_type, self._member_types
        for name, nested in self._nested.items():
            if (nested_type := nested._struct_type) is not types[name]:
                types = types | {name: nested_type}
        if types is not declared._members:
            self._declared_type = declared._with_members(types)
            self._member_types = self._declared_type._members
        return self._declared_type

    @property
    def keys(self) -> list[str]:
        """The names of the members, in order."""
        return list(self.field_dict)

    def get_member_field(self, key: str) -> GridField | StructField:
        """The field of one member, in the same memory. `particles.pos` is short for it."""
        return self.field_dict[key]

    def _struct_members(self) -> tuple[StructType, Mapping[str, GridField | StructField]]:
        return self._struct_type, self.field_dict

    def _grids(self) -> Iterator[GridField]:
        for member in self.field_dict.values():
            yield from member._grids() if isinstance(member, StructField) else (member,)

    def _scalars(self) -> Iterator[Scalar]:
        for grid in self._grids():
            yield from grid._scalars()

    def _make_shadow(self, role: str) -> StructField | None:
        """A field of structs with the members that are not integers."""
        shadows = {name: getattr(member, role) for name, member in self.field_dict.items()}
        members = {name: shadow for name, shadow in shadows.items() if shadow is not None}
        types = {
            name: shadow._struct_type
            if isinstance(shadow, StructField)
            else self._struct_type.members[name]
            for name, shadow in members.items()
        }
        if not members:
            return None
        return StructField(
            self._struct_type if types == self._struct_type.members else StructType(types), members
        )

    def _pair(self, given: object) -> list[tuple[GridField, Any]]:
        """Each scalar, vector or matrix field below this one, with its part of `given`."""
        if isinstance(given, StructField):
            given = given.field_dict
        if not isinstance(given, Mapping):
            raise TypeError(
                f"expected the members of {self._struct_type}, got {type(given).__name__}"
            )
        if given.keys() != self.field_dict.keys():
            raise ValueError(f"expected the members of {self._struct_type}, got {', '.join(given)}")
        pairs = []
        for name, member in self.field_dict.items():
            if isinstance(member, StructField):
                pairs += member._pair(given[name])
            else:
                pairs.append((member, given[name]))
        return pairs

    def _map(self, function: Callable[[GridField], object]) -> dict[str, Any]:
        return {
            name: member._map(function) if isinstance(member, StructField) else function(member)
            for name, member in self.field_dict.items()
        }

    def _locate(self, key: Integers | None) -> list[int]:
        return next(self._grids())._host_view().locate(key)

    def __getitem__(self, key: Integers | None) -> Any:
        """A struct that reads and writes the element in place."""
        return struct_of(_Element(self, self._locate(key)), self._struct_type)

    def __setitem__(self, key: Integers | None, value: object) -> None:
        indices = self._locate(key)
        pairs = zip(self._grids(), leaves(self._struct_type.cast(value)), strict=True)
        if _is_observed():
            for grid, leaf in pairs:
                grid[indices] = leaf
            return
        elements = [(g._host_view(), dict(enumerate(g._element(leaf)))) for g, leaf in pairs]
        try:
            _core.write_elements(indices, elements)
        except TaichiIndexError as error:
            raise HostIndexError(*error.args) from None

    def __iter__(self) -> Iterator[Any]:
        return iter(next(self._grids()))

    def fill(self, val: object) -> None:
        """Sets every element to a struct, or every scalar to a number."""
        if isinstance(val, (Struct, Mapping)):
            for grid, leaf in zip(self._grids(), leaves(self._struct_type.cast(val)), strict=True):
                grid.fill(leaf)
        else:
            for grid in self._grids():
                for number in grid._element(val):
                    _core.check_range(number, grid.dtype.code)
            for grid in self._grids():
                grid.fill(val)

    def to_numpy(self) -> dict[str, Any]:
        """A dict with an array for each member, or another dict for a nested struct."""
        return self._map(lambda grid: grid.to_numpy())

    def to_torch(self, device: Device | str | None = None) -> dict[str, Any]:
        """A dict with a PyTorch tensor for each member, or another dict for a nested struct."""
        return self._map(lambda grid: grid.to_torch(device))

    def from_numpy(self, array_dict: Mapping[str, object]) -> None:
        """Copies in a dict of arrays, such as `to_numpy` gives. A bad one changes nothing."""
        load_arrays(self._pair(array_dict))

    def from_torch(self, array_dict: Mapping[str, object]) -> None:
        """Copies in a dict of tensors, such as `to_torch` gives. A bad one changes nothing."""
        load_tensors(self._pair(array_dict))

    def copy_from(self, other: StructField) -> None:
        """Copies a field of the same shape whose structs have the same members."""
        copies = [(grid, source, grid._prepare_copy(source)) for grid, source in self._pair(other)]
        for grid, source, converted in copies:
            grid._finish_copy(source, converted)

    def __str__(self) -> str:
        return str(StructField.to_numpy(self))

    def __repr__(self) -> str:
        return f"<ti.field of {self._struct_type}>"
