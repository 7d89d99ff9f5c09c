"""Random loop nests against an interpreter in NumPy."""

import itertools
import os
import random

import pytest

import taichi_lite as ti

from ..support.fuzzing import targets
from ..support.fuzzing.nests.compare import (
    KINDS,
    Compiled,
    check,
    initial_arrays,
    interpreted,
    random_nest,
)

SEEDS = targets.SEEDS if "FUZZ_SEEDS" in os.environ else range(5 * len(KINDS))

pytestmark = pytest.mark.filterwarnings(
    "ignore:the iterations of this parallel loop share", "ignore:.*may lose precision"
)


@pytest.mark.parametrize("seed", SEEDS)
def test_nest_agrees_with_numpy(seed, init, arch, tmp_path):
    nest, rng = random_nest(seed), random.Random(-seed)
    if nest.in_order and arch != ti.cpu:
        pytest.skip("only the CPU can run a parallel loop in order")
    inputs = [initial_arrays(nest, sizes) for sizes in nest.sizes]
    answers = [interpreted(nest, *each) for each in zip(nest.sizes, inputs, strict=True)]
    for options in targets.nest_choices(seed) if arch == ti.cpu else [{}]:
        options["fast_math"] = nest.is_exact and rng.random() < 0.85
        options["check_out_of_bound"] = rng.random() < 0.07
        if nest.in_order:
            options.pop("cpu_lanes", None)
            options["cpu_max_num_threads"] = 1
        init(**options)
        run = Compiled(nest, tmp_path)
        for sizes, arrays, answer in zip(nest.sizes, inputs, answers, strict=True):
            check(nest, sizes, run(sizes, arrays), answer, options)


def changes(inspection, name):
    previous = inspection.passes[inspection.passes.index(name) - 1]
    return inspection.ir_after(name) != inspection.ir_after(previous)


@pytest.mark.backend("cpu")
@pytest.mark.parametrize(
    ("kind", "name", "remark"),
    [
        ("rows", "choose_lanes", "along this inner loop"),
        ("rows", "choose_lanes", "along this search"),
        ("rows", "keep_in_registers", ""),
        ("rows", "join_trips", ""),
        ("triangle", "share_trips", ""),
        ("rows", "count_upward", ""),
        ("matrix_product", "block_rows", ""),
        ("matrix_product", "sink_axes", ""),
        ("permutation", "block_rows", "transpose a tile"),
        ("nearest_centre", "block_trips", ""),
        ("matrix_vector", "block_columns", ""),
        ("row_updates", "chain_updates", ""),
        ("histogram", "prefetch_streams", ""),
        ("histogram", "mask_lanes", "they are combined first"),
        ("axis_reduction", "sink_short_rows", ""),
        ("axis_reduction", "group_pools", ""),
        ("axis_reduction", "accumulate_in_loops", ""),
        ("axis_reduction", "mask_lanes", "updated a vector at a time"),
        ("image_filter", "unroll_windows", ""),
        ("image_filter", "join_channels", ""),
        ("stencil", "follow_blocks", ""),
        ("narrow_arithmetic", "narrow_integers", ""),
        ("narrow_arithmetic", "simplify_division", ""),
        ("table", "vectorize_serial_loops", "as a parallel prefix"),
        ("table", "vectorize_serial_loops", "lie far enough apart"),
        ("table", "carry_stored_values", ""),
        ("scan", "shorten_recurrences", ""),
        ("scan", "vectorize_serial_loops", ""),
        ("scan", "carry_in_order", ""),
        ("scan", "widen_offsets", ""),
        ("inverse_distances", "use_reciprocals", ""),
        ("ring_buffers", "delay_placements", ""),
        ("compaction", "delay_placements", ""),
        ("compaction", "mask_lanes", "share one update"),
    ],
)
def test_nests_reach_the_pass(kind, name, remark, init, tmp_path):
    seeds = (seed for seed in itertools.count() if KINDS[seed % len(KINDS)].__name__ == kind)
    for nest in map(random_nest, itertools.islice(seeds, 60)):
        init(cpu_max_num_threads=1 if nest.in_order else 2)
        run, sizes = Compiled(nest, tmp_path), nest.sizes[-1]
        inspection = ti.inspect(run.kernel, **run.arguments(sizes, initial_arrays(nest, sizes)))
        if changes(inspection, name) and (not remark or remark in str(inspection)):
            return
    pytest.fail(f"{name} leaves all of these nests alone")
