"""How type checkers see the kernel language's types. None of this exists at run time.

`ti.math.vec3` and a `@ti.dataclass` are objects, but only a class may stand in an annotation.
A metaclass lets each class here also go wherever the object that it stands for does.
"""

from abc import ABCMeta
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Protocol, TypeAlias

from typing_extensions import TypeVar

from taichi_lite._base.dtypes import DataType
from taichi_lite._storage.field import MatrixField
from taichi_lite._storage.grid import Integers
from taichi_lite._storage.ndarray import Ndarray
from taichi_lite._values.matrix import Vector
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.struct import StructType

class _MatrixMetaclass(MatrixType, type): ...

class VectorOrMatrix(Vector, metaclass=_MatrixMetaclass):
    """A vector or a matrix. Its size and its scalar type are checked when a kernel compiles."""

    n: ClassVar[int]
    m: ClassVar[int]
    dtype: ClassVar[DataType]

    def __new__(cls, *entries: object) -> VectorOrMatrix: ...
    def __eq__(self, other: object) -> VectorOrMatrix: ...  # type: ignore[override]
    def __ne__(self, other: object) -> VectorOrMatrix: ...  # type: ignore[override]
    def __hash__(self) -> int: ...
    def __float__(self) -> float: ...
    def __int__(self) -> int: ...
    @classmethod
    def field(cls, shape: Integers | None = None, *args: Any, **kwargs: Any) -> MatrixField:  # type: ignore[override]
        """A field of such elements. The arguments are those of `ti.field`, after the dtype."""
    @classmethod
    def ndarray(cls, shape: Integers, *args: Any, **kwargs: Any) -> Ndarray:  # type: ignore[override]
        """An ndarray of such elements. The arguments are those of `ti.ndarray`, after the dtype."""

vec2: TypeAlias = VectorOrMatrix
"""The type of vectors of 2 floats. Call it with the entries to make one."""
vec3: TypeAlias = VectorOrMatrix
"""The type of vectors of 3 floats. Call it with the entries to make one."""
vec4: TypeAlias = VectorOrMatrix
"""The type of vectors of 4 floats. Call it with the entries to make one."""
ivec2: TypeAlias = VectorOrMatrix
"""The type of vectors of 2 integers. Call it with the entries to make one."""
ivec3: TypeAlias = VectorOrMatrix
"""The type of vectors of 3 integers. Call it with the entries to make one."""
ivec4: TypeAlias = VectorOrMatrix
"""The type of vectors of 4 integers. Call it with the entries to make one."""
uvec2: TypeAlias = VectorOrMatrix
"""The type of vectors of 2 unsigned integers. Call it with the entries to make one."""
uvec3: TypeAlias = VectorOrMatrix
"""The type of vectors of 3 unsigned integers. Call it with the entries to make one."""
uvec4: TypeAlias = VectorOrMatrix
"""The type of vectors of 4 unsigned integers. Call it with the entries to make one."""
mat2: TypeAlias = VectorOrMatrix
"""The type of 2x2 matrices of `float`. Call it with the rows to make one."""
mat3: TypeAlias = VectorOrMatrix
"""The type of 3x3 matrices of `float`. Call it with the rows to make one."""
mat4: TypeAlias = VectorOrMatrix
"""The type of 4x4 matrices of `float`. Call it with the rows to make one."""

class _StructMetaclass(StructType, ABCMeta): ...

class AnyStruct(Protocol, metaclass=_StructMetaclass):
    """A value of a `@ti.dataclass`. Its members are checked when a kernel compiles."""

    # Every object has these two, so a method may pass its `self` as one.
    def __getattribute__(self, name: str, /) -> Any: ...
    def __setattr__(self, name: str, value: Any, /) -> None: ...

_Element = TypeVar("_Element", default=Any)
_Rank = TypeVar("_Rank", default=Any)

class ArrayParameter(Generic[_Element, _Rank]):
    """A `ti.ndarray`, a NumPy array or a tensor, as the kernel that takes it sees it."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis, without the axes of the elements."""
    @property
    def dtype(self) -> DataType:
        """The type of its scalars."""
    @property
    def element_shape(self) -> list[int]:
        """The shape of one element, which is empty for scalars."""
    @property
    def grad(self) -> ArrayParameter[_Element, _Rank]:
        """The array that holds the argument's gradient."""
    @property
    def dual(self) -> ArrayParameter[_Element, _Rank]:
        """The array that holds the argument's derivative in forward mode."""
    def __getitem__(self, indices: object) -> Any: ...
    def __setitem__(self, indices: object, value: object) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...

Template: TypeAlias = Any
"""`ti.template()` in the form that type checkers accept, as in `def clear(x: ti.Template)`."""
# With `Any` it accepts every argument, and an editor still offers the members.
NDArray: TypeAlias = ArrayParameter[_Element, _Rank] | Any
"""`ti.types.ndarray()` in the form that type checkers accept.

Write `NDArray`, `NDArray[ti.f32]` or, with the number of axes, `NDArray[ti.f32, Literal[2]]`.
"""
