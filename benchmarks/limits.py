"""How near a kernel comes to what this machine can do at best, as `machine_limits` measures it."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
PROGRAM = Path(__file__).resolve().parents[1] / "build/benchmarks/machine_limits"


def flop_rate() -> float:
    """The f32 operations in a second, by all cores."""
    return float(subprocess.check_output([PROGRAM]))


def bandwidth(footprint: int) -> float:
    """The bytes read and written in a second, by all cores, over this much memory."""
    return float(subprocess.check_output([PROGRAM, str(footprint)]))


@dataclass
class Limit:
    """The least that a kernel needs of a resource, and the best rate seen of that resource."""

    needed: float
    unit: str
    measure: Callable[[], float]
    rate: float = 0

    def sample(self) -> None:
        self.rate = max(self.rate, self.measure())


def limits_of(flops: float, footprint: int) -> list[Limit]:
    """A count of 0 means that there is no such limit."""
    limits = [Limit(flops, "GFLOP/s", flop_rate)]
    limits.append(Limit(footprint, "GB/s", lambda: bandwidth(footprint)))
    return [limit for limit in limits if limit.needed] if PROGRAM.exists() else []


def describe_share(limits: list[Limit], seconds: float) -> str:
    """The share of the nearest limit. A rate that the kernel beat is no limit, and it says so."""
    if not limits:
        return ""
    limit = max(limits, key=lambda each: each.needed / each.rate)
    reached = limit.needed / seconds
    rate = f"{limit.rate * 1e-9:.0f} {limit.unit}"
    if reached > limit.rate:
        return f"no limit found: {reached * 1e-9:.0f} {limit.unit}, and bare loops gave {rate}"
    return f"{reached / limit.rate:.0%} of {rate}"
