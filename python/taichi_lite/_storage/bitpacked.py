"""`ti.BitpackedFields`: quantised fields that share one word in each cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from taichi_lite._base import _core, dtypes
from taichi_lite._base.errors import TaichiCompilationError, TaichiRuntimeError
from taichi_lite._base.public import public
from taichi_lite._base.scope import require_python_scope
from taichi_lite._storage.scalar import (
    Placed,
    Scalar,
    Word,
    quant_formats,
    scalars_to_place,
    word_bits,
)


@public("taichi_lite.BitpackedFields")
class BitpackedFields(Placed):
    """Packs fields of quantised types into a word of 8, 16, 32 or 64 bits.

    Add the fields with `place`, and then place this object in a layout as one would a field.
    """

    def __init__(self, max_num_bits: int) -> None:
        layout = _core.PackedWord.empty(word_bits(max_num_bits))
        self._word = Word(dtypes.BY_CODE[layout.dtype], layout)

    def place(self, *args: Placed | Sequence[Placed], shared_exponent: bool = False) -> None:
        """Gives the next bits of the word to each scalar of these fields.

        With `shared_exponent`, they are floats that store one exponent between them: the largest.
        """
        require_python_scope("BitpackedFields.place()")
        if self._word.leaf is not None:
            raise TaichiRuntimeError(
                "these bitpacked fields are in a layout already; add all the fields before that"
            )
        scalars = scalars_to_place(args)
        if shared_exponent and len(scalars) < 2:
            raise TaichiCompilationError(
                "At least 2 fields need to be placed when shared_exponent=True"
            )
        self._word.layout.add(quant_formats(scalars, "bitpacked fields"), bool(shared_exponent))
        self._word.adopt(scalars, bool(shared_exponent))

    def _scalars(self) -> Iterator[Scalar]:
        yield self._word
