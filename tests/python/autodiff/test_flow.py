"""A derivative passes through buffers that declare none, and through scalars, or it is refused."""

import numpy as np
import pytest

import taichi_lite as ti

from ..support.gradients import differentiable

pytestmark = pytest.mark.init(default_fp=ti.f64)

Field, Array = ti.template(), ti.types.ndarray()


@pytest.fixture(params=["reverse", "forward"])
def slope_of(request):
    """The derivative of the loss with respect to `x[0]`."""

    def reverse(run, x, loss):
        with ti.ad.Tape(loss):
            run()
        return x.grad[0]

    def forward(run, x, loss):
        loss.fill(0)
        with ti.ad.FwdMode(loss, x, np.eye(x.shape[0])[0]):
            run()
        return loss.dual[None]

    return reverse if request.param == "reverse" else forward


def square_and_total(x, middle, loss, annotation):
    @ti.kernel
    def square(middle: annotation):
        for i in x:
            middle[i] += ti.cast(x[i] ** 2, ti.f32)

    @ti.kernel
    def total(middle: annotation):
        for i in x:
            loss[None] += middle[i] + x[i]

    return lambda: (square(middle), total(middle))


@pytest.mark.parametrize(
    ("make", "annotation", "expected"),
    [
        (lambda: ti.field(float, 2), Field, 7),
        (lambda: ti.field(ti.f32, 2), Field, 7),
        (lambda: ti.Struct.field({"count": int, "value": float}, shape=2).value, Field, 7),
        (lambda: ti.Vector.field(3, float, 2, layout=ti.Layout.SOA).get_scalar_field(1), Field, 7),
        (lambda: ti.ndarray(float, 2), Array, 7),
        (lambda: ti.field(float, 2, needs_grad=False), Field, 1),
        (lambda: ti.ndarray(float, 2, needs_grad=False), Array, 1),
        (lambda: ti.ndarray(float, 2), ti.types.ndarray(needs_grad=False), 1),
    ],
)
def test_a_buffer_in_the_middle(slope_of, make, annotation, expected):
    x, loss, middle = differentiable(2, values=[3, 3]), differentiable(()), make()
    run = square_and_total(x, middle, loss, annotation)
    assert [slope_of(run, x, loss) for _ in range(2)] == [expected] * 2
    if annotation is Field:
        with pytest.raises(ti.TaichiRuntimeError, match="not placed"):
            middle.grad[0]


def test_a_gradient_that_is_declared_later_takes_over():
    x, loss, middle = differentiable(2, values=[3, 3]), differentiable(()), ti.field(float, 2)
    run = square_and_total(x, middle, loss, Field)
    with ti.ad.Tape(loss):
        run()
    ti.root.lazy_grad()
    with ti.ad.Tape(loss):
        run()
    assert (x.grad[0], middle.grad[0]) == (7, 1)


def test_a_numpy_array_in_the_middle_is_refused(slope_of):
    x, loss = differentiable(2), differentiable(())
    with pytest.raises(ti.TaichiRuntimeError, match=r"total\(\).*'middle' of square\(\)"):
        slope_of(square_and_total(x, np.zeros(2), loss, Array), x, loss)


def test_what_the_loss_does_not_depend_on_is_no_obstacle(slope_of):
    x, loss = differentiable(2, values=[0, 3]), differentiable(())
    picture, hashes = ti.field(float, 2), ti.field(float, 2)

    @ti.kernel
    def step(out: Array) -> float:
        for i in x:
            picture[i] = 1 / x[i] / x[i]
            out[i] = x[i]
            loss[None] += 2 * x[i]
        return 1 / x[0] / x[0]

    @ti.kernel
    def scramble():
        for i in x:
            hashes[i] = ti.bit_cast(ti.bit_cast(x[i], ti.i64) + 1, ti.f64)  # here
            loss[None] += x[i]

    @ti.kernel
    def use():
        loss[None] += hashes[0]

    assert slope_of(lambda: (step(np.zeros(2)), scramble()), x, loss) == 3
    with pytest.raises(ti.TaichiRuntimeError, match="(?s)'hashes'.*# here.*bit_cast"):
        slope_of(lambda: (scramble(), use()), x, loss)


def test_a_float_that_is_kept_as_an_integer_is_refused(slope_of):
    x, loss, bits = differentiable(1), differentiable(()), ti.field(ti.i64, ())

    @ti.kernel
    def pack():
        bits[None] = ti.bit_cast(x[0], ti.i64)

    @ti.kernel
    def unpack():
        loss[None] = ti.bit_cast(bits[None], ti.f64)

    with pytest.raises(ti.TaichiRuntimeError, match=r"'bits' of pack\(\)"):
        slope_of(lambda: (pack(), unpack()), x, loss)


