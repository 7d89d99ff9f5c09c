"""The classes behind `ti.types.argpack`."""

from taichi_lite._values.argument_pack import ArgPack, ArgPackType

__all__ = ["ArgPack", "ArgPackType"]
