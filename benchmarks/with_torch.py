"""The workloads that PyTorch has a library call for. Their arrays arrive as tensors."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from workloads import Job


def job_of(call: Callable[[], Tensor]) -> Job:
    return Job(call, lambda: call().cpu().numpy())


def triad(b: Tensor, c: Tensor) -> Job:
    a = torch.empty_like(b)
    return job_of(lambda: torch.add(b, c, alpha=3.0, out=a))


def negative_max(x: Tensor) -> Job:
    return job_of(x.amax)


def histogram_i64(index: Tensor, value: Tensor, bins: int) -> Job:
    index = index.long()
    return job_of(lambda: value.new_zeros(bins).scatter_add_(0, index, value))


def binned_max(index: Tensor, value: Tensor, bins: int) -> Job:
    index = index.long()
    return job_of(lambda: value.new_full((bins,), -1e30).scatter_reduce_(0, index, value, "amax"))


def sparse_product(starts: Tensor, columns: Tensor, entries: Tensor, x: Tensor) -> Job:
    matrix = torch.sparse_csr_tensor(starts, columns, entries, (len(x), len(x)))
    return job_of(lambda: matrix @ x)


def scatter_add_i64(start: Tensor, index: Tensor, src: Tensor) -> Job:
    return job_of(lambda: start.scatter_add(0, index, src))


def scatter_max_rows(start: Tensor, index: Tensor, src: Tensor) -> Job:
    return job_of(lambda: start.scatter_reduce(0, index[:, None].expand_as(src), src, "amax"))


def scatter_nd(start: Tensor, index: Tensor, src: Tensor) -> Job:
    return job_of(lambda: start.index_put(index.unbind(-1), src, accumulate=True))


def segment_sum_f16(src: Tensor, indptr: Tensor) -> Job:
    return job_of(lambda: torch.segment_reduce(src, "sum", offsets=indptr, unsafe=True))


def gather_csr_f16(src: Tensor, indptr: Tensor) -> Job:
    rows = int(indptr[-1])
    return job_of(lambda: src.repeat_interleave(indptr.diff(), dim=0, output_size=rows))


def small_gather(src: Tensor, index: Tensor) -> Job:
    return job_of(lambda: src.gather(0, index))


small_scatter, small_segments = scatter_add_i64, segment_sum_f16
