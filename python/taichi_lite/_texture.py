"""`ti.Texture`, and the ways to fill one from Python."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taichi_lite._base import _core, extras
from taichi_lite._base.dtypes import f32
from taichi_lite._base.errors import TaichiRuntimeTypeError
from taichi_lite._base.opaque import refuse_derivatives
from taichi_lite._base.pickling import Reduced, added_attributes, rebuilds, reduced
from taichi_lite._base.public import public
from taichi_lite._base.scope import require_python_scope
from taichi_lite._kernels.kernel import Kernel
from taichi_lite._language import ops
from taichi_lite._language.directives import Grouped, static
from taichi_lite._storage.grid import Grid, Integers, as_integers, unrecorded
from taichi_lite._storage.memory_order import scalars_in_memory_order
from taichi_lite._storage.ndarray import Ndarray, ScalarNdarray
from taichi_lite._storage.opaque_array import OpaqueArray
from taichi_lite._values.annotations import NdarrayType, SparseBuilderType
from taichi_lite._values.matrix_type import MatrixType
from taichi_lite._values.texture_types import RANKS, Channels, Format, RWTextureType

# Beyond it, an f32 coordinate cannot tell one texel from the next.
MAX_EXTENT = 2**24


@functools.cache
def _loader(rank: int, fmt: Format) -> Callable[..., None]:
    """A kernel that stores `scale` times each vector of an array in a texture."""
    count = len(Channels.of(fmt).order)
    texel: Any = MatrixType((4,), f32)

    def load_texture(texture: Any, source: Any, scale: Any) -> None:
        for index in Grouped(source):
            value = texel(0.0)
            for k in static(range(count)):
                value[k] = ops.cast(source[index][k], f32) * scale
            texture.store(index, value)

    load_texture.__annotations__.update(
        texture=RWTextureType(rank, fmt=fmt),
        source=NdarrayType(MatrixType((count,), None), rank),
        scale=f32,
    )
    return _core.KernelFunction(Kernel(load_texture, {}))  # type: ignore[arg-type]


def _encoded_type(channels: Channels) -> np.dtype[Any]:
    letter = "u" if channels.kind in ("unorm", "srgb") else channels.kind
    return np.dtype(f"{letter}{channels.bits // 8}")


def _decode_srgb(codes: NDArray[np.uint8]) -> NDArray[np.float32]:
    shares = np.arange(256) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    tables = np.stack([linear, linear, linear, shares], axis=1).astype(np.float32)
    values: NDArray[np.float32] = tables[codes, np.arange(4)]
    return values


def _texels(
    scalars: NDArray[Any], shape: tuple[int, ...], channels: Channels
) -> NDArray[Any] | None:
    """Indexed [x, y, ..., channel], from scalars in which x varies fastest. None if too few."""
    count = math.prod(shape) * len(channels.order)
    if scalars.dtype.kind != "f" or scalars.size != count:
        size = count * channels.bits // 8
        if scalars.nbytes < size:
            return None
        scalars = scalars.view(np.uint8)[:size].view(_encoded_type(channels))
    rows = scalars.reshape(*reversed(shape), len(channels.order))
    if channels.order == "bgra":
        rows = rows[..., [2, 1, 0, 3]]
    return np.moveaxis(rows.T, 0, -1)


@public("taichi_lite.Texture")
class Texture(OpaqueArray):
    """A grid of texels in 1, 2 or 3 dimensions, which starts as zeros.

    A kernel takes it as `ti.types.texture` to read it, or as `ti.types.rw_texture` to write it.
    """

    _noun = "texture"

    def __init__(self, fmt: Format, arr_shape: Integers) -> None:
        require_python_scope("ti.Texture()")
        channels = Channels.of(fmt)
        shape = as_integers(arr_shape, "the shape")
        if len(shape) not in RANKS or not all(1 <= extent <= MAX_EXTENT for extent in shape):
            raise ValueError(
                f"a texture has 1, 2 or 3 extents, each from 1 to {MAX_EXTENT}, not {shape}"
            )
        self._hold(fmt, ScalarNdarray(f32, (*shape, len(channels.order))))

    def _hold(self, fmt: Format, texels: Ndarray) -> None:
        shape, self._channels = texels.shape[:-1], Channels.of(fmt)
        self.fmt, self.shape, self.num_dims = fmt, shape, len(shape)
        super().__init__(texels, RWTextureType(len(shape), fmt=fmt), SparseBuilderType.KIND + fmt)

    def to_numpy(self) -> NDArray[np.float32]:
        """The values that a kernel reads, indexed [x, y, ..., channel]."""
        self._host_view()
        refuse_derivatives("Texture.to_numpy()", self)
        return unrecorded(self._array.to_numpy)

    def from_numpy(self, arr: ArrayLike) -> None:
        """Stores values that are indexed [x, y, ..., channel]. One channel needs no axis.

        Unsigned integers of a normalised format's own width run from 0 to 1 over their range.
        """
        self._host_view()
        values, shape = np.asarray(arr), self._array.shape
        if values.shape != shape and (*values.shape, 1) != shape:
            raise ValueError(f"expected an array of shape {shape}, got {values.shape}")
        if values.dtype.kind not in "biuf":
            raise TypeError(f"a texture holds real numbers, not {values.dtype}")
        values, scale = values.reshape(shape), 1.0
        is_encoded = values.dtype == _encoded_type(self._channels)
        if is_encoded and self._channels.kind == "srgb":
            values = _decode_srgb(values)
        elif is_encoded and self._channels.kind == "unorm":
            scale = 1 / np.iinfo(values.dtype).max
        elif not (values.dtype.isnative and values.flags.aligned) or values.itemsize > 8:
            values = values.astype(np.float32)
        _loader(self.num_dims, self.fmt)(self, values, scale)

    def from_ndarray(self, ndarray: Grid) -> None:
        """Takes the ndarray's scalars in order, for texels in which x varies fastest.

        So the element [y, x] becomes the texel [x, y]. Floats that fill each channel once are
        converted. Anything else is taken as the bytes of the texture's format. A larger ndarray
        is read as a texture of its own shape, and cropped.
        """
        self._from_grid(ndarray, "from_ndarray")

    def from_field(self, field: Grid) -> None:
        """As `from_ndarray`, with the scalars in the order of the field's layout."""
        self._from_grid(field, "from_field")

    def _from_grid(self, grid: Grid, method: str) -> None:
        if not isinstance(grid, Grid):
            raise TaichiRuntimeTypeError(
                f"{method}() needs a field or an ndarray of scalars, vectors or matrices, not "
                f"{type(grid).__name__}; a NumPy array goes to from_numpy()"
            )
        refuse_derivatives(f"Texture.{method}()", grid)
        scalars, channels = scalars_in_memory_order(grid), self._channels
        texels = _texels(scalars, self.shape, channels)
        if texels is None:
            count = math.prod(self._array.shape)
            raise ValueError(
                f"{self!r} takes {count} floats or {count * channels.bits // 8} bytes, but "
                f"{method}() was given {scalars.size} scalars of {grid.dtype}"
            )
        extents = grid.shape[: self.num_dims]
        is_larger = len(extents) == self.num_dims and all(map(operator.ge, extents, self.shape))
        has_more = scalars.size != texels.size and is_larger
        if has_more and (whole := _texels(scalars, extents, channels)) is not None:
            texels = whole[tuple(map(slice, self.shape))]
        self.from_numpy(texels)

    def _require_picture(self, method: str) -> None:
        if self.num_dims != 2 or self.fmt is not Format.rgba8:
            raise TaichiRuntimeTypeError(
                f"{method}() needs a 2-D texture of ti.Format.rgba8, not {self!r}"
            )

    def from_image(self, image: Any) -> None:
        """Takes the colours of a Pillow image of the same size. The format must be `rgba8`.

        As in Taichi, x runs from the right edge and y from the top, and alpha becomes 0.
        """
        self._require_picture("from_image")
        if not isinstance(image, extras.require("PIL.Image", "from_image()").Image):
            raise TypeError(f"from_image() needs a Pillow image, not {type(image).__name__}")
        if image.size != self.shape:
            raise ValueError(f"expected an image of size {self.shape}, got {image.size}")
        texels = np.zeros((*self.shape, 4), np.uint8)
        texels[:, :, :3] = np.rot90(np.asarray(image.convert("RGB")))
        self.from_numpy(texels)

    def to_image(self) -> Any:
        """A Pillow image in RGB mode: the inverse of `from_image`."""
        self._require_picture("to_image")
        colours = np.rint(self.to_numpy()[:, :, :3] * 255).astype(np.uint8)
        return extras.require("PIL.Image", "to_image()").fromarray(np.rot90(colours, -1))

    def __getattr__(self, name: str) -> Any:
        if name in ("sample_lod", "fetch", "load", "store"):
            raise AttributeError(
                f"{name}() works only in a kernel that takes the texture as an argument, "
                "annotated with ti.types.texture or ti.types.rw_texture"
            )
        raise AttributeError(f"'Texture' object has no attribute '{name}'")

    def __reduce__(self) -> Reduced:
        self._host_view()
        refuse_derivatives("pickle or copy.deepcopy()", self)
        attributes = added_attributes(self, ("fmt", "shape", "num_dims"))
        return reduced("texture", self.fmt, self._array, attributes=attributes)

    def __copy__(self) -> Texture:
        rebuild, parts, attributes = self.__reduce__()
        made: Texture = rebuild(*copy.deepcopy(parts))
        vars(made).update(attributes or {})
        return made

    def __repr__(self) -> str:
        return f"<ti.Texture of {self.fmt}, shape={self.shape}>"


@rebuilds("texture")
def _rebuild_texture(fmt: Format, texels: Ndarray) -> Texture:
    texture = object.__new__(Texture)
    texture._hold(fmt, texels)
    return texture
