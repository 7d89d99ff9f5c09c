"""A texture as a kernel sees it."""

from __future__ import annotations

from typing import NoReturn

from taichi_lite._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_lite._language.buffers import ArrayValue
from taichi_lite._language.expr import Expr, current
from taichi_lite._values.texture_types import Channels, RWTextureType


class TextureValue(ArrayValue):
    """A texture, as a kernel that takes it sees it.

    Each read gives a vector of four f32. A missing channel is 0, or 1 if it is the fourth.
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[Expr, ...]:
        """The number of texels along each axis, as run-time values."""
        return super().shape[:-1]

    @property
    def num_dims(self) -> int:
        """The number of axes: 1, 2 or 3."""
        return self.argument.rank - 1

    def sample_lod(self, uv: object, lod: object) -> Expr:
        """Interpolates linearly, at coordinates from 0 to 1. Beyond those the texture repeats."""
        trace = current()
        return Expr(
            trace.session.sample_texture(self.buffer, trace.operand(uv), trace.operand(lod))
        )

    def fetch(self, index: object, lod: object) -> Expr:
        """One texel. Outside the texture, or with a `lod` other than 0, its channels are zero."""
        trace = current()
        return Expr(trace.session.fetch_texel(self.buffer, trace.index(index), trace.index(lod)))

    def load(self, index: object) -> Expr:
        """One texel. Outside the texture, its channels are zero."""
        return self.fetch(index, 0)

    def store(self, index: object, value: object) -> None:
        """Rounds four channels to the format, and writes them unless the index is outside."""
        annotation = self.argument.opaque
        if not isinstance(annotation, RWTextureType):
            raise TaichiTypeError(
                f"the texture '{self._name}' is read-only; to store to it, annotate it with "
                "ti.types.rw_texture"
            )
        trace, channels = current(), Channels.of(annotation.fmt)
        trace.written_textures.append(self._name)
        trace.session.store_texel(
            self.buffer, channels.name, trace.index(index), trace.operand(value)
        )

    def _shadow(self, role: str) -> NoReturn:
        raise TaichiTypeError(f"the texture '{self._name}' cannot have a .{role}")

    def __getitem__(self, key: object) -> NoReturn:
        raise TaichiSyntaxError(
            "a texture cannot be subscripted; use its sample_lod(), fetch(), load() or store()"
        )

    def __repr__(self) -> str:
        return f"<{self.argument.opaque}>"
