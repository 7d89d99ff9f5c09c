"""`ti.types.argpack`: a struct of a kernel's arguments, which may hold arrays and textures."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, cast

from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._base.public import public
from taichi_lite._values.annotations import NdarrayType, SparseBuilderType
from taichi_lite._values.struct import (
    InvalidMemberError,
    Struct,
    StructType,
    convert,
    is_value_type,
    members_of,
    resolved,
    type_of,
)


@public("taichi_lite.ArgPack")
class ArgPack(Struct):
    """What a `ti.types.argpack` makes. It copies values, and refers to arrays and to other packs.

    A kernel checks the arrays when it is called.
    """

    __slots__ = ()

    def __init__(
        self, annotations: Mapping[str, Any], dtype: object = None, *args: Any, **kwargs: Any
    ) -> None:
        """`annotations` has the members' types. Their values come as one dict, or by keyword."""
        if len(args) > 1 or (args and (kwargs or not isinstance(args[0], dict))):
            raise TaichiSyntaxError("ti.ArgPack takes either one dict or keyword arguments")
        pack = ArgPackType(**annotations)(**(args[0] if args else kwargs))
        Struct.__setstate__(self, (dict(members_of(pack)), type_of(pack)))

    def __reduce__(self) -> Any:
        return ArgPack, ({},), (dict(members_of(self)), type_of(self))

    def __setitem__(self, name: str, value: object) -> None:
        if name not in members_of(self):
            raise AttributeError(f"the argument pack has no member '{name}'")
        members_of(self)[name] = cast("ArgPackType", type_of(self)).member_from(name, value)

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value


class ArgPackType(StructType):
    """The type that `ti.types.argpack` gives.

    Calling it builds a pack. Values that are left out are zero, and arrays None.
    """

    is_pack = True

    def __init__(self, /, **members: Any) -> None:
        super().__init__({}, name="argpack")
        for name, member in members.items():
            is_bare = member is NdarrayType or member is SparseBuilderType
            member_type = self._members[name] = member() if is_bare else member
            if "." in name:
                raise TaichiTypeError(f"the name of a member cannot have a dot, as '{name}' does")
            if not (is_value_type(member_type) or isinstance(member_type, NdarrayType)):
                raise InvalidMemberError(
                    f"Invalid data type {member!r}: member '{name}' needs a scalar, vector, "
                    "matrix, struct, array, texture or argument pack type"
                )

    @property  # type: ignore[misc]
    def members(self) -> dict[str, Any]:
        """Each member's type."""
        return {
            name: member if isinstance(member, NdarrayType) else resolved(member)
            for name, member in self._members.items()
        }

    @property
    def holds_arrays(self) -> bool:
        """Whether it, or a pack within it, has an array or a texture as a member."""
        return any(
            member.holds_arrays
            if isinstance(member, ArgPackType)
            else isinstance(member, NdarrayType)
            for member in self._members.values()
        )

    def matches(self, value: Struct) -> bool:
        return members_of(value).keys() == self._members.keys()

    def member_from(self, name: str, value: object) -> object:
        """What the member holds when it is given this value."""
        member = self._members[name]
        if isinstance(member, NdarrayType):
            return value
        if isinstance(value, ArgPack) and type_of(value) is member:
            return value
        return convert(member, value)

    def _build(self, given: Mapping[str, object]) -> ArgPack:
        members = {}
        for name, member in self._members.items():
            if name in given:
                members[name] = self.member_from(name, given[name])
            elif isinstance(member, NdarrayType):
                members[name] = None
            else:
                members[name] = member() if isinstance(member, StructType) else convert(member, 0)
        pack = object.__new__(ArgPack)
        Struct.__setstate__(pack, (members, self))
        return pack

    def __reduce__(self) -> tuple[Callable[[], StructType], tuple[()], dict[str, object]]:
        return argpack, (), vars(self)

    def __str__(self) -> str:
        return f"<ti.ArgPackType {', '.join(f'{k}={t}' for k, t in self.members.items())}>"

    __repr__ = __str__


@public("taichi_lite.types.argpack")
def argpack(**members: Any) -> ArgPackType:
    """The type of a kernel's parameter that bundles values, arrays, textures and other packs."""
    return ArgPackType(**members)
