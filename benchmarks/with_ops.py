"""The workloads that are one call of the op library."""

from __future__ import annotations

from collections.abc import Callable

import taichi_lite as ti
from answers import Array
from workloads import Job


def job_of(call: Callable[[], object]) -> Job:
    return Job(call, call)


def scatter_add_i64(start: Array, index: Array, src: Array) -> Job:
    return job_of(lambda: ti.scatter(start, 0, index, src, "add"))


def scatter_max_rows(start: Array, index: Array, src: Array) -> Job:
    return job_of(lambda: ti.scatter(start, 0, index, src, "max"))


def scatter_nd(start: Array, index: Array, src: Array) -> Job:
    return job_of(lambda: ti.scatter_nd(start, index, src, "add"))


def segment_sum_f16(src: Array, indptr: Array) -> Job:
    return job_of(lambda: ti.segment_csr(src, indptr))


def gather_csr_f16(src: Array, indptr: Array) -> Job:
    return job_of(lambda: ti.gather_csr(src, indptr))


def small_gather(src: Array, index: Array) -> Job:
    return job_of(lambda: ti.gather(src, 0, index))


small_scatter, small_segments = scatter_add_i64, segment_sum_f16
