"""The runtime declares the Driver API itself. These compare that with NVIDIA's cuda.h."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
DECLARATIONS = (HERE.parents[2] / "runtime/cuda/driver.h").read_text()
PREFIXES = {
    "Status": "CUDA_ERROR_",
    "DeviceAttribute": "CU_DEVICE_ATTRIBUTE_",
    "FunctionAttribute": "CU_FUNC_ATTRIBUTE_",
    "Limit": "CU_LIMIT_",
    "EventFlag": "CU_EVENT_",
    "CaptureStatus": "CU_STREAM_CAPTURE_STATUS_",
    "JitOption": "CU_JIT_",
    "MemoryType": "CU_MEM_ALLOCATION_TYPE_",
    "LocationType": "CU_MEM_LOCATION_TYPE_",
    "Protection": "CU_MEM_ACCESS_FLAGS_PROT_",
    "Granularity": "CU_MEM_ALLOC_GRANULARITY_",
}


def constant_checks(declarations):
    for enum, body in re.findall(r"enum class (\w+)[^{]*{([^}]*)}", declarations):
        for name in re.findall(r"([a-z]\w*)[^,]*", body):
            theirs = "CUDA_SUCCESS" if name == "success" else PREFIXES[enum] + name.upper()
            yield f'static_assert(int(taichi_lite::cuda::{enum}::{name}) == {theirs}, "{theirs}");'


@pytest.fixture
def complaints(cuda_toolkit, tmp_path):
    """The compiler's errors for this text of driver.h."""
    compiler = shutil.which("c++") or pytest.skip("needs a C++ compiler")

    def compile_with(declarations):
        (tmp_path / "driver.h").write_text(declarations)
        source = "\n".join(['#include "driver_declarations.cpp"', *constant_checks(declarations)])
        includes = [f"-I{folder}" for folder in (tmp_path, HERE, cuda_toolkit / "include")]
        command = [compiler, "-std=c++20", "-fsyntax-only", *includes, "-xc++", "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        return done.stderr if done.returncode else ""

    return compile_with


def test_every_symbol_signature_and_constant_matches(complaints):
    assert complaints(DECLARATIONS) == ""


def test_each_kind_of_mismatch_is_caught(complaints):
    mistakes = {
        "cuMemAlloc has been superseded": ("cuMemAlloc_v2", "cuMemAlloc"),
        "cuInit has another signature": ("cuInit, unsigned", "cuInit, long"),
        "cuModuleUnload has another signature": ("Unload, ModuleHandle", "Unload, FunctionHandle"),
        "cuDeviceCount": ("cuDeviceGetCount", "cuDeviceCount"),
        "CUDA_ERROR_NO_DEVICE": ("no_device = 100", "no_device = 101"),
    }
    declarations = DECLARATIONS
    for right, wrong in mistakes.values():
        declarations = declarations.replace(right, wrong)
    errors = complaints(declarations)
    assert [expected for expected in mistakes if expected not in errors] == []
