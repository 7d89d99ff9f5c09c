"""Runs a test on a simulated GPU of its own, and asks the driver what happened there."""

import collections
import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import taichi_lite as ti

ROOT = Path(__file__).resolve().parents[3]
SIMULATOR = ROOT / "build/tests/simulator"
MIB = 2**20


def simulated(**settings):
    """Runs the test in a new process, with these PTX_SIMULATOR_* variables."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            if not (SIMULATOR / "libcuda.so.1").exists():
                pytest.skip("the simulator is not built")
            variables = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("TI_", "PTX_SIMULATOR_"))
            }
            variables["LD_LIBRARY_PATH"] = f"{SIMULATOR}:{variables.get('LD_LIBRARY_PATH', '')}"
            variables |= {f"PTX_SIMULATOR_{key.upper()}": str(v) for key, v in settings.items()}
            call = f"from {test.__module__} import *; {test.__name__}.__wrapped__(**{arguments!r})"
            subprocess.run([sys.executable, "-c", call], cwd=ROOT, env=variables, check=True)

        return run

    return decorate


def start(**options):
    ti.init(arch=ti.cuda, enable_fallback=False, **options)


def driver_output(symbol, kind, *inputs):
    """Calls the driver as another library would, for a function whose first parameter it fills."""
    output = kind()
    assert getattr(ctypes.CDLL("libcuda.so.1"), symbol)(ctypes.byref(output), *inputs) == 0
    return output.value


def used_memory(ordinal=0):
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p(driver_output("cuDevicePrimaryCtxRetain", ctypes.c_void_p, ordinal))
    driver.cuCtxPushCurrent_v2(context)
    capacity = ctypes.c_size_t()
    free = driver_output("cuMemGetInfo_v2", ctypes.c_size_t, ctypes.byref(capacity))
    driver_output("cuCtxPopCurrent_v2", ctypes.c_void_p)
    return capacity.value - free


def is_simulated():
    return "simulator" in ti._runtime.current().core.device_name


def take_calls():
    """How often each function of the simulated driver has been called since the last time."""
    text = ctypes.create_string_buffer(8192)
    assert ctypes.CDLL("libcuda.so.1").cuSimulatorTakeCalls(text, ctypes.c_size_t(len(text))) == 0
    words = text.value.decode().split()
    return collections.Counter(dict(zip(words[::2], map(int, words[1::2]), strict=True)))
