"""`ti.Format`, and the annotations of textures."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from taichi_lite._base.dtypes import f32
from taichi_lite._base.errors import TaichiCompilationError, TaichiTypeError
from taichi_lite._base.public import public
from taichi_lite._values.annotations import OpaqueType

RANKS = (1, 2, 3)


@public("taichi_lite.Format")
class Format(enum.IntEnum):
    """The channels of a texture, and the bits of each.

    A name that ends in `u` or `i` holds unsigned or signed integers, and one that ends in `f`
    floats. The others are normalised: their integers stand for values from 0 to 1.
    """

    unknown = 0
    r8, rg8, rgba8, rgba8srgb, bgra8, bgra8srgb = range(1, 7)
    r8u, rg8u, rgba8u = range(7, 10)
    r8i, rg8i, rgba8i = range(10, 13)
    r16, rg16, rgb16, rgba16 = range(13, 17)
    r16u, rg16u, rgb16u, rgba16u = range(17, 21)
    r16i, rg16i, rgb16i, rgba16i = range(21, 25)
    r16f, rg16f, rgb16f, rgba16f = range(25, 29)
    r32u, rg32u, rgb32u, rgba32u = range(29, 33)
    r32i, rg32i, rgb32i, rgba32i = range(33, 37)
    r32f, rg32f, rgb32f, rgba32f = range(37, 41)
    depth16, depth24stencil8, depth32f = range(41, 44)

    def __str__(self) -> str:
        return f"Format.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


class Channels(NamedTuple):
    """What the name of a format says."""

    order: str  # in a file or a buffer, as in "bgra"
    bits: int
    kind: str  # "unorm", "srgb", "u", "i" or "f"

    @staticmethod
    def of(fmt: object) -> Channels:
        """Raises unless a texture can have this format."""
        if not isinstance(fmt, Format):
            raise TaichiTypeError(f"fmt must be a ti.Format, such as ti.Format.rgba8, not {fmt!r}")
        parts = re.fullmatch(r"([rgba]+)(\d+)(.*)", fmt.name)
        if parts is None:
            raise NotImplementedError(
                f"a texture cannot have the format ti.{fmt}; use one with colour channels, such as "
                "ti.Format.r32f"
            )
        return Channels(parts[1], int(parts[2]), parts[3] or "unorm")

    @property
    def name(self) -> str:
        """That of the frontend's `ChannelFormat`."""
        return f"{self.kind}{self.bits}"


@public("taichi_lite.types.texture")
class TextureType(OpaqueType):
    """The argument is a `ti.Texture` of any format, which the kernel samples or fetches from."""

    description = "a texture"

    def __init__(self, num_dimensions: int) -> None:
        if num_dimensions not in RANKS:
            raise TaichiTypeError(f"a texture has 1, 2 or 3 dimensions, not {num_dimensions!r}")
        self.num_dimensions = int(num_dimensions)
        super().__init__(f32, self.num_dimensions + 1)

    def covers(self, given: OpaqueType) -> bool:
        return isinstance(given, TextureType)

    def mismatch(self, name: str, given: OpaqueType) -> str | None:
        assert isinstance(given, TextureType)
        if given.num_dimensions == self.num_dimensions:
            return None
        kind = "RWTextureType" if isinstance(self, RWTextureType) else "TextureType"
        return (
            f"{kind} dimension mismatch for argument {name}: "
            f"expected {self.num_dimensions}, got {given.num_dimensions}"
        )

    def __repr__(self) -> str:
        return f"ti.types.texture({self.num_dimensions})"


@public("taichi_lite.types.rw_texture")
class RWTextureType(TextureType):
    """The argument is a `ti.Texture` of the format `fmt`, which the kernel may also store to.

    A texture has one level of detail, so `lod` changes nothing.
    """

    def __init__(self, num_dimensions: int, lod: int = 0, fmt: Format | None = None) -> None:
        super().__init__(num_dimensions)
        if fmt is None:
            raise TaichiCompilationError(
                "fmt is required for rw_texture type, as in fmt=ti.Format.rgba8"
            )
        Channels.of(fmt)
        self.lod, self.fmt = lod, fmt

    def covers(self, given: OpaqueType) -> bool:
        return isinstance(given, RWTextureType)

    def mismatch(self, name: str, given: OpaqueType) -> str | None:
        assert isinstance(given, RWTextureType)
        if (problem := super().mismatch(name, given)) or given.fmt is self.fmt:
            return problem
        return (
            f"RWTextureType format mismatch for argument {name}: "
            f"expected {self.fmt}, got {given.fmt}"
        )

    def __repr__(self) -> str:
        return f"ti.types.rw_texture({self.num_dimensions}, fmt=ti.{self.fmt})"
