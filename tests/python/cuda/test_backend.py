"""What only the CUDA backend does, on a GPU or on the simulator."""

import ctypes

import numpy as np
import pytest

import mpm
import taichi_lite as ti

pytestmark = pytest.mark.backend("cuda")


@pytest.fixture
def on_each_backend(init, monkeypatch):
    """Calls a function on the CPU and then on the GPU, and gives both results."""
    monkeypatch.delenv("TI_ARCH")

    def run(function, **options):
        results = []
        for arch in (ti.cpu, ti.cuda):
            init(arch=arch, **options)
            results.append(function())
        return results

    return run


@ti.kernel
def count_up(a: ti.types.ndarray()):
    for i in a:
        a[i] = i


def test_the_demo_reaches_the_same_state_as_on_the_cpu(on_each_backend):
    def state():
        simulation = mpm.Simulation(cells=32)
        start = simulation.position.to_numpy()
        # A converging flow, so that the stresses matter from the first step.
        simulation.velocity.from_numpy(-2 * (start - 0.5))
        for _ in range(20):
            simulation.step()
        return simulation.position.to_numpy(), simulation.velocity.to_numpy()

    expected, actual = on_each_backend(state)
    np.testing.assert_allclose(actual[0], expected[0], rtol=0, atol=1e-5)
    np.testing.assert_allclose(actual[1], expected[1], rtol=0, atol=1e-3)


def test_a_seed_gives_the_numbers_that_it_gives_on_the_cpu(on_each_backend):
    @ti.kernel
    def draw(a: ti.types.ndarray()):
        for i in a:
            a[i] = ti.random(ti.u32)

    def numbers():
        drawn = np.zeros((2, 100), np.uint32)
        draw(drawn[0])
        count_up(drawn[1])
        draw(drawn[1])
        return drawn

    expected, actual = on_each_backend(numbers, random_seed=5)
    np.testing.assert_array_equal(actual, expected)
    assert len(np.unique(actual)) == actual.size


def test_the_gpu_is_the_first_choice_of_ti_gpu_and_its_assembly_is_ptx(monkeypatch):
    monkeypatch.delenv("TI_ARCH")
    ti.init(arch=ti.gpu, enable_fallback=False)
    assembly = ti.inspect(count_up, np.zeros(4, np.int32)).assembly
    assert ".target sm_" in assembly
    assert "st.global" in assembly


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_driver_is_told_not_to_unroll_the_reduction_of_huge_angles(dtype):
    @ti.kernel
    def sine(x: ti.types.ndarray()):
        for i in x:
            x[i] = ti.sin(x[i])

    assert '.pragma "nounroll"' in ti.inspect(sine, np.zeros(4, dtype)).assembly


def test_another_library_reads_a_kernels_output_without_a_sync():
    x = ti.field(ti.i32, 1000)

    @ti.kernel
    def address() -> ti.u64:
        return ti.get_addr(x, 0)

    @ti.kernel
    def write():
        for i in x:
            x[i] = i

    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    ordinal = ti._runtime.current().options.visible_device
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    source, seen = ctypes.c_uint64(address()), np.zeros(1000, np.int32)
    write()
    assert driver.cuCtxPushCurrent_v2(context) == 0
    status = driver.cuMemcpyDtoH_v2(seen.ctypes, source, ctypes.c_size_t(seen.nbytes))
    assert (status, driver.cuCtxPopCurrent_v2(ctypes.byref(context))) == (0, 0)
    np.testing.assert_array_equal(seen, np.arange(1000))


def test_reused_memory_starts_at_zero_even_while_its_last_kernel_is_queued():
    for _ in range(3):
        a = ti.ndarray(ti.i32, 5000)
        assert not a.to_numpy().any()
        count_up(a)
        del a


def test_queued_launches_keep_their_own_arguments():
    @ti.kernel
    def put(a: ti.types.ndarray(), i: ti.i32, value: ti.i32):
        a[i] = value

    a = ti.ndarray(ti.i32, 300)
    for i in range(300):
        put(a, i, i * i)
    np.testing.assert_array_equal(a.to_numpy(), np.arange(300) ** 2)


# With the array's three slots and the index, 496 entries are the most that a launch carries inline.
@pytest.mark.parametrize("size", [496, 497])
def test_a_kernel_takes_more_arguments_than_fit_in_its_parameter(size):
    @ti.kernel
    def ends(a: ti.types.ndarray(), i: ti.i32, v: ti.types.vector(size, ti.i32)):
        a[i] = v[0] + v[size - 1]

    a = ti.ndarray(ti.i32, 3)
    for i in range(3):
        ends(a, i, np.arange(size, dtype=np.int32) + i)
    assert a.to_numpy().tolist() == [size - 1, size + 1, size + 3]


@pytest.mark.parametrize("count", [1, 3, 100_001])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [(ti.u8, [9]), (ti.f32, [1.5]), (ti.i16, [1, 2]), (ti.f64, [0.1]), (ti.u8, [1, 2, 3])],
)
def test_a_fill_covers_its_field_and_no_more(dtype, value, count):
    before, x, after = ti.field(ti.u8), ti.Vector.field(len(value), dtype), ti.field(ti.u8)
    ti.root.dense(ti.i, 2).place(before)
    ti.root.dense(ti.i, count).place(x)
    ti.root.dense(ti.i, 64).place(after)
    x.fill(value)
    copy = ti.Vector.field(len(value), dtype, count)
    copy.copy_from(x)
    np.testing.assert_array_equal(copy.to_numpy(), np.tile(value, (count, 1)))
    assert not before.to_numpy().any()
    assert not after.to_numpy().any()


def test_output_beyond_the_mailbox_is_dropped_with_a_notice(capsys):
    @ti.kernel
    def chatter(lines: ti.i32):
        for i in range(lines):
            print(ti.Vector([i] * 15))

    capacity = 2**21 // 16
    chatter(capacity + 5)
    *lines, notice = capsys.readouterr().out.splitlines()
    assert len(set(lines)) == capacity
    assert "chatter" in notice
    assert "dropped" in notice
    chatter(1)
    assert capsys.readouterr().out == f"{[0] * 15}\n"
