"""`ti.Struct`, `ti.types.struct` and `@ti.dataclass`. One class serves both scopes."""

from __future__ import annotations

import contextlib
import inspect
import operator
import sys
from collections.abc import Callable, ItemsView, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from taichi_lite._base import scope
from taichi_lite._base.dtypes import DataType, is_scalar_type, scalar_type
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.host_arrays import EXACT_IN_A_DOUBLE
from taichi_lite._base.number import is_tracked
from taichi_lite._base.pickling import Reduced, rebuilds, reduced
from taichi_lite._base.public import public
from taichi_lite._values.matrix import Matrix
from taichi_lite._values.matrix_type import ElementType, MatrixType

if TYPE_CHECKING:
    from taichi_lite._storage.struct_field import StructField


# What a pickle of a struct holds: its members, and its type if it has one.
_State = tuple[dict[str, Any], "StructType | None"]


def _as_member(value: object) -> object:
    if isinstance(value, (list, tuple, np.ndarray)):
        return Matrix(value)
    return Struct(value) if isinstance(value, dict) else value


@public("taichi_lite.Struct")
class Struct:
    """Named members, each a scalar, a vector, a matrix or another struct."""

    __slots__ = ("__weakref__", "_members", "_type")
    _members: MutableMapping[str, Any]
    _type: StructType | None

    def __init__(self, *args: dict[str, object], **kwargs: object) -> None:
        if len(args) > 1 or (args and (kwargs or not isinstance(args[0], dict))):
            raise TaichiSyntaxError("ti.Struct takes either one dict or keyword arguments")
        members = args[0] if args else kwargs
        object.__setattr__(self, "_members", {k: _as_member(v) for k, v in members.items()})
        object.__setattr__(self, "_type", None)

    def __reduce__(self) -> tuple[type[Struct], tuple[()], _State]:
        return Struct, (), (dict(self._members), self._type)

    def __setstate__(self, state: _State) -> None:
        object.__setattr__(self, "_members", state[0])
        object.__setattr__(self, "_type", state[1])

    def __getattribute__(self, name: str) -> Any:
        # Members come first, so that one may be called `keys` or `items`.
        members = object.__getattribute__(self, "_members")
        if name in members:
            return members[name]
        struct_type = object.__getattribute__(self, "_type")
        if struct_type is not None and name in struct_type.methods:
            method = struct_type.methods[name]
            return method.__get__(self, Struct) if hasattr(method, "__get__") else method
        return object.__getattribute__(self, name)

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self._members:
            raise AttributeError(f"the struct has no member '{name}'")
        if self._type is not None:
            value = convert(self._type.members[name], value)
        self._members[name] = _as_member(value)

    __setattr__ = __setitem__

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    @property
    def keys(self) -> list[str]:
        return list(self._members)

    @property
    def entries(self) -> dict[str, Any]:
        return dict(self._members)

    @property
    def items(self) -> ItemsView[str, Any]:
        return self._members.items()

    @property
    def methods(self) -> Mapping[str, object]:
        return {} if self._type is None else self._type.methods

    def to_dict(self) -> dict[str, object]:
        """The members as nested dicts, lists and numbers."""

        def plain(value: object) -> object:
            if isinstance(value, Struct):
                return Struct.to_dict(value)
            return value.to_list() if isinstance(value, Matrix) else value

        return {name: plain(value) for name, value in self._members.items()}

    def __repr__(self) -> str:
        return str(Struct.to_dict(self))

    @staticmethod
    def field(members: Mapping[str, ValueType], *args: Any, **kwargs: Any) -> StructField:
        """A field of structs. The other arguments are those of `ti.field`."""
        methods = kwargs.pop("methods", None)
        return StructType(members, methods).field(*args, **kwargs)


def struct_of(members: MutableMapping[str, Any], struct_type: StructType | None) -> Struct:
    """Wraps a mapping without copying it, so a field's element can read and write through one."""
    value = object.__new__(Struct)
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


