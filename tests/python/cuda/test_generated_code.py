"""The form of the PTX that everyday kernels become, and their answers in that form."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cuda_twins
import taichi_lite as ti

pytestmark = pytest.mark.backend("cuda")

Array = ti.types.ndarray()


def on_gpu(values):
    array = ti.ndarray(getattr(ti, values.dtype.name), values.shape)
    array.from_numpy(values)
    return array


def loops_of(kernel, *arguments):
    """The instructions from the target of each backward jump to that jump, without operands."""
    opcodes, labels, loops = [], {}, []
    for line in ti.inspect(kernel, *arguments).assembly.splitlines():
        if label := re.match(r"(\$\w+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.match(r"\s+(?:@\S+\s+)?([a-z][\w.]*)\s+([^;]*);", line):
            opcodes.append(found[1])
            if found[1].startswith("bra") and found[2] in labels:
                loops.append(opcodes[labels[found[2]] :])
    assert loops
    return loops


def starting(prefix, loop):
    return [opcode for opcode in loop if opcode.startswith(prefix)]


def accesses(loop):
    return starting(("ld.global", "st.global", "red.", "atom."), loop)


def test_a_loop_over_three_axes_has_no_division_and_no_wide_index():
    @ti.kernel
    def label(a: Array):
        for i, j, k in a:
            a[i, j, k] = 10_000 * i + 100 * j + k

    for shape in [(5, 7, 11), (30, 20, 12), (2, 1, 3000), (3000, 1, 2)]:
        a = ti.ndarray(ti.i32, shape)
        label(a)
        assert_array_equal(a.to_numpy(), np.tensordot([10_000, 100, 1], np.indices(shape), 1))
    for loop in loops_of(label, ti.ndarray(ti.i32, (5, 7, 11))):
        assert not starting(("div", "rem", "mul.hi", "mul.lo.s64"), loop)
        assert not [opcode for opcode in starting(("setp", "selp"), loop) if opcode.endswith("64")]
        assert len(starting("bra", loop)) <= 2  # the way out and the way round


@pytest.mark.parametrize("in_fields", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_an_elementwise_loop_is_one_row_of_wide_loads_and_then_stores(dtype, in_fields):
    kind = ti.template() if in_fields else Array

    @ti.kernel
    def add(c: kind, a: kind):
        for i, j, k in c:
            c[i, j, k] = a[i, j, k] + c[i, j, k]

    # No row is a whole number of vectors, and the whole is not either.
    values = (np.arange(5 * 7 * 11) % 100).astype(dtype).reshape(5, 7, 11)
    c, a = ((ti.field if in_fields else ti.ndarray)(getattr(ti, dtype), values.shape) for _ in "ca")
    c.from_numpy(values)
    a.from_numpy(values[::-1])
    add(c, a)
    assert_array_equal(c.to_numpy(), values + values[::-1])
    main = accesses(loops_of(add, c, a)[0])
    assert [opcode[:2] for opcode in main] == ["ld", "ld", "st"]
    assert all(re.search(r"\.v4\.\w32|\.v2\.\w64", opcode) for opcode in main)


def test_loads_come_first_where_rows_cannot_be_aligned():
    u, out = ti.field(ti.i32, (9, 13)), ti.field(ti.i32, (9, 13))

    @ti.kernel
    def difference():
        for i, j in ti.ndrange(8, 12):
            out[i, j] = u[i + 1, j] - u[i, j + 1]

    values = np.arange(9 * 13, dtype=np.int32).reshape(9, 13) ** 2
    u.from_numpy(values)
    difference()
    assert_array_equal(out.to_numpy()[:8, :12], values[1:, :12] - values[:8, 1:])
    assert [opcode[:2] for opcode in accesses(loops_of(difference)[0])] == ["ld"] * 8 + ["st"] * 4


@pytest.mark.parametrize("in_fields", [False, True])
def test_a_gather_of_vectors_is_one_load(in_fields):
    kind = ti.template() if in_fields else Array

    @ti.kernel
    def total(points: kind, index: Array) -> ti.f32:
        result = 0.0
        ti.loop_config(block_dim=32)
        for i in range(3):
            for k in range(index.shape[0]):
                result += points[index[k]].sum() * i
        return result

    points = (ti.field if in_fields else ti.ndarray)(ti.math.vec4, 8)
    points.from_numpy(np.arange(32, dtype=np.float32).reshape(8, 4))
    index = on_gpu(np.array([7, 0], np.int32))
    assert total(points, index) == 3 * (118 + 6)
    assert any(len(accesses(loop)) == 2 for loop in loops_of(total, points, index))


def test_the_scalars_of_a_3_vector_are_loaded_together_and_stored_together():
    x = ti.Vector.field(3, ti.f32, 1000)

    @ti.kernel
    def advance():
        for i in x:
            x[i] += ti.Vector([1.0, 2.0, 3.0])

    advance()
    assert_array_equal(x.to_numpy(), np.tile([1, 2, 3], (1000, 1)))
    assert [opcode[:2] for opcode in accesses(loops_of(advance)[0])] == ["ld"] * 3 + ["st"] * 3


def test_rows_that_an_index_picks_are_copied_in_vectors():
    @ti.kernel
    def look_up(out: Array, table: Array, rows: Array):
        for i, j in out:
            out[i, j] = table[rows[i], j]

    table, rows = np.arange(80, dtype=np.float32).reshape(10, 8), np.array([7, 0, 7], np.int32)
    out = np.zeros((3, 8), np.float32)
    look_up(out, table, rows)
    assert_array_equal(out, table[rows])
    main = accesses(loops_of(look_up, out, table, rows)[0])
    assert [".v4." in opcode for opcode in main] == [False, True, True]


@ti.kernel
def scatter(out: Array, values: Array, index: Array):
    for i in values:
        out[index[i]] += values[i]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("run", [1, 50])
def test_a_scatter_is_one_instruction_unless_its_addresses_repeat(dtype, run):
    index = (np.arange(20_001) // run * 7919 % 30_011).astype(np.int32)
    values = (np.arange(len(index)) % 5).astype(dtype)
    arrays = [on_gpu(each) for each in (np.zeros(30_011, dtype), values, index)]
    scatter(*arrays)
    assert_array_equal(arrays[0].to_numpy(), np.bincount(index, values, 30_011))
    loops = [loop for loop in loops_of(scatter, *arrays) if starting("ld.global.nc", loop)]
    loops = [loop for loop in loops if starting("red.global.add", loop)]
    plain = min(loops, key=len)
    assert not starting(("match", "shfl", "atom", "abs"), plain)
    assert len(plain) <= 12 * len(starting("red.", plain))
    assert any(starting("match.any", loop) for loop in loops)


def test_a_scatter_of_bf16_uses_the_native_addition_where_there_is_one():
    out, values = ti.ndarray(ti.bf16, 30_000), ti.ndarray(ti.bf16, 300)
    values.fill(1)
    index = on_gpu(np.arange(300, dtype=np.int32) // 3)
    scatter(out, values, index)
    assert [out[k] for k in (0, 99, 100)] == [3, 3, 0]
    ptx = ti.inspect(scatter, out, values, index).assembly
    assert (".add.noftz.bf16" in ptx) == (".target sm_90" in ptx)


def test_addresses_that_are_sure_to_repeat_or_to_differ_take_no_probe():
    @ti.kernel
    def row_sums(sums: Array, a: Array):
        for i, j in a:
            sums[i] += a[i, j]

    @ti.kernel
    def column_sums(sums: Array, a: Array):
        for i, j in a:
            sums[j] += a[i, j]

    values = np.arange(40 * 40, dtype=np.float32).reshape(40, 40)
    for kernel, axis in [(row_sums, 1), (column_sums, 0)]:
        sums = ti.ndarray(ti.f32, 40)
        kernel(sums, values)
        assert_array_equal(sums.to_numpy(), values.sum(axis))
        loops = [loop for loop in loops_of(kernel, sums, values) if starting("ld.global.nc", loop)]
        assert {bool(starting("match.any", loop)) for loop in loops} == {axis == 1}


@pytest.mark.init(fast_math=False)
def test_a_large_scatter_keeps_subnormals_without_fast_math():
    tiny = np.finfo(np.float32).smallest_subnormal
    out, index = np.zeros(30_000, np.float32), np.arange(300, dtype=np.int32) % 100
    scatter(out, np.full(300, tiny), index)
    assert_array_equal(out[:101], [3 * tiny] * 100 + [0])


def test_kernels_agree_with_their_twins_in_cuda_cpp_and_are_as_short(cuda_toolkit, capsys):
    if None in map(cuda_twins.find_program, cuda_twins.PROGRAMS):
        pytest.skip("needs nvcc and nvdisasm")
    assert cuda_twins.main(["--small", "--time"]) == 0
    report = capsys.readouterr().out
    rows = [line.split() for line in report.splitlines() if re.match(r"\w+ +\d", line)]
    assert len(rows) >= 10
    assert [row[0] for row in rows if row[6] != "0"] == []  # spills
    mean, most = re.search(r"instructions: (\S+) times.* at most (\S+)", report).groups()
    assert float(mean) <= 1.3
    assert float(most) <= 2
