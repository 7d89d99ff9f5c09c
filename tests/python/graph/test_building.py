"""What a builder makes of its launches, and the mistakes that it refuses."""

import pickle

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.graph import Arg, ArgKind, GraphBuilder

from .kernels import FLOATS, A, X, Y, add, graph_of, scale


def test_a_sequence_repeats_with_a_vector_argument():
    @ti.kernel
    def shift(by: ti.math.ivec3, a: ti.types.ndarray(ti.i32, 1)):
        for i in a:
            a[i] = 2 * a[i] + by[i]

    builder = GraphBuilder()
    step = builder.create_sequential()
    step.dispatch(
        shift, Arg(ArgKind.MATRIX, "by", ti.math.ivec3), Arg(ArgKind.NDARRAY, "a", ti.i32, 1)
    )
    builder.append(step)
    builder.append(step)
    a = ti.ndarray(ti.i32, 3)
    builder.compile().run({"by": ti.math.ivec3(1, -2, 5), "a": a})
    assert a.to_numpy().tolist() == [3, -6, 15]


def test_a_graph_has_what_its_sequences_held_when_it_was_compiled():
    builder = GraphBuilder()
    step, unused = builder.create_sequential(), builder.create_sequential()
    unused.dispatch(add, X, Y)
    builder.append(step)
    step.dispatch(scale, A, X)
    once = builder.compile()
    step.dispatch(scale, A, X)
    builder.dispatch(scale, A, X)
    x = np.ones(1, np.float32)
    once.run({"a": 2, "x": x})
    assert x[0] == 2
    builder.compile().run({"a": 3, "x": x})
    assert x[0] == 54


def test_an_empty_graph_runs():
    GraphBuilder().compile().run({})


def test_a_kernel_sees_the_globals_of_its_dispatch():
    builder = GraphBuilder()
    for digit in (1, 2, 3):

        @ti.kernel
        def push(x: FLOATS):
            x[0] = 10 * x[0] + digit

        builder.dispatch(push, X)
    x = np.zeros(1, np.float32)
    builder.compile().run({"x": x})
    assert x[0] == 123


def test_templates_are_given_at_the_dispatch():
    @ti.data_oriented
    class Counter:
        def __init__(self):
            self.total = ti.field(ti.f32, ())

        @ti.kernel
        def count(self, source: ti.template(), a: ti.f32, power: ti.template() = 1):
            for i in source:
                self.total[None] += a * source[i] ** power

    first, second, source = Counter(), Counter(), ti.field(ti.f32, 4)
    source.fill(3)
    graph_of((first.count, source, A), (second.count, source, A, 2)).run({"a": 0.5})
    assert (first.total[None], second.total[None]) == (6, 18)


@pytest.mark.parametrize(
    ("arguments", "options", "problem"),
    [
        ((0, "x", ti.f32), {}, "tag must be a ti.graph.ArgKind"),
        ((ArgKind.SCALAR, 3, ti.f32), {}, "name must be a string"),
        ((ArgKind.SCALAR, "x"), {}, "needs dtype="),
        ((ArgKind.SCALAR, "x", ti.math.vec2), {}, "must specify a scalar type"),
        ((ArgKind.SCALAR, "x", ti.f32), {"ndim": 0}, "takes dtype, but not ndim"),
        ((ArgKind.SCALAR, "x", "f32"), {}, "cannot be an element type"),
        ((ArgKind.MATRIX, "x", ti.f32), {}, "must specify a matrix type"),
        ((ArgKind.MATRIX, "x", ti.types.vector(2)), {}, "with its sizes and dtype"),
        ((ArgKind.NDARRAY, "x", ti.f32), {}, "needs ndim="),
        ((ArgKind.NDARRAY, "x", ti.f32, -1), {}, "non-negative integer"),
        ((ArgKind.NDARRAY, "x", ti.f32, 1, 1), {}, "give only ndim"),
        ((ArgKind.NDARRAY, "x", ti.f32, 1), {"element_shape": ()}, "no longer takes element_shape"),
        ((ArgKind.NDARRAY, "x", ti.f32, 1), {"size": 3}, "but not size"),
        ((ArgKind.TEXTURE, "x"), {"ndim": 2, "fmt": ti.Format.r8}, "takes ndim, but not fmt"),
        ((ArgKind.TEXTURE, "x"), {"shape": (4, 4)}, "no longer takes shape; use ndim"),
        ((ArgKind.RWTEXTURE, "x"), {"ndim": 2}, "needs fmt="),
    ],
)
def test_a_bad_argument_says_why(arguments, options, problem):
    with pytest.raises(ti.TaichiRuntimeError, match=problem):
        Arg(*arguments, **options)


