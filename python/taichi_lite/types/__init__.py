"""The types of values, and the annotations of kernel arguments."""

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
template = _annotations.Template
ndarray = NDArray = _annotations.NdarrayType
texture = _texture_types.TextureType
rw_texture = _texture_types.RWTextureType
ref = _annotations.Reference
sparse_matrix_builder = _annotations.SparseBuilderType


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


def __getattr__(name: str) -> object:
    raise _unsupported.missing_attribute(__name__, name)
