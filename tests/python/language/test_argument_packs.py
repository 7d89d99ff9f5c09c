"""Argument packs that hold arrays and textures."""

import copy
import math
import pickle

import numpy as np
import pytest

import taichi_lite as ti
from taichi_lite.math import vec2

Floats = ti.types.ndarray(ti.f32, 1)
Line = ti.types.argpack(scale=ti.f32, x=Floats)
Problem = ti.types.argpack(line=Line, offset=vec2, y=Floats)


@ti.kernel
def apply(first: ti.f32, p: Problem, last: ti.f32 = 0.0) -> ti.f32:
    for i in p.y:
        p.y[i] = p.line.scale * p.line.x[i] ** 2 + p.offset.y
    return first - last


def array_of(values, **options):
    array = ti.ndarray(ti.f32, len(values), **options)
    array.from_numpy(np.array(values, np.float32))
    return array


def problem(kind=array_of, **options):
    return Problem(Line(2, kind([1, 2, 3], **options)), [0, 1], kind([0, 0, 0], **options))


@pytest.mark.parametrize("kind", [array_of, np.float32])
def test_a_kernel_reads_and_writes_the_arrays_of_nested_packs(kind):
    p = problem(kind)
    assert apply(5, p, 2) == apply(5, last=2, p=p) == apply(3, p) == 3
    assert np.asarray(p.y if kind is np.float32 else p.y.to_numpy()).tolist() == [3, 9, 19]


def test_a_pack_may_change_between_calls():
    line = Line(2, np.float32([1, 2]))
    p = Problem(line, y=np.zeros(2, np.float32))
    apply(0, p)
    line.scale, line["x"], p.offset.y = 3, array_of([2, 3]), 10
    apply(0, p)
    assert p.y.tolist() == [22, 37]


def test_a_pack_is_like_a_struct_in_python():
    line = Line(x=(x := np.float32([1])))
    assert isinstance(line, ti.ArgPack)
    assert isinstance(line, Line)
    assert isinstance(Line, ti.argpack.ArgPackType)
    assert (line.keys, len(line), line.scale, Line().x) == (["scale", "x"], 2, 0, None)
    assert line.to_dict()["x"] is copy.copy(line).x is x
    assert pickle.loads(pickle.dumps(Problem(line))).line.x.tolist() == [1]
    assert ti.ArgPack({"n": ti.i32}, None, n=3).n == 3
    assert pickle.loads(pickle.dumps(apply)) is apply


def test_a_pack_holds_textures_and_builders_and_reaches_functions_and_methods():
    kind = ti.types.argpack(
        image=ti.types.rw_texture(1, fmt=ti.Format.r32f),
        entries=ti.types.sparse_matrix_builder(),
        count=int,
    )
    pack = kind(ti.Texture(ti.Format.r32f, 2), ti.linalg.SparseMatrixBuilder(2, 2, 2), 2)

    @ti.func
    def fill(p: kind, i):
        p.image.store(i, ti.math.vec4(p.count + i))
        p.entries[i, i] += p.count

    @ti.data_oriented
    class Filler:
        @ti.kernel
        def run(self, p: kind = pack):
            p.count += 1
            for i in p.image:
                fill(p, i)

    Filler().run()
    assert pack.image.to_numpy().ravel().tolist() == [3, 4]
    assert pack.entries.build()[1, 1] == 3
    assert pack.count == 2
    assert len(ti.inspect(Filler().run, pack).loops) == 1


def test_a_recursive_function_takes_a_pack():
    kind = ti.types.argpack(line=Line, image=ti.types.texture(1))

    @ti.real_func
    def total(p: kind, n: ti.i32) -> ti.f32:
        if n < 0:
            return 0.0
        return p.line.scale * p.line.x[n] * p.image.fetch(n, 0).r + total(p, n - 1)

    @ti.kernel
    def run(p: kind) -> ti.f32:
        return total(p, 2)

    image = ti.Texture(ti.Format.r8u, 3)
    image.from_numpy([1, 10, 100])
    assert run(kind(Line(2, array_of([1, 2, 3])), image)) == 642


def test_an_error_names_the_member():
    for given, message in [
        (Problem(), r"'p\.line\.x' of apply\(\) must be a ti\.ndarray.*got None"),
        (problem(np.float64), r"'p\.line\.x' of apply\(\) must have elements of type f32"),
        (Line(), "'p' of apply.. must be an argument pack of line, offset, y, got one of scale, x"),
        (3, "must be an argument pack .* got int"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=message):
            apply(0, given)
    with pytest.raises(ti.TaichiSyntaxError, match="takes 3 arguments but got 4"):
        apply(0, problem(), 0, 0)
    with pytest.raises(ti.TaichiSyntaxError, match="is missing the argument 'p"):
        apply(0)
    with pytest.raises(ti.TaichiSyntaxError, match="two values for 'p"):
        apply(0, problem(), p=problem())


def test_a_pack_is_only_a_parameter_or_a_member_of_another_pack():
    values = ti.types.argpack(a=ti.i32, b=bool)

    @ti.kernel
    def echo(pack: values) -> values:
        return pack

    with pytest.raises(ti.TaichiSyntaxError, match="cannot return an argument pack"):
        echo(values())
    with pytest.raises(ValueError, match="Invalid data type <ti.ArgPackType a=i32, b=u1>"):
        ti.types.struct(inner=values)
    with pytest.raises(ValueError, match="member 'a' needs"):
        ti.types.argpack(a=ti.template())
    with pytest.raises(ti.TaichiRuntimeError, match="argument pack"):
        Line.field(shape=3)


@ti.kernel
def add_up(weight: ti.f32, line: Line, loss: ti.types.ndarray(ti.f32, 0)):
    for i in line.x:
        loss[None] += weight * line.scale * line.x[i] ** 2


def test_a_tape_follows_what_a_pack_held_at_each_call():
    x, other = array_of([1, 2], needs_grad=True), array_of([3], needs_grad=True)
    line, loss = Line(2, x), ti.ndarray(ti.f32, (), needs_grad=True)
    with ti.ad.Tape(loss):
        add_up(1, line, loss)
        line.scale, line.x = x[1], other
        add_up(1, line, loss)
    assert (x.grad.to_numpy().tolist(), other.grad.to_numpy().tolist()) == ([4, 8 + 9], [12])


def test_a_tape_finds_a_lost_derivative_beside_a_pack():
    x, loss = array_of([1, 2], needs_grad=True), ti.ndarray(ti.f32, (), needs_grad=True)
    line = Line(2, x)
    with ti.ad.Tape(loss), pytest.raises(ti.TaichiRuntimeError, match="cannot differentiate"):
        add_up(math.sqrt(x[0]), line, loss)


def test_grad_takes_a_pack():
    p = problem(needs_grad=True)
    p.y.grad.fill(1)
    apply.grad(0, p=p)
    assert p.line.x.grad.to_numpy().tolist() == [4, 8, 12]


@pytest.mark.backend("cpu")
def test_pytorch_differentiates_the_tensors_of_a_pack():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    ti.ad.torch_function(add_up)(1, Line(3, x), torch.zeros(())).backward()
    assert x.grad.tolist() == [6, 12]
