"""Times loops that index local vectors and matrices without `ti.static`, beside Taichi."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from beside_taichi import compare

NAMES = ("product_3", "product_4", "product_6", "bubble_sort", "long_multiplication")


def main(arguments: Sequence[str] | None = None) -> int:
    return compare("local vectors", "local_vector_kernels", dict.fromkeys(NAMES, 1e-5), arguments)


if __name__ == "__main__":
    sys.exit(main())