def test_scalar_arguments_and_results(slope_of):
    x, loss = differentiable(2, values=[3, 4]), differentiable(())

    @ti.kernel
    def norm() -> float:
        total = 0.0
        for i in x:
            total += x[i] ** 2
        return ti.sqrt(total)

    @ti.kernel
    def scale(count: int, factor: ti.f32):
        for i in range(count):
            x[i] *= factor

    def run():
        scale(2, 1 / norm())
        loss[None] = x[0]

    assert slope_of(run, x, loss) == pytest.approx(16 / 125)


def test_vectors_and_structs_as_arguments_and_results(slope_of):
    x, loss = differentiable(2, values=[3, 4]), differentiable(())
    Record = ti.types.struct(count=int, pair=ti.math.vec2)

    @ti.kernel
    def summarise() -> tuple[int, Record]:
        return 5, Record(count=2, pair=[x[0] * x[1], 1.0])

    @ti.kernel
    def finish(record: Record, weights: ti.math.vec2):
        loss[None] = record.count * record.pair.dot(weights)

    def run():
        five, record = summarise()
        assert (five, record.count) == (5, 2)
        finish(record, ti.Vector([x[0], 7.0]))

    assert slope_of(run, x, loss) == pytest.approx(2 * 2 * 3 * 4)


def test_grad_check_follows_scalar_arguments():
    x, loss = differentiable(1, values=[3]), differentiable(())

    @ti.kernel
    def multiply(factor: float) -> float:
        return factor * x[0]

    with ti.ad.Tape(loss, grad_check=[x]):
        loss[None] = multiply(multiply(x[0]))
    assert x.grad[0] == pytest.approx(27)


def test_a_number_with_a_derivative_cannot_be_a_template(slope_of):
    x, loss = differentiable(1), differentiable(())

    @ti.kernel
    def assign(value: Field):
        loss[None] = value

    with pytest.raises(ti.TaichiRuntimeTypeError, match="has a derivative"):
        slope_of(lambda: assign(x[0]), x, loss)


def test_a_prefix_sum(slope_of):
    x, loss = differentiable(10, values=np.ones(10)), differentiable(())

    def run():
        ti.algorithms.PrefixSumExecutor(10).run(x)
        loss[None] = x[9] ** 2 + x[3]

    assert slope_of(run, x, loss) == 21


@pytest.mark.parametrize("values", ["none", "field", "struct with the keys"])
def test_a_sort(slope_of, values):
    x, loss = differentiable(3, values=[2, 3, 1]), differentiable(())
    records = ti.Struct.field({"key": float, "pair": ti.math.vec2, "id": int}, shape=3, offset=4)

    @ti.kernel
    def fill():
        for i in x:
            records[4 + i].key = x[i]
            records[4 + i].pair = [x[i] ** 2, 0]

    def run():
        fill()
        moved = {"none": None, "field": records.pair, "struct with the keys": records}[values]
        ti.algorithms.parallel_sort(records.key, moved)
        loss[None] = 10 * records.key[5] + records.pair[5].x

    assert slope_of(run, x, loss) == (10 if values == "none" else 14)


def test_a_sparse_matrix_does_not_cut_a_derivative_unnoticed(slope_of):
    x, loss = differentiable(1), differentiable(())
    builder = ti.linalg.SparseMatrixBuilder(1, 1, max_num_triplets=4, dtype=ti.f64)

    @ti.kernel
    def fill(entries: ti.types.sparse_matrix_builder()):
        entries[0, 0] += x[0]

    with pytest.raises(ti.TaichiRuntimeError, match=r"build\(\)"):
        slope_of(lambda: (fill(builder), builder.build()), x, loss)


@ti.kernel
def triple(source: Field, target: Field):
    for I in ti.grouped(source):
        target[I] = 3 * source[I]


def replaced(*pairs):
    @ti.ad.grad_replaced
    def function():
        for pair in pairs:
            triple(*pair)

    ti.ad.grad_for(function)(lambda: [triple.grad(*pair) for pair in reversed(pairs)])
    return function


@pytest.mark.parametrize(
    "run",
    [
        lambda x, middle, loss: (triple(x, middle), replaced((middle, loss))()),
        lambda x, middle, loss: (replaced((x, middle))(), triple(middle, loss)),
        lambda x, middle, loss: (replaced((x, middle))(), loss.copy_from(middle)),
        lambda x, middle, loss: replaced((x, middle), (middle, loss))(),
    ],
)
def test_a_hand_written_gradient_needs_declared_ones(run):
    x, loss = differentiable(()), differentiable(())
    with pytest.raises(ti.TaichiRuntimeError, match="needs_grad=True"), ti.ad.Tape(loss):
        run(x, ti.field(float, ()), loss)
    with ti.ad.Tape(loss):
        run(x, differentiable(()), loss)
    assert x.grad[None] in (3, 9)
