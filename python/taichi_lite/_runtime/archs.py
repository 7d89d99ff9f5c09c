"""The names of backends and of their optional features."""

from __future__ import annotations

import enum
import types
from collections.abc import Sequence

from taichi_lite._base.public import public


class Arch(enum.Enum):
    """Every backend that a Taichi program may ask for, whether or not it exists here."""

    __module__ = "taichi_lite"  # a member is pickled by its name there, such as `ti.cuda`

    x64 = 0
    arm64 = 1
    cuda = 3
    metal = 4
    opengl = 5
    dx11 = 6
    dx12 = 7
    amdgpu = 9
    vulkan = 10
    gles = 11

    def __reduce_ex__(self, protocol: object) -> str:  # type: ignore[override]
        return self.name


_CAPABILITIES = """atomic_float atomic_float16 atomic_float16_add atomic_float16_minmax
    atomic_float64 atomic_float64_add atomic_float64_minmax atomic_float_add atomic_float_minmax
    atomic_int64 float16 float64 int16 int64 int8 no_integer_wrap_decoration non_semantic_info
    physical_storage_buffer subgroup_arithmetic subgroup_ballot subgroup_basic subgroup_vote
    variable_ptr"""
DeviceCapability = types.SimpleNamespace(
    **{f"spirv_has_{name}": f"spirv_has_{name}" for name in _CAPABILITIES.split()},
    **{f"spirv_version_1_{k}": f"spirv_version={0x10000 + 0x100 * k}" for k in (3, 4, 5)},
)
"""What a program for Vulkan may pass to `ti.aot.Module` as `caps`."""


@public("taichi_lite.extension")
class Extension(enum.Enum):
    """The optional features that Taichi's backends may have, such as `ti.extension.sparse`."""

    sparse = 0
    quant = 1
    mesh = 2
    quant_basic = 3
    data64 = 4
    adstack = 5
    bls = 6
    assertion = 7
    extfunc = 8


cpu = Arch.x64
"""The backend that runs kernels on the cores and SIMD lanes of the CPU."""
x64 = cpu
"""Another name for `ti.cpu`."""
x86_64 = cpu
"""Another name for `ti.cpu`."""
arm64 = Arch.arm64
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
cuda = Arch.cuda
"""The backend that runs kernels on an NVIDIA GPU."""
metal = Arch.metal
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
opengl = Arch.opengl
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
dx11 = Arch.dx11
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
dx12 = Arch.dx12
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
amdgpu = Arch.amdgpu
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
vulkan = Arch.vulkan
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
gles = Arch.gles
"""A backend that taichi_lite lacks. Asking for it falls back to the CPU."""
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]
"""Any GPU: `ti.init` takes CUDA if it can, and otherwise falls back to the CPU."""

# One backend, or several in order of preference.
ArchChoice = Arch | Sequence[Arch]

BY_NAME = {arch.name: [arch] for arch in Arch} | {"cpu": [cpu], "x86_64": [x64], "gpu": gpu}
