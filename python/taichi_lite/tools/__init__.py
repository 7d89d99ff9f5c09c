"""Reads and writes images, videos, meshes and VTK files."""

import typing as _typing

from taichi_lite._base import unsupported as _unsupported
from taichi_lite.tools.image import imread, imresize, imshow, imwrite
from taichi_lite.tools.np2ply import PLYWriter
from taichi_lite.tools.video import VideoManager
from taichi_lite.tools.vtk import VTKSeries, write_vtk

__all__ = [
    "PLYWriter",
    "VTKSeries",
    "VideoManager",
    "imread",
    "imresize",
    "imshow",
    "imwrite",
    "write_vtk",
]


if not _typing.TYPE_CHECKING:  # a checker would then accept any name

    def __getattr__(name: str) -> object:
        raise _unsupported.missing_attribute(__name__, name)
