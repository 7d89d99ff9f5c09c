"""What release 0.1 pickled into this folder. Never save those files again.

They name this module and its class, so both keep their names.
"""

import numpy as np

import taichi_lite as ti


@ti.dataclass
class Particle:
    position: ti.math.vec2
    mass: ti.f64
    cell: ti.math.uvec2

    @ti.pyfunc
    def moment(self):
        return self.mass * self.position


def samples(with_methods=True):
    """The release itself could open a type with methods only from protocol 4 on."""
    plain = ti.types.struct(size=ti.math.uvec2, inner=ti.types.struct(weight=float))
    pair = ti.types.struct(first=Particle, count=int, frame=ti.types.matrix(2, 2, ti.f16))
    particle = Particle([1.5, -2.0], 0.1, [3, 4_000_000_000])
    has_methods = {"particle": particle, "nested": pair(particle, 7, 0.25), "dataclass": Particle}
    return {
        "floats": ti.Vector([0.1, -0.0, np.inf]),
        "integers": ti.Vector([1, -(2**62)]),
        "booleans": ti.Vector([True, False]),
        "f32": ti.math.vec3(0.1, 2, 3),
        "u64": ti.Vector(np.array([2**64 - 1, 0], np.uint64)),
        "column": ti.Matrix([[1], [2]], ti.i8),
        "matrix": ti.Matrix([[0.5, 1], [2, 0.1]], ti.f16),
        "untyped_struct": ti.Struct(a=1, keys=[2.5, 3], inner={"b": 4}),
        "typed_struct": plain([1, 2], {"weight": 0.1}),
        "struct_type": plain,
        **(has_methods if with_methods else {}),
        "scalar_types": [ti.u1, ti.i8, ti.i16, ti.i32, ti.i64, ti.u8, ti.u16, ti.u32, ti.u64],
        "float_types": [ti.f16, ti.bf16, ti.f32, ti.f64],
        "matrix_types": [ti.math.vec3, ti.math.uvec3, ti.math.mat2, ti.types.vector()],
        "classes": [ti.Vector, ti.Matrix, ti.Struct, ti.types.vector, ti.TaichiTypeError],
        "annotations": [ti.template(), ti.types.ndarray(ti.math.vec2, 2), ti.ref(ti.i32)],
        "choices": [ti.cpu, ti.cuda, ti.extension.sparse, ti.Layout.SOA],
        "axes": ti.ij,
    }
