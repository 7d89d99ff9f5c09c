"""Times recursive functions beside Taichi's."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from beside_taichi import compare

NAMES = (
    "fibonacci",
    "ackermann",
    "collatz",
    "hofstadter",
    "queens",
    "quicksort",
    "flood_fill",
    "tree_walk",
    "ray_tracer",
)


def main(arguments: Sequence[str] | None = None) -> int:
    tolerances = dict.fromkeys(NAMES, 0.0) | {"ray_tracer": 1e-3}
    return compare("recursion", "recursive_kernels", tolerances, arguments)


if __name__ == "__main__":
    sys.exit(main())
