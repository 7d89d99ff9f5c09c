"""`ti.Struct` and `ti.types.struct`. One class serves both scopes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, ItemsView, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from taichi_lite._base import scope
from taichi_lite._base.dtypes import DataType, is_scalar_type, scalar_type
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.host_arrays import EXACT_IN_A_DOUBLE
from taichi_lite._base.number import is_tracked
from taichi_lite._base.pickling import Reduced, found_at, rebuilds, reduced
from taichi_lite._base.public import public
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import ElementType, MatrixType
from taichi_lite._values.member_types import MemberTypes

if TYPE_CHECKING:
    from taichi_lite._storage.struct_field import StructField


# What a pickle of a struct holds: its members, and its type if it has one.
_State = tuple[dict[str, Any], "StructType | None"]


def _as_member(value: object) -> object:
    if isinstance(value, (list, tuple, np.ndarray)):
        return Matrix(value)
    return Struct(value) if isinstance(value, dict) else value


class LinkedMembers(MutableMapping[str, Any]):
    """Members that lie in a field, from which each access fetches one."""

    def snapshot(self) -> Mapping[str, Any]:
        """Their present values, fetched together."""
        raise NotImplementedError


def _present_members(value: Struct) -> Mapping[str, Any]:
    members = members_of(value)
    return members.snapshot() if isinstance(members, LinkedMembers) else members


@public("taichi_lite.Struct")
class Struct:
    """A value with named members, such as `ti.Struct(mass=1.0, at=ti.Vector([0, 0]))`.

    Each member is a scalar, a vector, a matrix or another struct.
    """

    # With a dict, it has the layout of a dataclass's values, and can turn into one when unpickled.
    __slots__ = ("__dict__", "__weakref__", "_members", "_type")
    _members: MutableMapping[str, Any]
    _type: StructType | None

    def __init__(self, *args: dict[str, object], **kwargs: object) -> None:
        if len(args) > 1 or (args and (kwargs or not isinstance(args[0], dict))):
            raise TaichiSyntaxError("ti.Struct takes either one dict or keyword arguments")
        members = args[0] if args else kwargs
        object.__setattr__(self, "_members", {k: _as_member(v) for k, v in members.items()})
        object.__setattr__(self, "_type", None)

    def __reduce__(self) -> tuple[type[Struct], tuple[()], _State]:
        return Struct, (), (dict(_present_members(self)), type_of(self))

    def __setstate__(self, state: _State) -> None:
        object.__setattr__(self, "_members", state[0])
        object.__setattr__(self, "_type", state[1])
        if state[1] is not None and type(self) is Struct:
            object.__setattr__(self, "__class__", state[1]._value_class)

    def __getattribute__(self, name: str) -> Any:
        # Members come first, so that one may be called `keys` or `items`.
        members = members_of(self)
        if name in members:
            return members[name]
        struct_type = type_of(self)
        if struct_type is not None and name in struct_type.methods:
            return struct_type._bound(name, self)
        return object.__getattribute__(self, name)

    def __getitem__(self, name: str) -> Any:
        return members_of(self)[name]

    def __setitem__(self, name: str, value: object) -> None:
        members, struct_type = members_of(self), type_of(self)
        if name not in members:
            raise AttributeError(f"the struct has no member '{name}'")
        if struct_type is not None and name in struct_type._members:  # it may have been deleted
            value = convert(struct_type._members[name], value)
        value = _as_member(value)
        if scope.active_trace() is None or not _store_in_places(members[name], value):
            members[name] = value

    def __setattr__(self, name: str, value: object) -> None:
        if is_property(self, name):
            object.__setattr__(self, name, value)
        else:
            Struct.__setitem__(self, name, value)

    def __len__(self) -> int:
        return len(members_of(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(members_of(self).values())

    @property
    def keys(self) -> list[str]:
        """The names of the members, in order."""
        return list(members_of(self))

    @property
    def entries(self) -> dict[str, Any]:
        """A dict of the members by their names."""
        return dict(members_of(self))

    @property
    def items(self) -> ItemsView[str, Any]:
        """Each member's name and value."""
        return members_of(self).items()

    @property
    def methods(self) -> Mapping[str, object]:
        """The functions of its `@ti.dataclass`, by their names."""
        return methods_of(self)

    def to_dict(self) -> dict[str, object]:
        """The members as nested dicts, lists and numbers."""

        def plain(value: object) -> object:
            if isinstance(value, Struct):
                return Struct.to_dict(value)
            return value.to_list() if isinstance(value, Matrix) else value

        return {name: plain(value) for name, value in _present_members(self).items()}

    def __repr__(self) -> str:
        return str(Struct.to_dict(self))

    @staticmethod
    def field(members: Mapping[str, ValueType], *args: Any, **kwargs: Any) -> StructField:
        """A field of structs whose `members` are a dict of types. The rest is as for `ti.field`."""
        methods = kwargs.pop("methods", None)
        return StructType(members, methods).field(*args, **kwargs)


