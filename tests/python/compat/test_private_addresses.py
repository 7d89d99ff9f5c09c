"""What libraries find in Taichi's private modules. test_switching.py imports them as `taichi.*`."""

import operator

import numpy as np
import pytest

import taichi_lite as ti


@pytest.mark.parametrize(
    "address",
    [
        "_logging.set_logging_level",
        "lang.MatrixField",
        "lang._ndarray.ScalarNdarray",
        "lang.exception.TaichiRuntimeError",
        "lang.field.ScalarField",
        "lang.impl.axes",
        "lang.kernel_impl.pyfunc",
        "lang.matrix.Vector",
        "lang.ops.sqrt",
        "lang.struct.StructField",
    ],
)
def test_a_public_name_is_the_same_object_at_its_private_address(address):
    assert operator.attrgetter(address)(ti) is getattr(ti, address.rpartition(".")[2])


def test_a_name_that_the_table_lacks_says_what_to_use():
    with pytest.raises(AttributeError, match=r"taichi.lang.misc.init is private.* use ti.init$"):
        ti.lang.misc.init
    with pytest.raises(AttributeError, match=r"use ti.ad.Tape$"):
        ti.lang.impl.Tape
    assert not hasattr(ti.lang.impl, "make_constant_expr")


def test_the_classes_of_types_and_trees():
    assert isinstance(ti.f32, ti._lib.core.taichi_python.DataType)
    assert ti.lang.matrix.VectorType(2, ti.i8)(1, 2).to_list() == [1, 2]
    assert ti.lang.matrix.MatrixType(2, 3, 2, float)(0).get_shape() == (2, 3)
    builder = ti.FieldsBuilder()
    builder.dense(ti.i, 2).place(ti.field(ti.f32))
    assert isinstance(builder.finalize(), ti._snode.snode_tree.SNodeTree)


def test_the_runtime_follows_init_and_reset(arch, init):
    impl, core = ti.lang.impl, ti._lib.core
    runtime = impl.get_runtime()
    init(default_fp=ti.f64, debug=True)
    assert runtime.prog.config().arch == impl.current_cfg().arch == arch
    assert getattr(core, core.arch_name(arch)) == arch
    assert (runtime.default_fp, runtime.default_ip, impl.default_cfg().debug) == (ti.f64, ti.i32, 1)
    ti.reset()
    assert not impl.default_cfg().debug
    assert runtime.prog is None


def test_which_backends_and_features_exist(arch):
    misc = ti.lang.misc
    assert misc.is_arch_supported(arch)
    assert not misc.is_arch_supported(ti.metal)
    assert ti._lib.core.with_cuda() == misc.is_arch_supported(ti.cuda)
    assert misc.is_extension_supported(arch, ti.extension.sparse)
    assert not misc.is_extension_supported(arch, ti.extension.mesh)


def test_scalar_types_convert_to_numpy_s_and_back():
    util = ti.lang.util
    assert util.to_numpy_type(ti.u16) is np.uint16
    assert util.to_taichi_type(np.float64) is util.to_taichi_type(np.zeros(1).dtype) is ti.f64
    with pytest.raises(TypeError, match="no scalar type"):
        util.to_taichi_type(np.complex64)


def test_scalar_types_convert_to_pytorch_s_and_back():
    torch = pytest.importorskip("torch")
    assert ti.lang.util.to_pytorch_type(ti.i16) is torch.int16
    assert ti.lang.util.to_taichi_type(torch.float32) is ti.f32


def test_a_function_may_ask_where_it_runs_and_what_it_was_given():
    def describe(value):
        kinds = ti.lang.expr.Expr, ti.lang.any_array.AnyArray
        answers = ti.lang.impl.inside_kernel(), *(isinstance(value, kind) for kind in kinds)
        return int("".join(str(int(each)) for each in answers))

    @ti.kernel
    def ask(out: ti.types.ndarray()):
        out[0], out[1], out[2] = describe(3), describe(ti.lang.expr.Expr(3)), describe(out)

    out = np.zeros(3, np.int32)
    ask(out)
    assert [describe(out), *out] == [0, 100, 110, 101]


