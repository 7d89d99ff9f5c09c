"""Sampling has a derivative in its coordinates. The texels have none."""

import pytest

import taichi_lite as ti
from taichi_lite.math import vec4


class Scene:
    def __init__(self, fmt=ti.Format.r32f):
        self.texture = ti.Texture(fmt, 4)
        self.texture.from_numpy([1, 2, 4, 8])
        self.u = u = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)
        self.loss = loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)
        u[None] = 0.5

        @ti.kernel
        def look(t: ti.types.texture(1)):
            loss[None] += t.sample_lod(u[None], 0.0).r

        @ti.kernel
        def paint(t: ti.types.rw_texture(1, fmt=fmt)):
            for i in t:
                t.store(i, vec4(u[None]))

        self.look, self.paint = look, paint


@pytest.mark.parametrize("validation", [False, True])
def test_a_tape_gives_the_slope_of_the_texels_that_were_sampled(validation, init):
    init(debug=validation)
    scene = Scene()
    with ti.ad.Tape(scene.loss, validation=validation):
        scene.look(scene.texture)
    assert (scene.loss[None], scene.u.grad[None]) == (3, 8)


def test_a_texture_may_be_overwritten_under_a_tape():
    scene = Scene()
    with ti.ad.Tape(scene.loss):
        scene.look(scene.texture)
        scene.texture.from_numpy([0, 0, 1, 1])
        scene.look(scene.texture)
        scene.paint(scene.texture)
    assert scene.u.grad[None] == 8 + 4
    assert scene.texture.to_numpy().ravel().tolist() == [0.5] * 4


def test_forward_mode_and_grad_give_the_same_slope():
    scene = Scene()
    with ti.ad.FwdMode(scene.loss, scene.u):
        scene.look(scene.texture)
    scene.loss.grad[None] = 1
    scene.look.grad(scene.texture)
    assert scene.loss.dual[None] == scene.u.grad[None] == 8


@pytest.mark.parametrize("fmt", [ti.Format.r32f, ti.Format.r8, ti.Format.r16i])
@pytest.mark.parametrize("forward", [False, True])
def test_a_derivative_that_passes_through_a_texture_is_refused(fmt, forward):
    scene = Scene(fmt)
    with ti.ad.FwdMode(scene.loss, scene.u) if forward else ti.ad.Tape(scene.loss):
        scene.paint(scene.texture)
        with pytest.raises(ti.TaichiRuntimeError, match="passed through the texture 't' of paint"):
            scene.look(scene.texture)
        with pytest.raises(ti.TaichiRuntimeError, match=r"Texture\.to_numpy"):
            scene.texture.to_numpy()


def test_a_field_with_a_derivative_cannot_fill_a_texture():
    scene = Scene()
    with ti.ad.Tape(scene.loss), pytest.raises(ti.TaichiRuntimeError, match=r"Texture\.from_field"):
        ti.Texture(ti.Format.r32f, 1).from_field(scene.u)


def test_a_kernel_that_stores_to_a_texture_has_no_grad():
    scene = Scene()
    with pytest.raises(ti.TaichiRuntimeError, match="stores to a texture"):
        scene.paint.grad(scene.texture)


def test_what_a_no_grad_function_stores_is_a_constant():
    scene = Scene()
    with ti.ad.Tape(scene.loss):
        scene.look(scene.texture)
        ti.ad.no_grad(scene.paint)(scene.texture)
        scene.look(scene.texture)
    assert (scene.loss[None], scene.u.grad[None]) == (3.5, 8)


def test_a_hand_written_gradient_cannot_pass_through_a_texture():
    scene = Scene()

    @ti.ad.grad_replaced
    def paint():
        scene.paint(scene.texture)

    @ti.ad.grad_for(paint)
    def _():
        pass

    with ti.ad.Tape(scene.loss):
        paint()
        with pytest.raises(ti.TaichiRuntimeError, match="wrote the texture 't'"):
            scene.look(scene.texture)
