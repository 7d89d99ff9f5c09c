"""How DLPack numbers devices and streams."""

from __future__ import annotations

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
# All our work goes to the legacy default stream.
LEGACY_STREAM, PER_THREAD_STREAM, NO_ORDERING = 1, 2, -1


def dlpack_device(gpu: int | None) -> tuple[int, int]:
    return (CPU, 0) if gpu is None else (CUDA, gpu)