def test_a_direction_converts_to_angles_and_back():
    direction = ti.ui.utils.euler_to_vec(-np.pi / 2, np.pi / 6)
    assert direction.to_list() == pytest.approx([-(0.75**0.5), 0.5, 0])
    assert ti.ui.utils.vec_to_euler(direction * 3) == pytest.approx((-np.pi / 2, np.pi / 6))


def test_kernels_and_their_methods_are_recognised():
    @ti.data_oriented
    class Thing:
        @ti.kernel
        def seven(self) -> int:
            return 7

    for kernel in Thing.seven, Thing().seven:
        assert isinstance(kernel._adjoint, ti.lang.kernel_impl.Kernel)
        assert isinstance(kernel._primal, ti.lang.kernel_impl.Kernel)
    assert ti.kernel(Thing.seven._primal.func)(Thing()) == 7


def test_a_field_s_node_knows_of_its_gradient():
    plain, tracked, whole = ti.field(ti.f32), ti.Vector.field(2, ti.f32), ti.field(ti.i32)
    ti.root.dense(ti.i, 2).place(plain, tracked, tracked.grad, whole)
    assert [each.snode.ptr.has_adjoint() for each in (plain, tracked, whole)] == [0, 1, 0]


@pytest.mark.parametrize("offset", [None, (-1, 4)])
@pytest.mark.parametrize("element", [(), (3,), (3, 2)])
def test_the_copy_kernels_fill_an_array(element, offset):
    values = np.arange(20 * np.prod(element), dtype=np.float32).reshape(4, 5, *element)
    kind = [lambda dtype: dtype, ti.types.vector, ti.types.matrix][len(element)](*element, ti.f32)
    field, out = ti.field(kind, (4, 5), offset=offset), np.zeros_like(values)
    field.from_numpy(values)
    if element:
        ti._kernels.matrix_to_ext_arr(field, out, len(element) == 1)
    else:
        ti.kernel(ti._kernels.tensor_to_ext_arr._primal.func)(field, out)
    np.testing.assert_array_equal(out, values)


def test_the_older_addresses_of_public_functions():
    assert ti.experimental.real_func is ti.real_func
    profiler = ti.profiler
    assert (
        profiler.memory_profiler.print_memory_profiler_info is profiler.print_memory_profiler_info
    )


def test_a_vector_annotation_gives_a_numpy_array_only_its_shape():
    @ti.kernel
    def shift(points: ti.types.ndarray(dtype=ti.math.vec3)):
        for i in points:
            points[i] += 1

    for dtype, start in (np.float64, 1e-12), (np.int32, 2**30), (np.float32, 0.5):
        points = np.full((2, 3), start, dtype)
        shift(points)
        assert (points == 1 + start).all()
    for wrong in np.zeros((2, 4)), ti.Vector.ndarray(3, ti.i64, 2):
        with pytest.raises(TypeError, match="must have elements of type"):
            shift(wrong)


def test_a_library_may_wrap_the_kernel_decorator_and_call_an_operator_s_kernel():
    def own_kernel(function):
        return ti.lang.kernel_impl._kernel_impl(function, level_of_class_stackframe=3)

    @own_kernel
    def double(x: ti.template(), y: ti.template()):
        for i in x:
            y[i] = 2 * x[i]

    x, y = ti.field(ti.f32, 3), ti.field(ti.f32, 3)
    x.fill(4)
    ti.linalg.LinearOperator(double)._matvec(x, y)
    assert y.to_numpy().tolist() == [8, 8, 8]


def test_what_the_runtime_lacks_says_what_to_use():
    with pytest.raises(AttributeError, match=r"'synchronize' of Taichi's runtime.*ti\.sync"):
        ti.lang.impl.get_runtime().prog.synchronize()
