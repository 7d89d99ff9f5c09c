"""Reads and writes images, videos and meshes."""

from taichi_lite._base import unsupported as _unsupported
from taichi_lite.tools.image import imread, imresize, imshow, imwrite
from taichi_lite.tools.np2ply import PLYWriter
from taichi_lite.tools.video import VideoManager

__all__ = ["PLYWriter", "VideoManager", "imread", "imresize", "imshow", "imwrite"]


def __getattr__(name: str) -> object:
    raise _unsupported.missing_attribute(__name__, name)
