"""How DLPack numbers devices and streams."""

from __future__ import annotations

# DLPack's device types, and its number for the stream that all our work goes to.
CPU, CUDA, CUDA_MANAGED = 1, 2, 13


LEGACY_STREAM, NO_ORDERING = 1, -1


def dlpack_device(gpu: int | None) -> tuple[int, int]:
    return (CPU, 0) if gpu is None else (CUDA, gpu)
