"""Imports the optional packages, and says how to install one that is missing."""

from __future__ import annotations

import importlib
import shutil
from types import ModuleType

# The package that holds each module, and the extra that installs it.
_SOURCES = {
    "OpenImageIO": ("OpenImageIO", "images"),
    "PIL": ("Pillow", "images"),
    "imageio_ffmpeg": ("imageio-ffmpeg", "video"),
    "matplotlib": ("Matplotlib", "ui"),
    "mpi4py": ("mpi4py", "mpi"),
    "pyevtk": ("pyevtk", "vtk"),
    "pygame": ("pygame-ce", "gui"),
    "scipy": ("SciPy", "scipy"),
    "slimgui": ("slimgui", "ui"),
    "wgpu": ("wgpu", "ui"),
}


def require(module: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package, extra = _SOURCES[module.partition(".")[0]]
        raise ImportError(
            f"{purpose} needs {package}: pip install {package}, or 'taichi_lite[{extra}]'"
        ) from error


def find_ffmpeg() -> str:
    purpose = "making an MP4 without ffmpeg"
    return shutil.which("ffmpeg") or str(require("imageio_ffmpeg", purpose).get_ffmpeg_exe())
