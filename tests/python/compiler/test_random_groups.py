"""Random short loops, whose iterations a GPU runs in groups, against the same loops in Python."""

import pytest

from ..support.fuzzing.short_loops.compare import check
from ..support.fuzzing.short_loops.writer import Writer
from ..support.fuzzing.targets import SEEDS

pytestmark = pytest.mark.filterwarnings("ignore:.*may lose precision")


@pytest.mark.parametrize("seed", SEEDS)
def test_short_loops_agree_with_python(seed, init, tmp_path):
    init(debug=seed % 23 == 22, fast_math=seed % 7 != 6)
    check(Writer(seed).program(), seed, tmp_path)
