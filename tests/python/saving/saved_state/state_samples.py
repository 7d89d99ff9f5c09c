"""What was pickled in the format's first version. Never save the files again.

version_1.pickle holds a `World`, and version_1_types.pickle the `element_types`.
"""

import numpy as np

import taichi_lite as ti


def element_types():
    quant = ti.types.quant
    return [
        ti.Matrix.ndarray(2, 3, ti.i16, 1).element_type,
        quant.int(5, signed=False, compute=ti.i64),
        quant.fixed(10, max_value=3, compute=ti.f64),
        quant.float(5, 9, signed=False, compute=ti.f32),
    ]


@ti.dataclass
class Grain:
    position: ti.math.vec2
    kind: ti.i16


@ti.data_oriented
class World:
    def __init__(self):
        self.heat = ti.field(ti.f64, (2, 3), order="ji", offset=(-1, 0), needs_grad=True)
        self.heat[0, 2], self.heat.grad[-1, 1] = 0.1, 2
        self.grains = Grain.field(shape=2)
        self.grains[1] = Grain((3, 4), -5)
        self.heights = self.grains.position.get_scalar_field(1)

        self.builder, self.ids = ti.FieldsBuilder(), ti.field(ti.i32)
        self.lists = self.builder.pointer(ti.i, 3).bitmasked(ti.i, 2).dynamic(ti.j, 20, 4)
        self.lists.place(self.ids)
        self.trees = self.builder.finalize()
        self.ids[3, 5] = 6

        self.level = ti.field(ti.types.quant.fixed(6, scale=0.25))
        self.word = ti.BitpackedFields(16)
        self.word.place(self.level)
        ti.root.dense(ti.i, 2).place(self.word)
        self.alive = ti.field(ti.types.quant.int(1, signed=False))
        ti.root.quant_array(ti.i, 8, 8).place(self.alive)
        self.level[1], self.alive[6] = -1.75, 1

        self.array = ti.Vector.ndarray(2, ti.u8, 2)
        self.array[1] = 7, 8
        self.texture = ti.Texture(ti.Format.r32f, 2)
        self.texture.from_numpy([9, 10])
        self.triplets = ti.linalg.SparseMatrixBuilder(1, 1, 2)
        self.add(self.triplets)
        self.solver = ti.linalg.SparseSolver()
        self.solver.compute(self.triplets.build())
        self.add(self.triplets)
        self.root, self.step = ti.root, self.append

    @ti.kernel
    def add(self, triplets: ti.types.sparse_matrix_builder()):
        triplets[0, 0] += 4

    @ti.kernel
    def append(self) -> int:
        return ti.append(self.lists, 3, 1)

    def check(self):
        assert (self.heat[0, 2], self.heat.grad[-1, 1], self.heat.dtype) == (0.1, 2, ti.f64)
        assert self.grains[1].to_dict() == {"position": [3, 4], "kind": -5}
        assert isinstance(self.grains[1], Grain)
        assert self.heights is self.grains.position.get_scalar_field(1)
        assert self.step() == 6
        assert self.ids.to_numpy()[3, :8].tolist() == [0, 0, 0, 0, 0, 6, 1, 0]
        assert (self.level[1], self.alive.to_numpy().argmax()) == (-1.75, 6)
        assert self.array.to_numpy().tolist() == [[0, 0], [7, 8]]
        assert self.texture.to_numpy().tolist() == [[9], [10]]
        assert (self.triplets.build()[0, 0], self.solver.solve(np.float32([8]))[0]) == (4, 2)
        self.trees.destroy()
