"""The facts about a machine that a bug report needs.

As a program, it prints those that take a driver call, so that a driver which hangs or crashes
does not take the report with it.
"""

from __future__ import annotations

import ctypes
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from gpu_check.child import child, describe_exit, last_line, wait_for

_LIBRARIES = {
    "NumPy": "numpy",
    "PyTorch": "torch",
    "CuPy": r"cupy(-cuda\w+)?",
    "JAX": "jax",
    "mpi4py": "mpi4py",
    "pytest": "pytest",
}


@dataclass(frozen=True)
class Gpu:
    name: str = ""
    free_gibibytes: float = 0
    total_gibibytes: float = 0
    problem: str = ""


def find_gpu(root: Path, log: Path) -> Gpu:
    with child([sys.executable, "-m", "gpu_check.machine"], root, log) as process:
        status = wait_for(process, 60)
    if status is None:
        return Gpu(problem="starting it takes more than a minute")
    if status:
        return Gpu(problem=f"Python {describe_exit(status)}: {last_line(log)}")
    return Gpu(**json.loads(re.findall(r"^\{.*", log.read_text(), re.MULTILINE)[-1]))


def _probe() -> Gpu:
    # The process that prints the report never loads the product.
    import taichi_lite as ti  # noqa: PLC0415
    from taichi_lite import _runtime  # noqa: PLC0415

    try:
        ti.init(arch=ti.cuda, enable_fallback=False)
    except RuntimeError as error:
        return Gpu(problem=str(error))
    runtime, driver = _runtime.current(), ctypes.CDLL("libcuda.so.1")
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), runtime.options.visible_device)
    driver.cuCtxPushCurrent_v2(context)
    driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    return Gpu(runtime.core.device_name, free.value / 2**30, total.value / 2**30)


def _output_of(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=15, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()


def _find(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.MULTILINE)
    return found[1] if found else ""


def _read(path: str) -> str:
    return Path(path).read_text(errors="replace") if os.access(path, os.R_OK) else ""


def _driver() -> str:
    release = _find(r"\s(\d{3}\.[\d.]+)\s", _read("/proc/driver/nvidia/version"))
    query = ("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    release = release or _output_of(*query).partition("\n")[0] or "of unknown version"
    program = (
        "import ctypes; version = ctypes.c_int();"
        "ctypes.CDLL('libcuda.so.1').cuDriverGetVersion(ctypes.byref(version));"
        "print(f'{version.value // 1000}.{version.value % 1000 // 10}')"
    )
    cuda = _output_of(sys.executable, "-c", program)
    return f"{release}, for CUDA {cuda}" if cuda else "libcuda.so.1 does not load"


def _commit(root: Path) -> str:
    commit = _output_of("git", "-C", str(root), "rev-parse", "--short=12", "HEAD")
    changes = _output_of("git", "-C", str(root), "status", "--porcelain", "--untracked-files=no")
    return f"{commit or 'an unknown commit'}{' with changes' if changes else ''}"


def _version(root: Path) -> str:
    # `ti.__version__` is that of the Taichi which it stands in for.
    try:
        return f"{metadata.version('taichi_lite')} from a wheel, with the tests of {_commit(root)}"
    except metadata.PackageNotFoundError:
        version = _find(r"taichi_lite VERSION ([\d.]+)", _read(f"{root}/CMakeLists.txt"))
        return f"{version}, built in a checkout of {_commit(root)}"


def _libraries() -> dict[str, str]:
    installed = {str(found.name).lower(): found for found in [*metadata.distributions()][::-1]}
    return {
        label: ", ".join(
            found.version for name, found in installed.items() if re.fullmatch(pattern, name)
        )
        or "not installed"
        for label, pattern in _LIBRARIES.items()
    }


def cores() -> int:
    """Those that affinity and a container's quota allow."""
    allowed = len(os.sched_getaffinity(0))
    quota = re.fullmatch(r"(\d+) (\d+)\n", _read("/sys/fs/cgroup/cpu.max"))
    return min(allowed, -(-int(quota[1]) // int(quota[2]))) if quota else allowed


def describe(root: Path, gpu: Gpu, toolkit: Path | None) -> dict[str, str]:
    memory = f"{gpu.free_gibibytes:.1f} of {gpu.total_gibibytes:.1f} GiB free"
    ptxas = _output_of(str(toolkit / "bin/ptxas"), "--version") if toolkit else ""
    system = _find(r'^PRETTY_NAME="?([^"\n]*)', _read("/etc/os-release")) or platform.system()
    processor = _find(r"^model name\s*: (.*)", _read("/proc/cpuinfo")) or platform.machine()
    prefixes = ("TI_", "FUZZ_", "CUDA_LAUNCH_", "CUDA_VISIBLE_")
    variables = [f"{name}={text}" for name, text in os.environ.items() if name.startswith(prefixes)]
    return {
        "GPU": f"unusable: {gpu.problem}" if gpu.problem else f"{gpu.name}, {memory}",
        "Driver": _driver(),
        "CUDA toolkit": _find(r"V(\d[\d.]+)", ptxas) or "not installed",
        "taichi_lite": _version(root),
        "Python": platform.python_version(),
        "System": f"{system}, Linux {platform.release()}, {' '.join(platform.libc_ver())}",
        "CPU": f"{processor}, {cores()} cores",
        **_libraries(),
        "Variables": " ".join(sorted(variables)) or "none",
    }


if __name__ == "__main__":
    print(json.dumps(vars(_probe())))
