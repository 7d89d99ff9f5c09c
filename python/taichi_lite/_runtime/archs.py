"""The names of backends and of their optional features."""

from __future__ import annotations

import enum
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


@public("taichi_lite.extension")
class Extension(enum.Enum):
    sparse = 0
    quant = 1
    mesh = 2
    quant_basic = 3
    data64 = 4
    adstack = 5
    bls = 6
    assertion = 7
    extfunc = 8


cpu = x64 = x86_64 = Arch.x64
arm64 = Arch.arm64
cuda = Arch.cuda
metal = Arch.metal
opengl = Arch.opengl
dx11 = Arch.dx11
dx12 = Arch.dx12
amdgpu = Arch.amdgpu
vulkan = Arch.vulkan
gles = Arch.gles
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]

# One backend, or several in order of preference.
ArchChoice = Arch | Sequence[Arch]

BY_NAME = {arch.name: [arch] for arch in Arch} | {"cpu": [cpu], "x86_64": [x64], "gpu": gpu}
