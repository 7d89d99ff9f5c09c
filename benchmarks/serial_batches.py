"""Times serial loops over a batch of worlds, as robot simulators run them, beside Taichi."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from beside_taichi import compare

NAMES = ("chain_poses", "factor_masses")


def main(arguments: Sequence[str] | None = None) -> int:
    return compare("serial batches", "serial_batch_kernels", dict.fromkeys(NAMES, 1e-4), arguments)


if __name__ == "__main__":
    sys.exit(main())
