"""What a kernel's array arguments and argument packs become inside it."""

from __future__ import annotations

from typing import Any

from taichi_lite._base.dtypes import scalar_type
from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.buffers import ArrayValue
from taichi_lite._language.contract import ArrayArgument
from taichi_lite._language.sparse_builder import SparseBuilderValue
from taichi_lite._language.texture import TextureValue
from taichi_lite._language.trace import Trace
from taichi_lite._values.annotations import NdarrayType, OpaqueType, SparseBuilderType
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import members_of, struct_of
from taichi_lite._values.texture_types import TextureType

_VALUE_CLASSES: dict[type, type[ArrayValue]] = {
    type(None): ArrayValue,
    SparseBuilderType: SparseBuilderValue,
    TextureType: TextureValue,
}


def array_value(trace: Trace, name: str, argument: ArrayArgument, position: int) -> ArrayValue:
    kind = next(v for k, v in _VALUE_CLASSES.items() if isinstance(argument.opaque, k))
    return kind(trace, name, argument, position)


def check_array(annotation: NdarrayType, value: object, name: str) -> None:
    """Raises unless a function's parameter accepts the value."""
    if not isinstance(value, ArrayValue):
        wanted = (
            annotation.description if isinstance(annotation, OpaqueType) else "an array argument"
        )
        raise TaichiSyntaxError(f"argument '{name}' must be {wanted}, not {value!r}")
    array, element = value.argument, annotation.dtype
    if isinstance(annotation, OpaqueType):
        given = array.opaque
        fits = (
            given is not None and annotation.covers(given) and not annotation.mismatch(name, given)
        )
    elif isinstance(element, MatrixType):
        fits = element.accepts(array.dtype, array.element_shape)
    else:
        fits = element is None or (scalar_type(element) is array.dtype and not array.element_shape)
    is_same_kind = isinstance(annotation, OpaqueType) or array.opaque is None
    if not (fits and is_same_kind) or annotation.ndim not in (None, array.rank):
        raise TaichiTypeError(f"argument '{name}' must be {annotation}, not {value!r}")


def bind_name(names: Any, name: str, value: object) -> None:
    """A name such as "pack.inner.data" makes the value a member of a struct."""
    *packs, last = name.split(".")
    for pack in packs:
        names = members_of(names.setdefault(pack, struct_of({}, None)))
    names[last] = value
