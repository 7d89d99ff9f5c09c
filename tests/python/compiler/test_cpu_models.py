"""Kernels compile and link for CPUs other than this one. None of that code runs."""

import contextlib
import runpy
from unittest import mock

import numpy as np
import pytest

import taichi_lite as ti

from ..support.fuzzing import converting, narrowing
from ..support.fuzzing.compare import Runner, initial_arrays
from ..support.fuzzing.programs import Program
from ..support.fuzzing.targets import SEEDS
from .test_random_expressions import COUNT, kernel_source

pytestmark = pytest.mark.backend("cpu")

# The highest level of the x86-64 psABI that each model has all of.
MODELS_BY_LEVEL = {
    "x86-64": "nocona core2 penryn bonnell k8 amdfam10 btver1",
    "x86-64-v2": "nehalem sandybridge ivybridge silvermont goldmont tremont btver2 bdver1 bdver2",
    "x86-64-v3": "haswell skylake knl alderlake arrowlake sierraforest bdver4 znver1 znver2 znver3",
    "x86-64-v4": "skylake-avx512 cooperlake icelake-server tigerlake sapphirerapids graniterapids "
    "diamondrapids novalake znver4 znver5",
}
LEVELS = {model: level for level, models in MODELS_BY_LEVEL.items() for model in models.split()}
LANES = [0, 1, 0, 4, 0, 8, 16, 1, 32, 0, 2]


def compile_for(model, kernel, *arguments, lanes=0, debug=False, **keywords):
    compilation = ti.inspect(kernel, *arguments, **keywords)._compilation
    assert compilation.compile_for_model(model, lanes, debug) == LEVELS[model]


@contextlib.contextmanager
def compiling_instead_of_running(seed, debug=False):
    """Each seed takes one model of the highest level, which no test may run, and one other."""
    newest = MODELS_BY_LEVEL["x86-64-v4"].split()
    others = [model for model in LEVELS if model not in newest]
    calls, make_kernel = [], ti.kernel

    def record_calls(function):
        return lambda *arguments, **keywords: calls.append(
            (make_kernel(function), arguments, keywords)
        )

    with mock.patch.object(ti, "kernel", record_calls):
        yield
    ((kernel, arguments, keywords),) = calls
    for models in (newest, others):
        model, lanes = models[seed % len(models)], LANES[seed % len(LANES)]
        compile_for(model, kernel, *arguments, lanes=lanes, debug=debug, **keywords)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_compiles(seed, init, tmp_path):
    program = Program(seed)
    init(fast_math=seed % 3 > 0, debug=program.debug)
    with compiling_instead_of_running(seed, program.debug):
        Runner(program, tmp_path)(initial_arrays(program, program.small))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions_compile(seed, init, tmp_path):
    family = [narrowing, converting][seed // 10 % 2]
    inputs = family.random_inputs()
    writer = family.Writer(seed, inputs)
    path = tmp_path / "expressions.py"
    path.write_text(
        kernel_source(inputs, [writer.expression() for _ in range(COUNT)], seed % 3 == 0)
    )
    init(fast_math=seed % 4 > 1)
    outputs = [np.zeros((COUNT, narrowing.LENGTH), array.dtype) for array in inputs.values()]
    with compiling_instead_of_running(seed):
        runpy.run_path(str(path))["run"](*inputs.values(), *outputs)


@pytest.mark.filterwarnings("ignore:assigning")
@pytest.mark.parametrize("model", LEVELS)
def test_what_a_cpu_may_lack_an_instruction_for_links(model):
    fields = [ti.field(dtype, 64) for dtype in (ti.f16, ti.bf16, ti.f32, ti.f64)]

    @ti.kernel
    def run():
        for i in range(8, 64):
            for x in ti.static(fields):
                a, b = x[i], x[i - 1]
                x[i] = ti.floor(a) + ti.ceil(b) * ti.round(a) + a % b + ti.raw_mod(a, b) + a // b
                x[0] = max(a, b) + ti.u64(a) + fields[3][i] + a ** int(b)
                ti.atomic_min(x[1], a)

    compile_for(model, run, lanes=[0, 1][len(model) % 2])


@pytest.mark.parametrize("model", ["sapphirerapids", "graniterapids", "diamondrapids"])
def test_a_choice_of_the_smallest_half_compiles_where_halves_are_native(model):
    """LLVM 22 cannot select an instruction for this with AVX512-FP16."""
    top, bottom = ti.field(ti.f16, 2), ti.field(ti.f16, 2)

    @ti.kernel
    def ratio():
        for i in top:
            top[i] /= bottom[i] + ti.select(bottom[i] == 0, ti.f16(6e-8), ti.f16(0.0))

    compile_for(model, ratio, lanes=1)
