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
