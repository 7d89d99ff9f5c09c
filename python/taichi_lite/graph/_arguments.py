"""The named arguments of a graph, which stand for values until it runs."""

from __future__ import annotations

import enum
import operator
import warnings
from collections.abc import Mapping
from typing import Any

from taichi_lite._base.dtypes import DataType, f32
from taichi_lite._base.errors import TaichiRuntimeError
from taichi_lite._base.public import public
from taichi_lite._storage.grid import split_element_type
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._texture import Texture
from taichi_lite._values.annotations import NdarrayType, SparseBuilderType
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType
from taichi_lite._values.texture_types import Format, RWTextureType, TextureType


@public("taichi_lite.graph.ArgKind")
class ArgKind(enum.Enum):
    """What a graph's argument is. `MATRIX` covers vectors too."""

    SCALAR = 0
    MATRIX = 1
    NDARRAY = 2
    TEXTURE = 3
    RWTEXTURE = 4


# The options that each kind needs. It takes no others.
_OPTIONS = {
    ArgKind.SCALAR: ("dtype",),
    ArgKind.MATRIX: ("dtype",),
    ArgKind.NDARRAY: ("dtype", "ndim"),
    ArgKind.TEXTURE: ("ndim",),
    ArgKind.RWTEXTURE: ("ndim", "fmt"),
}
_REPLACED = {
    "element_shape": "pass a vector or matrix type as dtype",
    "shape": "use ndim, as a graph serves every size",
    "channel_format": "a writable texture takes fmt instead",
    "num_channels": "a writable texture takes fmt instead",
}


def _check_options(tag: ArgKind, given: dict[str, Any]) -> None:
    needed = _OPTIONS[tag]
    for option in given:
        if option in _REPLACED:
            raise TaichiRuntimeError(f"ti.graph.Arg no longer takes {option}; {_REPLACED[option]}")
        if option not in needed:
            raise TaichiRuntimeError(
                f"an argument of {tag} takes {' and '.join(needed)}, but not {option}"
            )
    for option in needed:
        if option not in given:
            raise TaichiRuntimeError(f"an argument of {tag} needs {option}=...")


def _element_type(tag: ArgKind, dtype: object) -> Any:
    """With `float` and `int` as what they mean now."""
    scalar, shape = split_element_type(dtype)
    if tag is ArgKind.SCALAR and shape:
        raise TaichiRuntimeError(f"{tag} must specify a scalar type; {dtype} needs ArgKind.MATRIX")
    if tag is ArgKind.MATRIX and not shape:
        raise TaichiRuntimeError(f"{tag} must specify a matrix type; {dtype} needs ArgKind.SCALAR")
    return MatrixType(shape, scalar) if shape else scalar


def _dimensions(ndim: Any) -> int:
    if not hasattr(ndim, "__index__") or ndim < 0:
        raise TaichiRuntimeError(f"ndim must be a non-negative integer, not {ndim!r}")
    return operator.index(ndim)


def _annotation_of(tag: ArgKind, dtype: object, ndim: Any, fmt: Format | None) -> Any:
    """That of a parameter which takes exactly such an argument."""
    if tag is ArgKind.TEXTURE:
        return TextureType(ndim)
    if tag is ArgKind.RWTEXTURE:
        return RWTextureType(ndim, fmt=fmt)
    element = _element_type(tag, dtype)
    return NdarrayType(element, _dimensions(ndim)) if tag is ArgKind.NDARRAY else element


def kind_of(annotation: object) -> ArgKind | None:
    """That of the argument for a parameter which is no template. None if a graph has no such."""
    if isinstance(annotation, (StructType, SparseBuilderType)):
        return None
    if isinstance(annotation, TextureType):
        return ArgKind.RWTEXTURE if isinstance(annotation, RWTextureType) else ArgKind.TEXTURE
    if isinstance(annotation, NdarrayType):
        return ArgKind.NDARRAY
    return ArgKind.MATRIX if isinstance(annotation, MatrixType) else ArgKind.SCALAR


