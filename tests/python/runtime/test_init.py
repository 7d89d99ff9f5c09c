import threading
import weakref

import numpy as np
import pytest

import taichi_lite as ti


@pytest.fixture
def no_arch_variable(monkeypatch):
    monkeypatch.delenv("TI_ARCH", raising=False)


def test_an_unavailable_arch_falls_back_with_a_warning(no_arch_variable):
    with pytest.warns(UserWarning, match="vulkan.*falling back") as caught:
        ti.init(arch=ti.vulkan)
    assert caught[0].filename == __file__
    with pytest.raises(RuntimeError, match="metal"):
        ti.init(arch=ti.metal, enable_fallback=False)


@pytest.mark.filterwarnings("error")
def test_a_list_of_archs_gives_the_first_that_is_available(no_arch_variable):
    ti.init(arch=[ti.opengl, ti.cpu], enable_fallback=False)
    assert ti.field(ti.i32, 2)[1] == 0


def test_variables_override_arguments(init, monkeypatch):
    monkeypatch.setenv("TI_DEFAULT_FP", "64")
    monkeypatch.setenv("TI_DEBUG", "1")
    init(default_fp=ti.f32, debug=False)

    @ti.kernel
    def fail():
        assert False  # noqa: B011

    assert ti.field(float, 1).dtype == ti.f64
    with pytest.raises(ti.TaichiAssertionError):
        fail()


@pytest.mark.parametrize("variable", ["TI_ARCH", "TI_DEBUG", "TI_CPU_LANES", "TI_DEFAULT_IP"])
def test_a_malformed_variable_is_named(init, monkeypatch, variable):
    monkeypatch.setenv(variable, "plenty")
    with pytest.raises(ValueError, match=f"{variable}.*plenty"):
        init()


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"colour": 1}, KeyError, "colour"),
        ({"default_fp": ti.i32}, ValueError, "default_fp"),
        ({"cpu_max_num_threads": -1}, ValueError, "cpu_max_num_threads"),
        ({"random_seed": 0.5}, TypeError, "random_seed"),
        ({"debug": "no"}, TypeError, "debug"),
        ({"arch": "cpu"}, TypeError, "arch"),
        ({"cpu_target": "z80"}, TypeError, "z80"),
    ],
)
def test_a_bad_option_is_named_and_loses_nothing(no_arch_variable, options, error, text):
    x = ti.field(ti.i32, ())
    x[None] = 4
    with pytest.raises(error, match=text):
        ti.init(**options)
    assert x[None] == 4


@pytest.mark.filterwarnings("error")
def test_tuning_options_are_accepted_and_those_that_taichi_dropped_are_not(init):
    init(device_memory_GB=2, log_level=ti.ERROR, advanced_optimization=False)
    for name in ("async_mode", "dynamic_index", "excepthook", "packed", "use_unified_memory"):
        with pytest.raises(KeyError, match=name):
            init(**{name: True})


@pytest.mark.filterwarnings("error")
def test_a_high_log_level_silences_warnings_about_kernels_until_the_next_init(init):
    @ti.kernel
    def truncate(wide: ti.i64) -> int:
        narrow = 0
        narrow = wide
        return narrow

    ti.init(arch=ti.metal, log_level=ti.ERROR)
    assert truncate(3) == 3
    init()
    with pytest.warns(UserWarning, match="may lose precision"):
        assert truncate(3) == 3


def test_print_ir_shows_each_kernel_as_it_compiles(init, capsys):
    init(print_ir=True)

    @ti.kernel
    def shown():
        pass

    shown()
    assert "shown" in capsys.readouterr().out
    shown()
    assert not capsys.readouterr().out


def test_the_runtime_starts_by_itself():
    ti.reset()
    assert ti.field(float, 2).dtype == ti.f32


def test_a_kernel_survives_reset_and_follows_the_new_defaults(init):
    @ti.kernel
    def same(x: float) -> float:
        return x

    assert same(0.1) == float(np.float32(0.1))
    init(default_fp=ti.f64)
    assert same(0.1) == 0.1


def test_storage_from_before_a_reset_is_refused(init):
    x, a = ti.field(ti.i32, 3), ti.ndarray(ti.i32, 3)

    @ti.kernel
    def use_field():
        x[0] = 1

    @ti.kernel
    def use_array(array: ti.types.ndarray()):
        array[0] = 1

    uses = [use_field, lambda: use_array(a), lambda: x[0], a.to_numpy, lambda: x.fill(1)]
    for use in uses:
        use()
    init()
    for use in uses:
        with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match=r"ti\.reset"):
            use()


def test_reset_lets_go_of_memory_that_fields_and_kernels_still_name():
    x = ti.field(ti.i32, 3)

    @ti.kernel
    def use():
        x[0] = 1

    use()
    allocation = weakref.ref(x._storage()[0].components[0].allocation)
    ti.reset()
    assert allocation() is None


def test_reset_while_another_thread_launches_is_safe(init):
    @ti.kernel
    def bump(a: ti.types.ndarray()):
        for i in a:
            a[i] += 1

    counts = np.zeros(200_000, np.int32)
    worker = threading.Thread(target=lambda: [bump(counts) for _ in range(200)])
    worker.start()
    for _ in range(5):
        init()
    worker.join()
    assert (counts == 200).all()


def test_cfg_shows_the_options_in_effect(init, arch):
    init(debug=True, default_fp=ti.f64)
    assert (ti.cfg.arch, ti.cfg.debug, ti.cfg.default_fp) == (arch, True, ti.f64)
    with pytest.raises(AttributeError):
        ti.cfg.debug = False
    ti.reset()
    assert ti.cfg is None
