"""What the tracer takes from its caller, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from taichi_lite._dtypes import DataType
from taichi_lite._options import Options


@dataclass(frozen=True)
class TraceOptions:
    default_fp: DataType
    default_ip: DataType
    debug: bool = False
    fast_math: bool = True
    in_order: bool = False

    @classmethod
    def of(cls, given: Options) -> TraceOptions:
        return cls(given.default_fp, given.default_ip, given.debug, given.fast_math, given.in_order)


@dataclass(frozen=True)
class ValueArgument:
    """A scalar, vector, matrix or struct, described by its annotation.

    It takes one value parameter for each of `_struct.leaf_types(type)`, consecutively.
    """

    type: Any


@dataclass(frozen=True)
class ArrayArgument:
    """An ndarray of any kind. It takes one array parameter."""

    dtype: DataType
    element_shape: tuple[int, ...]
    rank: int
    wide: bool = False  # some extent is 2^31 or more
    clamp: bool = False  # the annotation says boundary="clamp"


@dataclass(frozen=True)
class TemplateArgument:
    """Any Python object, `self` included. It takes no parameter."""

    value: Any


Argument = ValueArgument | ArrayArgument | TemplateArgument


class FieldUse(NamedTuple):
    buffer: int
    storage: FieldStorage
    scalars: tuple[Any, ...]  # see `KernelField._whole_scalars`


class ArrayShadow(NamedTuple):
    """An array parameter that takes the gradient, the dual or the marks of an argument."""

    argument: int
    role: str
    parameter: int
    buffer: int | None = None  # if the kernel's own source uses it


class TracedKernel(NamedTuple):
    """It refers to no template argument, and to the memory of fields but not to their objects."""

    kernel: Any  # a bound `ir::Kernel`; C++ takes it as `const ir::Kernel&`
    parameters: tuple[int | None, ...]  # each argument's first parameter; None for a template
    allocations: tuple[tuple[int, Any], ...]  # each memory parameter, with its allocation
    # One type for each returned value, which takes a `Result` for each of its `leaf_types`.
    result_types: tuple[Any, ...]
    returns_tuple: bool
    fields: tuple[FieldUse, ...]
    arrays: Mapping[int, int]  # the buffer of each array argument, by the argument's position
    shadows: tuple[ArrayShadow, ...]


class Component(NamedTuple):
    """Where one scalar of a field's elements lies. It mirrors the C++ `Placement`."""

    allocation: Any  # opaque; the same object for all that share the memory
    allocation_bytes: int
    offset: int
    levels: tuple[tuple[int, int, int, int], ...]  # axis, divisor, extent, stride in bytes


class FieldStorage(NamedTuple):
    """A whole scalar, vector or matrix field.

    Two storages are the same buffer if their first components have one allocation and offset.
    """

    name: str
    dtype: DataType
    element_shape: tuple[int, ...]
    extents: tuple[int, ...]
    origin: tuple[int, ...]
    components: tuple[Component, ...]  # row-major


class IndexSpace:
    """The base of what a struct-for runs over: fields and dense nodes of a layout tree."""

    __slots__ = ()

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The extent and the first index of each axis."""
        raise NotImplementedError


class KernelField(IndexSpace):
    """The base of scalar, vector and matrix fields.

    In a kernel the tracer handles subscripts, iteration and `fill` itself. Every other attribute
    (`shape`, `dtype`, `n`, `get_scalar_field`) is read from the object at compile time.
    """

    __slots__ = ()

    def _storage(self) -> tuple[FieldStorage, int | None]:
        """The whole field, and the component that this object shows if it is a view of one.

        Raises if the field has not been placed or has been destroyed.
        """
        raise NotImplementedError

    def _whole_scalars(self) -> tuple[Any, ...]:
        """The `Scalar` of each component of the whole field, if it can have derivatives."""
        return ()

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        storage, _ = self._storage()
        return storage.extents, storage.origin


class KernelStructField(IndexSpace):
    """The base of struct fields. A subscript gives a struct of its members' elements."""

    __slots__ = ()

    def _struct_members(self) -> tuple[Any, Mapping[str, KernelField | KernelStructField]]:
        """The `StructType`, and a field for each of its members."""
        raise NotImplementedError

    def _index_space(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return next(iter(self._struct_members()[1].values()))._index_space()