class StructType:
    """A struct type. Calling it builds a value; members that are left out are zero."""

    is_pack = False  # see argument_pack.py

    def __init__(
        self,
        members: Mapping[str, ValueType],
        methods: Mapping[str, object] | None = None,
        name: str = "struct",
    ) -> None:
        for member, member_type in members.items():
            if isinstance(member_type, StructType) and member_type.is_pack:
                raise InvalidMemberError(
                    f"Invalid data type {member_type}: only another argument pack can hold one"
                )
            if not is_value_type(member_type):
                raise InvalidMemberError(
                    f"member '{member}' needs a scalar, vector, matrix or struct type, "
                    f"not {member_type!r}"
                )
        self._members = dict(members)
        self.methods = dict(methods or {})
        self.__name__ = name

    @property
    def members(self) -> dict[str, DataType | MatrixType | StructType]:
        """Each member's `DataType`, `MatrixType` or `StructType`."""
        return {name: resolved(member) for name, member in self._members.items()}

    def __call__(self, *args: object, **kwargs: object) -> Struct:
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
        """Converts a struct or dict with the same members. A scalar fills every member."""
        members = value._members if isinstance(value, Struct) else value
        if not isinstance(members, Mapping):
            return struct_of({k: convert(t, value) for k, t in self._members.items()}, self)
        if members.keys() != self._members.keys():
            raise TaichiTypeError(f"expected {self}, got a struct of {', '.join(members)}")
        return self(*(members[name] for name in self._members))

    filled_with_scalar = cast

    def matches(self, value: Struct) -> bool:
        """Whether the value has these members, and their types if it has a type of its own."""
        if value._type is None:
            return value._members.keys() == self._members.keys()
        same_names = list(value._members) == list(self._members)
        return same_names and list(leaf_types(value._type)) == list(leaf_types(self))

    def field(self, *args: Any, **kwargs: Any) -> StructField:
        from taichi_lite._storage.declaration import field  # noqa: PLC0415

        return field(self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        methods = self.__dict__.get("methods", {})
        if name not in methods:
            raise AttributeError(f"a struct type has no attribute '{name}'")
        method = methods[name]
        return method.__get__(None, self) if hasattr(method, "__get__") else method

    def __deepcopy__(self, memo: object) -> StructType:
        return self

    def __reduce__(self) -> str | Reduced:
        """Stored pickles hold the names of the attributes, so those must stay."""
        name = vars(self).get("__qualname__")
        if name and _dataclass_at(self.__module__, name) is self:
            # Methods are stored by name, as attributes of their class. So that goes by name too.
            if self.methods:
                return str(name)
            return reduced("dataclass", self.__module__, name, self._members)
        return struct, (), vars(self)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Struct) and value._type is self

    def __repr__(self) -> str:
        return f"{self.__name__}({', '.join(f'{k}={t}' for k, t in self.members.items())})"


# The type of a kernel's argument or result, or of a field's elements.
ValueType = ElementType | StructType


def _dataclass_at(module: str, name: str) -> object:
    """None unless the module is imported already, and has the name."""
    with contextlib.suppress(AttributeError):
        return operator.attrgetter(name)(sys.modules.get(module))
    return None


@rebuilds("dataclass")
def _rebuild_dataclass(module: str, name: str, members: dict[str, ValueType]) -> StructType:
    """The program's own class if it has the same one, and otherwise a type with these members."""
    made, known = StructType(members, name=name.rpartition(".")[2]), _dataclass_at(module, name)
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
        for member in value._members.values():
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
    """The type of structs with these members. `__struct_methods` may give a dict of methods."""
    methods = members.pop("__struct_methods", None)
    return StructType(members, methods)


def dataclass(cls: type) -> StructType:
    """Makes a struct type of a class's annotations. Its functions become methods."""
    members: dict[str, ValueType] = {}
    methods: dict[str, object] = {}
    for base in reversed(cls.__mro__[:-1]):
        members |= inspect.get_annotations(base, eval_str=True)
        methods |= {k: v for k, v in vars(base).items() if not k.startswith("__")}
    for name in members.keys() & methods.keys():
        raise TaichiSyntaxError(f"member '{name}' of a @ti.dataclass cannot have a default value")
    made = StructType(members, methods, cls.__name__)
    vars(made).update(__module__=cls.__module__, __qualname__=cls.__qualname__)
    return made