@public("taichi_lite.graph.Arg")
class Arg:
    """Stands for the value that `Graph.run` is given under `name`.

    A `SCALAR` or `MATRIX` needs a `dtype`, and an `NDARRAY` the `dtype` of its elements and its
    `ndim`. A `TEXTURE` needs its `ndim`, and an `RWTEXTURE` also its `fmt`. Two with the same name
    and type are the same argument.
    """

    def __init__(
        self,
        tag: ArgKind,
        name: str,
        dtype: Any = None,
        ndim: int | None = None,
        field_dim: int | None = None,
        *,
        fmt: Format | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(tag, ArgKind):
            raise TaichiRuntimeError(f"tag must be a ti.graph.ArgKind, not {tag!r}")
        if not isinstance(name, str):
            raise TaichiRuntimeError(f"name must be a string, not {name!r}")
        name.encode()  # refuses a lone surrogate
        if field_dim is not None:
            if ndim is not None:
                raise TaichiRuntimeError("field_dim is the old name of ndim; give only ndim")
            warnings.warn("field_dim is deprecated; use ndim", DeprecationWarning, stacklevel=2)
            ndim = field_dim
        if dtype is not None and tag in (ArgKind.TEXTURE, ArgKind.RWTEXTURE):
            warnings.warn("a texture's dtype is ignored", DeprecationWarning, stacklevel=2)
            dtype = None
        options |= {"dtype": dtype, "ndim": ndim, "fmt": fmt}
        _check_options(tag, {key: value for key, value in options.items() if value is not None})
        self._tag, self._name = tag, name
        self._annotation = _annotation_of(tag, dtype, ndim, fmt)
        self._description = f"Arg({tag}, {name!r}, {self._annotation})"

    @property
    def tag(self) -> ArgKind:
        """Its kind."""
        return self._tag

    @property
    def name(self) -> str:
        """Its key in the dict that `Graph.run` takes."""
        return self._name

    @property
    def field_dim(self) -> int:
        """The `ndim` of an array or a texture, and otherwise 0."""
        wanted = self._annotation
        if isinstance(wanted, TextureType):
            return wanted.num_dimensions
        return wanted.ndim if self._tag is ArgKind.NDARRAY else 0

    @property
    def element_shape(self) -> list[int]:
        """The shape of the value, or of one element of an array.

        As in Taichi, a vector that is not an array's element counts as a matrix of one column.
        """
        shape = list(self._split_type()[1])
        return [*shape, 1][:2] if self._tag is ArgKind.MATRIX else shape

    def dtype(self) -> DataType:
        """The scalar type of its entries."""
        return self._split_type()[0]

    def _split_type(self) -> tuple[DataType, tuple[int, ...]]:
        wanted = self._annotation
        if isinstance(wanted, TextureType):
            return f32, ()
        return split_element_type(wanted.dtype if self._tag is ArgKind.NDARRAY else wanted)

    def _example(self) -> object:
        """A value for which a kernel is traced as for any other that this stands for."""
        wanted = self._annotation
        if isinstance(wanted, TextureType):
            return Texture(getattr(wanted, "fmt", Format.rgba32f), (1,) * wanted.num_dimensions)
        if self._tag is ArgKind.NDARRAY:
            return Ndarray(wanted.dtype, (1,) * wanted.ndim)
        return wanted(0) if self._tag is ArgKind.MATRIX else 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arg) and self._description == other._description

    def __hash__(self) -> int:
        return hash(self._description)

    def __repr__(self) -> str:
        return self._description


class Temporary(Arg):
    """An array that each run allocates. `runtime/graph_outline.h` defines its extents."""

    def __init__(
        self, name: str, dtype: Any, ndim: int, like: Arg | None, length: tuple[int, int, int]
    ) -> None:
        super().__init__(ArgKind.NDARRAY, name, dtype, ndim)
        self.like, self.length = like, length

    def allocate(self, named: Mapping[str, Any]) -> Ndarray:
        """`named` has the array that this is like."""
        divisor, most, extra = self.length
        first, *rest = (0,) if self.like is None else named[self.like.name].shape
        share = first // divisor if divisor else 0
        length = min(share, most or share) + extra
        return Ndarray(self._annotation.dtype, (length, *rest[: self.field_dim - 1]))


def argument_for(name: str, annotation: Any) -> Arg:
    """The argument that fits an annotation which leaves nothing open."""
    tag = kind_of(annotation)
    if tag is None:
        raise TaichiRuntimeError(f"a graph cannot take {name!r} as a {annotation}")
    if isinstance(annotation, TextureType):
        return Arg(tag, name, ndim=annotation.num_dimensions, fmt=getattr(annotation, "fmt", None))
    if tag is ArgKind.NDARRAY:
        return Arg(tag, name, annotation.dtype, annotation.ndim)
    return Arg(tag, name, annotation)


def declare(known: dict[str, Arg], arguments: list[Arg]) -> None:
    """Adds them under their names, unless one of those would then have two types."""
    new: dict[str, Arg] = {}
    for argument in arguments:
        earlier = known.get(argument.name) or new.setdefault(argument.name, argument)
        if earlier != argument:
            raise TaichiRuntimeError(
                f"the graph already has a different argument named {argument.name!r}: "
                f"{earlier} is not {argument}; give one of them another name"
            )
    known.update(new)