# A member may itself be called `_members` or `_type`, and would then hide the attribute.
members_of: Callable[[Struct], MutableMapping[str, Any]] = vars(Struct)["_members"].__get__
type_of: Callable[[Struct], StructType | None] = vars(Struct)["_type"].__get__


def methods_of(value: Struct) -> Mapping[str, object]:
    struct_type = type_of(value)
    return {} if struct_type is None else struct_type.methods


def is_property(value: object, name: str) -> bool:
    is_other = not isinstance(value, Struct) or name in members_of(value)
    return not is_other and isinstance(getattr(type(value), name, None), property)


def _store_in_places(member: object, value: object) -> bool:
    """A plain Python method may assign to a kernel's variable or element. False for all else."""
    places = list(leaves(member))
    if not all(hasattr(type(each), "place") and each.place.is_place() for each in places):
        return False
    for place, leaf in zip(places, [+leaf for leaf in leaves(value)], strict=True):
        place.fill(leaf)
    return True


def struct_of(members: MutableMapping[str, Any], struct_type: StructType | None) -> Struct:
    """Wraps a mapping without copying it, so a field's element can read and write through one."""
    value = object.__new__(Struct if struct_type is None else struct_type._value_class)
    object.__setattr__(value, "_members", members)
    object.__setattr__(value, "_type", struct_type)
    return value


def is_value_type(annotation: object) -> TypeGuard[ValueType]:
    return is_scalar_type(annotation) or isinstance(annotation, (MatrixType, StructType))


def convert(value_type: ValueType, value: object) -> Any:
    """A copy of `value` as a scalar, matrix or struct type, in whichever scope is current."""
    if isinstance(value_type, StructType):
        return value_type.cast(value)
    if isinstance(value_type, MatrixType):
        return value_type(value)
    dtype = scalar_type(value_type)
    trace = scope.active_trace()
    if trace is not None:
        return trace.assemble([value], (), dtype)
    if not isinstance(value, (int, float, np.number, np.bool_)):
        raise TaichiTypeError(f"expected a number for a member of type {dtype}, got {value!r}")
    if dtype.is_float and is_tracked(value):
        return value
    stored = dtype.store(value)
    # A float member keeps all of a double, for an f64 that it may be copied to. An integer that no
    # double holds is rounded here, or it would be rounded twice.
    is_double = not isinstance(value, (int, np.integer)) or abs(int(value)) <= EXACT_IN_A_DOUBLE
    return float(value) if dtype.is_float and is_double else stored


class InvalidMemberError(TaichiTypeError, ValueError):
    """Taichi raises ValueError for a member's type."""


def _holds(value_type: object, part: object) -> bool:
    members = value_type._members.values() if isinstance(value_type, StructType) else ()
    return value_type is part or any(_holds(member, part) for member in members)


