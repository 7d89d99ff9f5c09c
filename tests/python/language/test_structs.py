"""Struct values and `@ti.dataclass`, in kernels and in Python."""

import pytest

import taichi_lite as ti

vec2 = ti.math.vec2


@ti.dataclass
class Particle:
    position: vec2
    mass: float

    @ti.func
    def push(this, step):
        this.position += step / this.mass

    @ti.pyfunc
    def moment(self):
        return self.mass * self.position


Pair = ti.types.struct(first=Particle, count=ti.u8)


def test_construction_casts_and_fills_with_zero():
    assert Pair(count=3.5).to_dict() == {"first": {"position": [0, 0], "mass": 0}, "count": 3}
    assert Pair(5).first.to_dict() == {"position": [5, 5], "mass": 0}
    particle = Particle([1, 2], mass=4)
    particle.position.x = 3
    assert particle.moment().to_list() == [12, 8]
    with pytest.raises(ti.TaichiSyntaxError, match="no member 'speed'"):
        Particle(speed=1)


def test_a_method_changes_its_own_struct_and_no_copy():
    @ti.kernel
    def run(start: Particle) -> Pair:
        pair = Pair(start, 1)
        copy = pair.first
        copy.push(vec2(100))
        pair.first.push(vec2(2, 4))
        pair.count += ti.u8(2)
        return pair

    got = run(Particle(vec2(1, 1), 2))
    assert got.to_dict() == {"first": {"position": [2, 3], "mass": 2}, "count": 3}
    assert got.first.moment().to_list() == [4, 6]


def test_a_struct_is_read_whole_before_it_is_assigned():
    @ti.kernel
    def run(n: ti.i32) -> ti.math.ivec2:
        s = ti.Struct(a=1, items=2)
        s = ti.Struct(a=s.items, items=s.a)
        t = s if n > 0 else ti.Struct(a=7, items=8)
        return [t.a, t["items"]]

    assert run(1).to_list() == [2, 1]
    assert run(0).to_list() == [7, 8]


def test_methods_can_be_given_as_a_dict():
    @ti.func
    def area(self):
        return self.side**2

    square = ti.types.struct(side=ti.i32, __struct_methods={"area": area})

    @ti.kernel
    def run(n: ti.i32) -> ti.i32:
        return square(n).area()

    assert run(7) == 49


def test_field_elements_are_places():
    particles = Particle.field(shape=3)

    @ti.kernel
    def run():
        for i in particles:
            particles[i] = Particle(vec2(i), 2)
            particles[i].push(particles[i].moment())

    run()
    assert particles.position.to_numpy().tolist() == [[0, 0], [2, 2], [4, 4]]


def test_an_argument_pack_is_a_copy_that_the_kernel_may_change():
    view = ti.types.argpack(eye=vec2, inner=ti.types.argpack(zoom=ti.f32))

    @ti.kernel
    def run(pack: view) -> vec2:
        pack.eye.x += 1
        return pack.eye * pack.inner.zoom

    pack = view(eye=[1, 5], inner=3)
    assert run(pack).to_list() == run(pack).to_list() == [6, 15]


def test_structs_with_other_members_do_not_mix():
    @ti.kernel
    def run():
        p = Particle()
        p = Pair()

    with pytest.raises(ti.TaichiTypeError, match="position, mass"):
        run()
