"""What random programs leave in random sparse trees comes back from a saved module."""

import os

import numpy as np
import pytest

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.sparse_compare import Run
from ..support.fuzzing.sparse_programs import Program

pytestmark = pytest.mark.filterwarnings("ignore:.*may lose precision")


@pytest.mark.parametrize("seed", targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(3))
def test_a_loaded_module_agrees_with_dictionaries(seed, init, tmp_path):
    program = Program(seed, "many")
    init(debug=program.debug, fast_math=False)
    run = Run(program, tmp_path)
    for step, state in zip(program.steps, program.states, strict=True):
        run.execute(program.source(step))
        assert run.difference(state) is None  # which also puts lists in the reference's order
    columns = {key: column for key, column in run.columns() if column.node.is_sparse}
    fields = {key: run.scalar_field(*key) for key in columns}

    @ti.kernel
    def loop_over_each():
        for field in ti.static(list(fields.values())):
            for _ in ti.grouped(field):
                pass

    module = ti.aot.Module()
    examples = {"counts": np.zeros(1, np.int32), "rows": np.zeros((1, 1, 1), np.int64)}
    module.add_kernel(run.names["census"], examples)
    module.add_kernel(loop_over_each)
    for key, field in fields.items():
        module.add_field(str(key), field)
    module.save(tmp_path / "module")
    loaded = ti.aot.load(tmp_path / "module")

    run.names["census"] = loaded.census
    assert run.census_difference(state) is None
    for key, column in columns.items():
        field, cells = loaded[str(key)], state.active[program.forest.name_of(column.node)]
        found = {cell: value for cell in cells if (value := field[column.indices_of(cell)])}
        assert found == state.values[key]