def _check_member(name: str, member_type: object, within: StructType | None = None) -> None:
    if isinstance(member_type, StructType) and member_type.is_pack:
        raise InvalidMemberError(
            f"Invalid data type {member_type}: only another argument pack can hold one"
        )
    if not is_value_type(member_type):
        raise InvalidMemberError(
            f"member '{name}' needs a scalar, vector, matrix or struct type, not {member_type!r}"
        )
    if within is not None and _holds(member_type, within):
        raise InvalidMemberError(f"member '{name}' would make {within} contain itself")


class StructType:
    """A struct type. Calling it builds a value; members that are left out are zero."""

    is_pack = False  # see argument_pack.py
    _value_class: type[Struct] = Struct  # see dataclass.py

    def __init__(
        self,
        members: Mapping[str, ValueType],
        methods: Mapping[str, object] | None = None,
        name: str = "struct",
    ) -> None:
        for member, member_type in members.items():
            _check_member(member, member_type)
        # A change replaces this dict, so that a field can tell that its type is no longer this one.
        self._members = dict(members)
        self.methods = dict(methods or {})
        self.__name__ = name

    @property
    def members(self) -> dict[str, DataType | MatrixType | StructType]:
        """Each member's `DataType`, `MatrixType` or `StructType`.

        Changing this dict changes the type, for the values and fields that are made afterwards.
        """
        types = {name: resolved(member) for name, member in self._members.items()}
        return MemberTypes(types, self._assign_member, self._delete_member)

    @members.setter
    def members(self, members: Mapping[str, ValueType]) -> None:
        for name, member_type in members.items():
            _check_member(name, member_type, within=self)
        self._members = dict(members)

    def _assign_member(self, name: str, member_type: ValueType) -> None:
        self.members = self._members | {name: member_type}

    def _delete_member(self, name: str) -> None:
        self.members = {k: t for k, t in self._members.items() if k != name}

    def _with_members(self, members: dict[str, ValueType]) -> StructType:
        """Another type, with the same name and methods."""
        other = StructType(members, self.methods, self.__name__)
        other._value_class = self._value_class
        return other

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if len(args) > len(self._members):
            raise TaichiSyntaxError(f"{self} has {len(self._members)} members, got {len(args)}")
        given = dict(zip(self._members, args, strict=False))
        for name in kwargs:
            if name in given or name not in self._members:
                problem = "got two values for" if name in given else "has no"
                raise TaichiSyntaxError(f"{self} {problem} member '{name}'")
        given |= kwargs
        for name, value in given.items():
            # Anything but a whole struct is the first argument of a nested one.
            member = self._members[name]
            if isinstance(member, StructType) and not isinstance(value, (Struct, dict)):
                given[name] = member(value)
        return self._build(given)

    def _build(self, given: Mapping[str, object]) -> Struct:
        return struct_of({k: convert(t, given.get(k, 0)) for k, t in self._members.items()}, self)

    def cast(self, value: object) -> Struct:
        """Makes a value of this type from a struct or a dict with the same members.

        Given a scalar, it fills every member with that.
        """
        members = _present_members(value) if isinstance(value, Struct) else value
        if not isinstance(members, Mapping):
            return struct_of({k: convert(t, value) for k, t in self._members.items()}, self)
        if members.keys() != self._members.keys():
            raise TaichiTypeError(f"expected {self}, got a struct of {', '.join(members)}")
        converted: Struct = self(*(members[name] for name in self._members))
        return converted

    filled_with_scalar = cast

    def matches(self, value: Struct) -> bool:
        """Whether the value has these members, and their types if it has a type of its own."""
        own_type = type_of(value)
        if own_type is None:
            return members_of(value).keys() == self._members.keys()
        same_names = list(members_of(value)) == list(self._members)
        return same_names and list(leaf_types(own_type)) == list(leaf_types(self))

    def field(self, *args: Any, **kwargs: Any) -> StructField:
        """A field of such structs. The arguments are those of `ti.field`, after the dtype."""
        from taichi_lite._storage.declaration import field  # noqa: PLC0415

        return field(self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        methods = self.__dict__.get("methods", {})
        if name not in methods:
            raise AttributeError(f"a struct type has no attribute '{name}'")
        return self._bound(name, None)

    def _bound(self, name: str, value: Struct | None) -> Any:
        method: Any = self.methods[name]
        if not hasattr(method, "__get__"):
            return method
        # A class method gets this type, unless it calls `super()`, which needs a real class.
        code = isinstance(method, classmethod) and inspect.unwrap(method.__func__).__code__
        needs_class = code and "__class__" in code.co_freevars
        return method.__get__(value, self._value_class if needs_class else self)

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type[Struct]]:
        if self._value_class is Struct:
            raise TaichiTypeError(f"a class can inherit from a @ti.dataclass, but not from {self}")
        return (self._value_class,)

    def __deepcopy__(self, memo: object) -> StructType:
        return self

    def __reduce__(self) -> str | Reduced:
        """Stored pickles hold the names of the attributes, so those must stay."""
        name = vars(self).get("__qualname__")
        if name and found_at(self.__module__, name) is self:
            # Methods are stored by name, as attributes of their class. So that goes by name too.
            if self.methods:
                return str(name)
            return reduced("dataclass", self.__module__, name, self._members)
        state = dict(vars(self))
        if not any(map(callable, self.methods.values())):
            state.pop("_value_class", None)
        return struct, (), state

    def __instancecheck__(self, value: object) -> bool:
        if self._value_class is not Struct:
            return isinstance(value, self._value_class)
        return isinstance(value, Struct) and type_of(value) is self

    def __subclasscheck__(self, other: object) -> bool:
        kind = other._value_class if isinstance(other, StructType) else other
        is_dataclass = self._value_class is not Struct and isinstance(kind, type)
        return other is self or (is_dataclass and issubclass(kind, self._value_class))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"{self.__name__}({', '.join(f'{k}={t}' for k, t in self.members.items())})"


