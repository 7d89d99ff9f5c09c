"""Finds the Vulkan device that all windows draw with."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import logging
import os
from typing import Any

import numpy as np

from taichi_lite._base import extras
from taichi_lite.ui._exclusive import exclusive

_NO_DRIVER = (
    "ti.ui found no Vulkan driver. Install your GPU's, or Mesa's, which also works with no GPU: "
    "on Debian or Ubuntu, apt-get install libvulkan1 mesa-vulkan-drivers"
)


@functools.cache
def _start_wgpu() -> Any:
    wgpu = extras.require("wgpu", "ti.ui")
    native = extras.require("wgpu.backends.wgpu_native.extras", "ti.ui")
    if not (os.environ.get("XDG_RUNTIME_DIR") or os.environ.get("MESA_VK_DEVICE_SELECT")):
        # Mesa's layer for choosing a device would look for Wayland, and print errors.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    # wgpu 0.31, the last for Python 3.10, warns of each optional extension that a driver lacks.
    logging.getLogger("wgpu").addFilter(
        lambda record: record.levelno > logging.WARNING or "VK_EXT_" not in record.getMessage()
    )
    # Without this, wgpu also probes OpenGL, which aborts a process that has a window. It is too
    # late only in a program that uses wgpu itself, and so has made its own choice.
    with contextlib.suppress(RuntimeError):
        native.set_instance_extras(backends=["Primary"])
    return wgpu


def _is_software(adapter: Any) -> bool:
    return bool(adapter.info["adapter_type"] == "CPU")


@functools.cache
def _open_device() -> tuple[Any, int]:
    wgpu = _start_wgpu()
    try:
        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        opened = adapter.request_device_sync()
    except (RuntimeError, wgpu.GPUError) as error:
        raise RuntimeError(_NO_DRIVER) from error
    if _is_software(adapter):
        # A software driver allocates and frees tens of megabytes in each frame. Once glibc has seen
        # a block this large freed, it keeps such memory, and a frame need not fault it in again.
        np.empty(31 * 2**20, np.uint8)
    # Closing the device waits for the driver's threads, which a forked child lacks. So there it
    # gets a reference that even the interpreter's exit does not drop.
    os.register_at_fork(after_in_child=lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(opened)))
    return opened, os.getpid()


def device() -> Any:
    with exclusive():
        opened, owner = _open_device()
    if owner != os.getpid():
        raise RuntimeError(
            "ti.ui cannot draw in a forked copy of a process that has already used it, since a "
            "Vulkan driver does not survive fork; use multiprocessing's 'spawn' start method"
        )
    return opened


def is_software() -> bool:
    return _is_software(device().adapter)
