"""The types of values, and the annotations of kernel arguments."""

import typing as _typing

from taichi_lite._base import dtypes as _dtypes
from taichi_lite._base import unsupported as _unsupported
from taichi_lite._values import annotations as _annotations
from taichi_lite._values import argument_pack as _argument_pack
from taichi_lite._values import matrix_type as _matrix_type
from taichi_lite._values import struct as _struct
from taichi_lite._values import texture_types as _texture_types
from taichi_lite.types import primitive_types as primitive_types
from taichi_lite.types import quant as quant
from taichi_lite.types.primitive_types import *  # noqa: F403

vector = _matrix_type.vector
matrix = _matrix_type.matrix
struct = _struct.struct
argpack = _argument_pack.argpack
# As variables, these fall under the one rule of a checker that calls in annotations break too.
template: type[_annotations.Template] = _annotations.Template
ndarray: type[_annotations.NdarrayType] = _annotations.NdarrayType
texture: type[_texture_types.TextureType] = _texture_types.TextureType
rw_texture: type[_texture_types.RWTextureType] = _texture_types.RWTextureType
ref: type[_annotations.Reference] = _annotations.Reference
sparse_matrix_builder: type[_annotations.SparseBuilderType] = _annotations.SparseBuilderType

# These two are for annotations without a call, which Python's typing forbids.
if _typing.TYPE_CHECKING:
    from taichi_lite._values.checker_types import NDArray as NDArray
    from taichi_lite._values.checker_types import Template as Template
else:
    Template, NDArray = template, ndarray


def is_real(dtype: object) -> bool:
    """Whether a scalar type is a floating-point one."""
    return _dtypes.scalar_type(dtype).is_float


def is_integral(dtype: object) -> bool:
    """Whether a scalar type is an integer one, signed or not."""
    return not is_real(dtype)


def is_signed(dtype: object) -> bool:
    """Whether a scalar type has negative values, as floats do too."""
    return _dtypes.scalar_type(dtype).is_signed


def is_tensor(dtype: object) -> bool:
    """Whether a type is that of vectors or of matrices."""
    return isinstance(dtype, _matrix_type.MatrixType)


if not _typing.TYPE_CHECKING:  # a checker would then accept any name

    def __getattr__(name: str) -> object:
        raise _unsupported.missing_attribute(__name__, name)