# The type of a kernel's argument or result, or of a field's elements.
ValueType = ElementType | StructType


@rebuilds("dataclass")
def _rebuild_dataclass(module: str, name: str, members: dict[str, ValueType]) -> StructType:
    """The program's own class if it has the same one, and otherwise a type with these members."""
    made, known = StructType(members, name=name.rpartition(".")[2]), found_at(module, name)
    return known if isinstance(known, StructType) and repr(known) == repr(made) else made


def resolved(value_type: ValueType) -> DataType | MatrixType | StructType:
    """The same type, with `float`, `int` or `bool` replaced by what it stands for now."""
    if isinstance(value_type, (MatrixType, StructType)):
        return value_type
    return scalar_type(value_type)


def leaf_types(value_type: ValueType) -> Iterator[tuple[DataType, tuple[int, ...]]]:
    """The dtype and shape of each scalar, vector and matrix in a type, depth first."""
    if isinstance(value_type, StructType):
        for member in value_type.members.values():
            yield from leaf_types(member)
    elif isinstance(value_type, MatrixType):
        yield value_type.dtype, value_type.get_shape()
    else:
        yield scalar_type(value_type), ()


def leaves(value: object) -> Iterator[Any]:
    """The scalars, vectors and matrices in a value, in the order of `leaf_types`."""
    if isinstance(value, Struct):
        for member in members_of(value).values():
            yield from leaves(member)
    else:
        yield value


def from_leaves(value_type: ValueType, next_leaf: Callable[[], Any]) -> Any:
    """The inverse of `leaves`."""
    if not isinstance(value_type, StructType):
        return next_leaf()
    members = {k: from_leaves(t, next_leaf) for k, t in value_type.members.items()}
    return struct_of(members, value_type)


@public("taichi_lite.types.struct")
def struct(**members: Any) -> StructType:
    """The type of structs, with a keyword for each member's name and type.

    It serves as an annotation and as the dtype of a field, and calling it makes a value. The
    keyword `__struct_methods` may give a dict of methods, as a `@ti.dataclass` has.

    ```python
    Ball = ti.types.struct(centre=ti.math.vec3, radius=ti.f32)
    assert Ball(radius=2).centre.x == 0
    ```
    """
    methods = members.pop("__struct_methods", None)
    return StructType(members, methods)
