"""What `ti.simt` refuses, and what it does on a tape."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import taichi_lite as ti
from taichi_lite.simt import block, subgroup, warp

Array = ti.types.ndarray()


def run_in_threads(function, count=64, block_dim=64):
    @ti.kernel
    def run(out: Array):
        ti.loop_config(block_dim=block_dim)
        for i in out:
            function(i, out)

    out = np.zeros(count, np.int32)
    run(out)
    return out


@ti.func
def early_exit(i, out: ti.template()):
    if i % 64 < 40:
        block.sync()  # only some come here
    out[i] = 1


@pytest.mark.init(debug=True)
def test_a_barrier_that_part_of_a_block_reaches_shows_its_line():
    message = r"(?s)only some come here.*only 40 of the block's 64|only 40 of the.*some come here"
    with pytest.raises(ti.TaichiAssertionError, match=message):
        run_in_threads(early_exit)
    assert_array_equal(run_in_threads(early_exit, 40), 1)


@pytest.mark.init(debug=True)
def test_an_index_outside_a_shared_array_is_caught_before_later_exchanges():
    @ti.func
    def stray(i, out: ti.template()):
        pad = block.SharedArray(63, ti.i32)
        pad[i] = 1
        block.sync()
        out[i] = subgroup.reduce_add(pad[0])

    with pytest.raises(
        ti.TaichiAssertionError, match=r"\[63\] is out of bounds for 'shared array'"
    ):
        run_in_threads(stray)


def test_the_two_sides_of_a_branch_cannot_meet():
    @ti.func
    def barriers(i, out: ti.template()):
        if i < 48:
            block.sync()
            out[i] = 1
        else:
            block.sync()

    @ti.func
    def shuffles(i, out: ti.template()):
        if i < 48:
            out[i] = warp.shfl_xor_i32(0xFFFFFFFF, i, 16)
        else:
            out[i] = warp.shfl_xor_i32(0xFFFFFFFF, -i, 16)

    for function, message in (barriers, "barriers on both sides"), (shuffles, "the other side"):
        with pytest.raises(ti.TaichiAssertionError, match=message):
            run_in_threads(function)
    assert_array_equal(run_in_threads(barriers, block_dim=16), np.arange(64) < 48)
    assert_array_equal(run_in_threads(shuffles, 32), np.arange(32) ^ 16)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda i, out: block.SharedArray(i, ti.f32), "known at compile time"),
        (lambda i, out: block.SharedArray(2.5, ti.f32), "must be integers"),
        (lambda i, out: block.SharedArray((4, 0), ti.f32), "none that is empty"),
        (lambda i, out: block.SharedArray((2**70, 2**40), ti.f32), "at most 232448 bytes"),
        (lambda i, out: block.SharedArray(4, ti.types.struct(a=int)), "scalars, vectors or"),
        (lambda i, out: block.SharedArray(4, ti.f32)[4], "index 4 is out of range"),
        (lambda i, out: block.SharedArray(4, ti.f32)[i, i], "takes 1 index"),
        (lambda i, out: block.sync_any_nonzero(i / 2), "integer"),
        (lambda i, out: warp.shfl_up_i32(-1, i / 2, 1), "would lose part of an f32"),
        (lambda i, out: warp.shfl_up_i32(0.5, i, 1), "mask must be an integer"),
        (lambda i, out: subgroup.shuffle(i, 0.5), "must be an integer scalar"),
        (lambda i, out: subgroup.reduce_xor(i / 2), "no meaning for f32"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ti.TaichiCompilationError, match=message):
        run_in_threads(mistake)


def test_blocks_have_limits():
    @ti.func
    def too_much(i, out: ti.template()):
        out[i] = block.SharedArray(40000, ti.i32)[i] + block.SharedArray(40000, ti.i32)[i]

    with pytest.raises(ti.TaichiCompilationError, match="232448 bytes, not 320000"):
        run_in_threads(too_much)
    with pytest.raises(ti.TaichiCompilationError, match="at most 1024, not 2048"):
        run_in_threads(early_exit, block_dim=2048)
    with pytest.raises(ti.TaichiSyntaxError, match="only inside"):
        block.sync()


@pytest.mark.backend("cuda")
def test_a_gpu_with_too_little_shared_memory_says_so():
    @ti.func
    def nearly_all(i, out: ti.template()):
        out[i] = block.SharedArray(58112, ti.i32)[i]

    try:
        assert_array_equal(run_in_threads(nearly_all), 0)
    except ti.TaichiCompilationError as error:
        assert "take 232448 bytes, which is more than" in str(error)


def test_a_shared_array_does_not_outlive_its_loop():
    @ti.kernel
    def before(out: Array):
        pad = block.SharedArray(1, ti.i32)
        pad[0] = 5
        for i in out:
            out[i] = pad[0]

    with pytest.raises(ti.TaichiSyntaxError, match="lasts only as long as its block"):
        before(np.zeros(4, np.int32))


def test_a_loop_over_a_sparse_field_has_no_blocks():
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).place(x)

    @ti.kernel
    def number():
        for i in x:
            x[i] = ti.global_thread_idx()

    with pytest.raises(ti.TaichiSyntaxError, match="loop over a sparse field cannot use"):
        number()


@pytest.fixture
def mirrored():
    x, y = (ti.field(ti.f32, 32, needs_grad=True, needs_dual=True) for _ in range(2))
    loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)

    @ti.kernel
    def mirror(source: ti.template(), target: ti.template(), by_warp: ti.template()):
        for i in source:
            pad = block.SharedArray(32, ti.f32)
            pad[i] = source[i]
            block.sync()
            if ti.static(by_warp):
                target[i] = subgroup.shuffle(source[i], 31 - i)
            else:
                target[i] = pad[31 - i]

    @ti.kernel
    def weigh():
        for i in y:
            loss[None] += i * y[i]

    return x, y, loss, mirror, weigh


@pytest.mark.parametrize("by_warp", [False, True])
def test_there_is_no_derivative(mirrored, by_warp):
    x, y, loss, mirror, weigh = mirrored
    message = r"ti\.simt has no derivative"
    with pytest.raises(ti.TaichiSyntaxError, match=message), ti.ad.Tape(loss):
        mirror(x, y, by_warp)
        weigh()
    with pytest.raises(ti.TaichiSyntaxError, match=message):
        mirror.grad(x, y, by_warp)
    with pytest.raises(ti.TaichiSyntaxError, match=message), ti.ad.FwdMode(loss, x, [1] * 32):
        mirror(x, y, by_warp)
        weigh()


def test_a_tape_takes_a_gradient_that_is_supplied(mirrored):
    x, y, loss, mirror, weigh = mirrored

    @ti.ad.grad_replaced
    def forward():
        mirror(x, y, False)

    @ti.ad.grad_for(forward)
    def backward():
        mirror(y.grad, x.grad, True)

    with ti.ad.Tape(loss):
        forward()
        weigh()
    assert_array_equal(x.grad.to_numpy(), np.arange(31, -1, -1))


@pytest.mark.parametrize("is_forward", [False, True])
def test_a_kernel_that_only_moves_integers_needs_no_derivative(is_forward):
    order = ti.field(ti.i32, 32)
    order.from_numpy(np.arange(32, dtype=np.int32))
    x = ti.field(ti.f32, 32, needs_grad=True, needs_dual=True)
    loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)

    @ti.kernel
    def rotate():
        for i in order:
            other = order[(i + 1) % 32]
            block.sync()
            order[i] = other

    @ti.kernel
    def weigh():
        for i in x:
            loss[None] += order[i] * x[i]

    with ti.ad.FwdMode(loss, x, [1] + [0] * 31) if is_forward else ti.ad.Tape(loss):
        weigh()
        rotate()
        weigh()
        rotate()
    assert_array_equal(order.to_numpy(), np.roll(np.arange(32), -2))
    if is_forward:
        assert loss.dual[None] == 1
    else:
        assert_array_equal(x.grad.to_numpy(), np.arange(32) + np.roll(np.arange(32), -1))