def test_arguments_with_one_name_and_type_are_equal():
    with pytest.warns(DeprecationWarning, match="use ndim"):
        old = Arg(tag=ArgKind.NDARRAY, name="x", dtype=float, field_dim=1)
    assert len({old, X, pickle.loads(pickle.dumps(X)), Y}) == 2
    assert (old.tag, old.name) == (ArgKind.NDARRAY, "x")


@ti.kernel
def takes_vector(v: ti.math.vec2, points: ti.types.ndarray(ti.math.vec2)):
    points[0] = v


@ti.kernel
def takes_template(value: ti.template()):
    pass


@ti.kernel
def takes_struct(value: ti.types.struct(a=ti.f32)):
    pass


@ti.kernel
def takes_pack(pack: ti.types.argpack(x=FLOATS)):
    pass


V, POINTS = Arg(ArgKind.MATRIX, "v", ti.math.vec2), Arg(ArgKind.NDARRAY, "p", ti.math.vec2, 1)


@pytest.mark.parametrize(
    ("launch", "problem"),
    [
        ((print, A), "needs a @ti.kernel"),
        ((scale.grad, A, X), "cannot hold a kernel's .grad"),
        ((scale, A), "missing the argument 'x'"),
        ((scale, A, X, Y), r"takes 2 argument\(s\) but got 3"),
        ((scale, X, A), "'a' of scale.* needs a ti.graph.Arg of ArgKind.SCALAR"),
        ((scale, 2.0, X), "needs a ti.graph.Arg of ArgKind.SCALAR, not 2.0"),
        ((scale, Arg(ArgKind.SCALAR, "a", ti.i32), X), "match kernel's annotated dtype=f32"),
        ((scale, A, Arg(ArgKind.NDARRAY, "x", ti.f64, 1)), "match kernel's annotated dtype=f32"),
        ((scale, A, Arg(ArgKind.NDARRAY, "x", ti.f32, 2)), "match kernel's annotated ndim=1"),
        ((scale, A, POINTS), "match kernel's annotated dtype=f32"),
        ((takes_vector, Arg(ArgKind.MATRIX, "v", ti.math.vec3), POINTS), "annotated dtype"),
        ((takes_vector, Arg(ArgKind.MATRIX, "v", ti.math.ivec2), POINTS), "annotated dtype"),
        ((takes_vector, V, X), "annotated dtype"),
        ((takes_vector, V, Arg(ArgKind.NDARRAY, "p", ti.math.vec2, 2)), r"points\[0\] = v"),
        ((takes_template, A), "is a template, which is fixed"),
        ((takes_template, [1, 2]), "a list could change later"),
        ((takes_struct, A), "which a graph cannot pass"),
        ((takes_pack, X), "takes an argument pack"),
    ],
)
def test_a_launch_that_does_not_fit_its_kernel_is_refused(launch, problem):
    builder = GraphBuilder()
    with pytest.raises(ti.TaichiCompilationError, match=problem):
        builder.dispatch(*launch)
    builder.compile().run({})


def test_one_name_cannot_have_two_types():
    builder, other = GraphBuilder(), GraphBuilder().create_sequential()
    builder.dispatch(scale, A, X)
    clash = Arg(ArgKind.SCALAR, "x", ti.f32)
    for each in (builder, builder.create_sequential(), GraphBuilder()):
        with pytest.raises(RuntimeError, match="already has a different argument named 'x'"):
            each.dispatch(scale, clash, X)
    other.dispatch(scale, clash, Y)
    builder.append(other)
    with pytest.raises(RuntimeError, match="already has a different argument named 'x'"):
        builder.compile()


def test_only_a_sequence_can_be_appended():
    with pytest.raises(TypeError, match="needs what create_sequential"):
        GraphBuilder().append(scale)
