"""What this machine offers, for a bug report or to find out why a backend is missing."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from taichi_lite._base import _core
from taichi_lite._runtime.archs import Arch
from taichi_lite._runtime.options import Options
from taichi_lite._runtime.runtime import Runtime
from taichi_lite.ui._device import device

_VECTOR_FEATURE = re.compile(r"sse4_2|avx.*|fma|f16c")
_PACKAGES = (
    "taichi_lite",
    "numpy",
    "pillow",
    "openimageio",
    "pygame-ce",
    "wgpu",
    "slimgui",
    "imageio-ffmpeg",
    "pyevtk",
    "torch",
)


def _line_after(label: str, path: str) -> str:
    text = Path(path).read_text(errors="replace") if os.access(path, os.R_OK) else ""
    found = re.search(rf"^{label}\s*: (.*)", text, re.MULTILINE)
    return found[1] if found else "unknown"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _gpus() -> Iterator[tuple[str, str]]:
    if problem := _core.Runtime.cuda_unusable_because(0):
        yield "CUDA", f"unusable: {problem}"
    ordinal = 0
    while _core.Runtime.cuda_unusable_because(ordinal) is None:
        runtime = Runtime(Options(arch=Arch.cuda, visible_device=ordinal))
        yield f"CUDA {ordinal}", runtime.core.device_name
        ordinal += 1


def _vulkan() -> str:
    try:
        return "{device}, {description}".format_map(device().adapter.info)
    except (ImportError, RuntimeError) as error:
        return f"unusable: {error}"


def diagnose() -> Iterator[tuple[str, str]]:
    yield "Location", str(Path(__file__).parents[1])
    yield "Python", f"{platform.python_version()} on {platform.platform()}"
    for package in _PACKAGES:
        yield package, _version(package)
    yield "CPU", _line_after("model name", "/proc/cpuinfo")
    yield "Cores", f"{len(os.sched_getaffinity(0))} of {os.cpu_count()} allowed"
    features = _line_after("flags", "/proc/cpuinfo").split()
    yield "CPU features", " ".join(filter(_VECTOR_FEATURE.fullmatch, features))
    yield "NVIDIA driver", _line_after("NVRM version", "/proc/driver/nvidia/version")
    yield from _gpus()
    yield "Display", os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY") or "none"
    yield "Vulkan", _vulkan()
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("TI_")]
    yield "Variables", " ".join(sorted(variables)) or "none"
