"""The corners of Taichi's public interface, and the script that finds them."""

import numpy as np
import pytest

import compare_interface
import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind


@pytest.mark.parametrize(
    ("ours", "gaps"),
    [
        (lambda a, b=1, c=2: 0, []),
        (lambda *args, **kwargs: 0, []),
        (lambda a, c=1: 0, ["has no parameter b"]),
        (lambda a, *, b=1: 0, ["does not take b at position 1"]),
        (lambda a, b=2: 0, ["defaults b to 2, not 1"]),
        (lambda a, b: 0, ["defaults b to none, not 1"]),
    ],
)
def test_the_script_finds_the_calls_that_would_differ(ours, gaps):
    assert list(compare_interface.signature_gaps(lambda a, b=1: 0, ours)) == gaps


def test_the_axes_of_a_node_have_two_names():
    x, y = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.pointer(indices=ti.i, dimensions=2).dense(axes=ti.i, dimensions=3).place(x)
    ti.FieldsBuilder().dynamic(index=ti.i, dimension=5).place(y)
    assert (x.shape, y.shape) == ((6,), (5,))
    with pytest.raises(TypeError, match="indices"):
        ti.root.dense(axes=ti.i, indices=ti.j, dimensions=2)


def test_cfg_has_the_options_without_effect_and_counts_the_threads(init):
    init(opt_level=3)
    assert (ti.cfg.opt_level, ti.cfg.default_cpu_block_dim) == (3, 32)
    assert ti.cfg.cpu_max_num_threads >= 1
    assert not hasattr(ti.cfg, "absent")
    init(cpu_max_num_threads=3)
    assert (ti.cfg.opt_level, ti.cfg.cpu_max_num_threads) == (1, 3)


def test_the_logging_level_is_remembered(init):
    init(log_level=ti.ERROR)
    assert [ti.is_logging_effective(each) for each in (ti.WARN, ti.ERROR)] == [False, True]
    ti.set_logging_level(ti.INFO)
    assert [ti.is_logging_effective(each) for each in (ti.DEBUG, ti.WARN)] == [False, True]
    with pytest.raises(ValueError, match="logging level"):
        init(log_level="loud")


@pytest.mark.parametrize(
    ("argument", "described"),
    [
        (lambda: Arg(ArgKind.SCALAR, "a", ti.i64), (ti.i64, 0, [])),
        (lambda: Arg(ArgKind.MATRIX, "a", ti.math.ivec3), (ti.i32, 0, [3, 1])),
        (lambda: Arg(ArgKind.MATRIX, "a", ti.math.mat2), (ti.f32, 0, [2, 2])),
        (lambda: Arg(ArgKind.NDARRAY, "a", ti.math.vec3, 2), (ti.f32, 2, [3])),
        (lambda: Arg(ArgKind.TEXTURE, "a", ndim=3), (ti.f32, 3, [])),
    ],
)
def test_a_graph_s_argument_describes_its_type(argument, described):
    made = argument()
    assert (made.dtype(), made.field_dim, made.element_shape) == described


def test_a_tape_lists_its_calls():
    x, loss = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))

    @ti.kernel
    def add():
        loss[None] += 2 * x[None]

    @ti.ad.no_grad
    def aside():
        add()

    with ti.ad.Tape(loss) as tape:
        add(), add(), aside(), add()
    assert [function for function, _ in tape.calls] == [add, add, aside, add]
    assert (tape.modes, tape.loss is loss) == (["reverse"] * 4, True)


def test_in_python_a_vector_meets_each_row_of_an_array():
    vector, rows = ti.Vector([1, 2]), np.arange(6).reshape(3, 2)
    np.testing.assert_array_equal((rows - vector).to_numpy(), rows - [1, 2])
    assert (vector == [vector, vector * 2]).to_list() == [[True, True], [False, False]]
    with pytest.raises(ti.TaichiTypeError, match="shapes differ"):
        vector + rows.T


def test_older_parameters_and_attributes():
    @ti.kernel
    def double(n: ti.template(dim=2)) -> int:
        return 2 * n

    assert double(4) == 8
    assert ti.ndrange((1, 4), 5).dimensions == [3, 5]
    assert ti.linalg.SparseMatrix(2, 3, None, ti.f64).dtype == ti.f64
    with pytest.raises(TypeError, match="give dtype by name"):
        ti.linalg.SparseMatrix(2, 3, ti.f64)
    assert ti.GUI(res=(8, 4), show_gui=False, background_color=0xFF0000).img[7, 3, 0] == 1
