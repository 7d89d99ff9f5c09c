"""The array in which a sparse matrix builder collects its triplets.

It holds pairs of i64. After a header, each is one triplet: its row and column in one word, and the
bits of its value as an f64. So a kernel is compiled once for builders of any size and type.
"""

from __future__ import annotations

from taichi_lite._values.annotations import SparseBuilderType

PAIR = SparseBuilderType.ELEMENT


# The header: the matrix's shape, the first stray index, and the numbers of triplets and strays.
# Every thread writes the counts, so they have a cache line to themselves.
SHAPE, STRAY, COUNTS, HEADER_LENGTH = 0, 1, 4, 8


COLUMN_BITS = 32
