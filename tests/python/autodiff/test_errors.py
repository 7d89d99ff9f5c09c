"""What cannot be differentiated raises, and `validation=True` finds overwritten values."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64, debug=True)


@ti.kernel
def squares_in_place(x: ti.template(), y: ti.template()):
    for i in x:
        x[i] = x[i] ** 2  # here


@ti.kernel
def clamps_in_place(x: ti.template(), y: ti.template()):
    for i in x:
        if x[i] < 0:
            x[i] = 0  # here


@ti.kernel
def overwrites_in_a_later_loop(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] = ti.sin(x[i])
    for j in x:
        x[j] += 1  # here


@ti.kernel
def reuses_an_element(x: ti.template(), y: ti.template()):
    for i in range(4):
        for k in range(3):
            y[i] += x[k]  # here
            y[i + 4] += y[i] ** 2


@ti.kernel
def reads_a_running_maximum(x: ti.template(), y: ti.template()):
    ti.loop_config(serialize=True)
    for i in range(1, 8):
        ti.atomic_max(y[0], x[i])  # here
        y[i] = y[0]


@ti.kernel
def scales_by_noise(x: ti.template(), y: ti.template()):
    for i in x:
        noise = ti.random()  # here
        y[i] = x[i] * noise


@ti.kernel
def appends(x: ti.template(), y: ti.template()):
    count = 0
    for i in x:
        slot = ti.atomic_add(count, 1)  # here
        y[slot] = x[i]


@ti.kernel
def reads_a_running_sum(x: ti.template(), y: ti.template()):
    for i in range(1, 8):
        y[i] = ti.atomic_add(y[0], x[i])  # here


@ti.kernel
def multiplies_atomically(x: ti.template(), y: ti.template()):
    for i in x:
        ti.atomic_mul(y[0], x[i])  # here


@ti.kernel
def swaps(x: ti.template(), y: ti.template()):
    ti.atomic_cas(y[0], 0.0, x[0])  # here


@ti.kernel
def edits_bits(x: ti.template(), y: ti.template()):
    bits = ti.bit_cast(x[0], ti.i64) + 1
    y[0] = ti.bit_cast(bits, ti.f64)  # here


@ti.kernel
def contends_with_a_sum(x: ti.template(), y: ti.template()):
    total = 0.0
    for i in x:
        total += x[i]
    for i in x:
        ti.atomic_max(y[0], x[i] / total)  # here


@ti.kernel
def has_a_huge_variable(x: ti.template(), y: ti.template()):
    table = ti.Vector.zero(float, 1025)
    table[int(x[1])] = x[0]
    y[0] = table[int(x[2])]  # here


@ti.kernel
def reads_while_contending(x: ti.template(), y: ti.template()):
    for i in x:
        ti.atomic_max(y[i % 2], x[i])
        x[i] = y[i]  # here


@ti.kernel
def contends_with_what_it_wrote(x: ti.template(), y: ti.template()):
    for i in x:
        x[i] *= 2
        ti.atomic_max(y[0], x[i])  # here


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (squares_in_place, "overwrites an element of 'x'"),
        (clamps_in_place, "overwrites an element of 'x'"),
        (overwrites_in_a_later_loop, "overwrites an element of 'x'"),
        (reuses_an_element, "overwrites an element of 'y'"),
        (reads_a_running_maximum, "overwrites an element of 'y'"),
        (scales_by_noise, "random number"),
        (appends, "the value that this atomic gave"),
        (reads_a_running_sum, "order of iterations"),
        (multiplies_atomically, "atomic_mul"),
        (swaps, "atomic_cas"),
        (edits_bits, "bit_cast"),
        (contends_with_a_sum, "keep that sum in a field"),
        (has_a_huge_variable, "'table' has more than 1024"),
    ],
)
def test_reverse_mode_refuses_with_the_line(kernel, reason):
    with pytest.raises(ti.TaichiSyntaxError, match=f"(?s)# here.*{reason}"):
        kernel.grad(differentiable(8), differentiable(8))


@pytest.mark.parametrize(
    "kernel",
    [
        reads_a_running_sum,
        multiplies_atomically,
        swaps,
        edits_bits,
        reads_while_contending,
        contends_with_what_it_wrote,
    ],
)
def test_forward_mode_refuses_with_the_line(kernel):
    x, y = differentiable(8), differentiable(8)
    with pytest.raises(ti.TaichiSyntaxError, match="# here"), ti.ad.FwdMode(y, x, np.ones(8)):
        kernel(x, y)


def test_forward_mode_needs_nothing_kept():
    x, y = differentiable(8, values=np.arange(8)), differentiable(8)
    with ti.ad.FwdMode(y, x, np.ones(8)):
        squares_in_place(x, y)
        scales_by_noise(x, y)
    np.testing.assert_allclose(y.dual.to_numpy()[1:], 2 * y.to_numpy()[1:] / np.arange(1, 8))


def test_what_the_backward_pass_does_not_need_is_no_obstacle(capsys):
    x, y, count = differentiable(8), differentiable(()), ti.field(int, ())

    @ti.kernel
    def harmless():
        for i in x:
            x[i] = 3 * x[i] + ti.random()
            print(ti.atomic_add(count[None], 1) // 100)
        for i in x:
            y[None] += x[i]

    with ti.ad.Tape(y, validation=True):
        harmless()
    ti.sync()
    assert x.grad.to_numpy().tolist() == [3] * 8
    assert (count[None], capsys.readouterr().out) == (8, "0\n" * 8)


@ti.kernel
def gather_squares(x: ti.template(), index: ti.types.ndarray(), loss: ti.template()):
    for i in index:
        loss[None] += x[index[i]] ** 2


@ti.kernel
def assign(x: ti.template(), i: int, value: float):
    x[i] = value  # here


@ti.kernel
def reverse_indices(index: ti.types.ndarray()):
    for i in index:
        index[i] = 3 - index[i]  # here


def test_validation_follows_single_elements():
    x, loss = differentiable(4, values=[1, 2, 3, 4]), differentiable(())
    index = np.array([0, 2], np.int32)
    for _ in range(2):
        with ti.ad.Tape(loss, validation=True):
            assign(x, 0, x[0] + 1)
            gather_squares(x, index, loss)
            assign(x, 1, 7)
            x[3] = 8
    assert x.grad.to_numpy().tolist() == [6, 0, 6, 0]


@pytest.mark.parametrize(
    ("overwrite", "message"),
    [
        (lambda x, index: assign(x, 2, 7), "(?s)# here.*'x'"),
        (lambda x, index: reverse_indices(index), "(?s)# here.*'index'"),
        (ti.ad.no_grad(lambda x, index: assign(x, 2, 7)), "(?s)# here.*'x'"),
        (lambda x, index: x.fill(0), "backward pass needs"),
        (lambda x, index: x.__setitem__(0, 5), "backward pass needs"),
    ],
)
def test_validation_reports_an_overwritten_value(overwrite, message):
    x, loss = differentiable(4, values=[1, 2, 3, 4]), differentiable(())
    index = np.array([0, 2], np.int32)
    with pytest.raises(ti.TaichiAssertionError, match=message), ti.ad.Tape(loss, validation=True):
        gather_squares(x, index, loss)
        overwrite(x, index)
        ti.sync()


@pytest.mark.parametrize("is_read_between", [False, True])
def test_validation_lets_a_maximum_grow_until_it_is_read(is_read_between):
    x, peak, loss = differentiable(4, values=[1, 2, 3, 4]), differentiable(()), differentiable(())

    @ti.kernel
    def contend(first: int):
        for i in range(first, first + 2):
            ti.atomic_max(peak[None], x[i])

    @ti.kernel
    def read():
        loss[None] += peak[None]

    def run():
        with ti.ad.Tape(loss, validation=True):
            contend(0)
            if is_read_between:
                read()
            contend(2)
            read()
            ti.sync()

    if is_read_between:
        with pytest.raises(ti.TaichiAssertionError, match="'peak'"):
            run()
    else:
        run()
        assert x.grad.to_numpy().tolist() == [0, 0, 0, 1]


@pytest.mark.init(debug=False)
def test_validation_warns_without_debug():
    with (
        pytest.warns(UserWarning, match="debug=True"),
        ti.ad.Tape(differentiable(()), validation=True),
    ):
        pass


def test_grad_check_finds_a_wrong_gradient_and_leaves_memory_alone():
    x, loss = differentiable(4, values=[1, 2, 3, 4]), differentiable(())
    index = np.array([0, 2], np.int32)
    with ti.ad.Tape(loss, grad_check=[x]):
        gather_squares(x, index, loss)
    assert (loss[None], x.to_numpy().tolist()) == (10, [1, 2, 3, 4])
    assert x.grad.to_numpy().tolist() == [2, 0, 6, 0]
    with (
        pytest.raises(ti.TaichiAssertionError, match="differences"),
        ti.ad.Tape(loss, grad_check=[x]),
    ):
        ti.ad.no_grad(gather_squares)(x, index, loss)


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        (lambda x: assign.grad(x, 0, 1), "a derivative itself"),
        (lambda x: ti.ad.Tape(x).__enter__(), "Tape within it"),
        (lambda x: ti.ad.FwdMode(x, x).__enter__(), "FwdMode within it"),
        (lambda x: ti.gather(x, 0, np.array([0])), "scatter, gather or segment op"),
    ],
)
def test_a_tape_refuses_what_it_cannot_see_through(inside, message):
    x = differentiable(1)
    with pytest.raises(ti.TaichiRuntimeError, match=message), ti.ad.Tape(x):
        inside(x)
    assign(x, 0, 5)
    assert x[0] == 5


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: ti.field(int, 1, needs_grad=True), RuntimeError, "float type"),
        (lambda: ti.ndarray(ti.math.ivec2, 1, needs_dual=True), RuntimeError, "float type"),
        (lambda: ti.field(float, 1).grad[0], RuntimeError, "needs_grad=True"),
        (lambda: ti.ad.Tape(1.0).__enter__(), TypeError, "must be a field"),
        (lambda: ti.ad.Tape(ti.field(float, ())).__enter__(), RuntimeError, "has no .grad"),
        (lambda: ti.ad.Tape(differentiable(2)).__enter__(), RuntimeError, "one scalar"),
        (lambda: ti.ad.FwdMode([], differentiable(2)).__enter__(), RuntimeError, "needs a seed"),
        (lambda: ti.ad.FwdMode([], differentiable(2), [1]).__enter__(), RuntimeError, "2 numbers"),
        (lambda: ti.ad.grad_for(assign), RuntimeError, "grad_replaced"),
        (lambda: ti.ad.grad_replaced(print).grad(), RuntimeError, "grad_for"),
        (lambda: assign.grad(differentiable(1)), ti.TaichiSyntaxError, "missing the argument"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_gradient_of_another_shape_is_refused():
    @ti.kernel
    def double(x: ti.types.ndarray(needs_grad=True)):
        x[0] *= 2

    array = ti.ndarray(float, 4)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="has no .grad"):
        double.grad(array)
    array.grad = ti.ndarray(float, 3)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="another type or shape"):
        double.grad(array)

    x = ti.field(float)
    ti.root.dense(ti.i, 4).place(x)
    ti.root.dense(ti.i, 3).place(x.grad)
    with pytest.raises(ti.TaichiRuntimeError, match="must be placed whole"):
        assign.grad(x, 3, 1)


def solve_directly(b):
    builder = ti.linalg.SparseMatrixBuilder(4, 4, max_num_triplets=4)

    @ti.kernel
    def fill(entries: ti.types.sparse_matrix_builder()):
        for i in range(4):
            entries[i, i] += 2.0

    fill(builder)
    solver = ti.linalg.SparseSolver()
    solver.compute(builder.build())
    solver.solve(b)


def solve_without_a_matrix(b):
    @ti.kernel
    def double(v: ti.template(), result: ti.template()):
        for i in v:
            result[i] = 2 * v[i]

    ti.linalg.MatrixFreeCG(ti.linalg.LinearOperator(double), b, ti.field(float, 4))


def sum_over_ranks(b):
    ti.distributed.all_reduce(b)


@pytest.mark.parametrize("use", [solve_directly, solve_without_a_matrix, sum_over_ranks])
def test_a_solver_or_a_collective_does_not_cut_a_gradient_unnoticed(use):
    b, loss = ti.field(float, 4, needs_grad=True), ti.field(float, (), needs_grad=True)
    with pytest.raises(ti.TaichiRuntimeError, match="cannot differentiate"), ti.ad.Tape(loss):
        use(b)
    with ti.ad.Tape(loss):
        ti.ad.no_grad(use)(b)
