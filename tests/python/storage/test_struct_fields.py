import numpy as np
import pytest

import taichi_lite as ti

Cell = ti.types.struct(tag=ti.u8, weight=ti.f64)
Body = ti.types.struct(position=ti.types.vector(2, ti.f32), cell=Cell)


@pytest.mark.parametrize("layout", list(ti.Layout))
def test_kernel_and_host_share_the_members(layout):
    bodies = Body.field(shape=3, layout=layout)
    bodies[1] = Body([1, 2], Cell(3, 0.1))
    bodies[2].cell.tag = 9
    bodies[2].position[1] = 5
    bodies.cell.weight[0] = 0.5

    @ti.kernel
    def step():
        for i in bodies:
            bodies[i].position += bodies[i].cell.tag

    step()
    arrays = bodies.to_numpy()
    assert arrays["position"].tolist() == [[0, 0], [4, 5], [9, 14]]
    assert arrays["cell"]["weight"].tolist() == [0.5, 0.1, 0]
    assert bodies[1].to_dict() == {"position": [4, 5], "cell": {"tag": 3, "weight": 0.1}}


def test_fill_and_copy():
    a, b = Body.field(shape=(2, 2)), ti.Struct.field(Body.members)
    ti.root.dense(ti.ij, 2).place(b)
    a.fill(2)
    b.copy_from(a)
    a.fill(Body([1, 3], Cell(5, 7)))
    assert b[1, 1].to_dict() == {"position": [2, 2], "cell": {"tag": 2, "weight": 2}}
    assert a[0, 1].to_dict() == {"position": [1, 3], "cell": {"tag": 5, "weight": 7}}


def test_one_bad_member_changes_nothing():
    cells = Cell.field(shape=2)
    with pytest.raises(ValueError, match="shape"):
        cells.from_numpy({"tag": np.ones(2), "weight": np.ones(3)})
    with pytest.raises(ValueError, match="weight"):
        cells.from_numpy({"tag": np.ones(2)})
    assert not cells.tag.to_numpy().any()
    with pytest.raises(IndexError):
        cells[2]


def test_structs_are_arguments_and_results():
    @ti.kernel
    def heavier(extra: ti.f64, body: Body, tag: ti.u8) -> Body:
        return Body(body.position * 2, Cell(body.cell.tag + tag, body.cell.weight + extra))

    bodies = Body.field(shape=1)
    bodies[0] = Body([1, 2], Cell(3, 0.25))
    for body in (bodies[0], Body([1, 2], Cell(3, 0.25))):
        want = {"position": [2, 4], "cell": {"tag": 4, "weight": 1.25}}
        assert heavier(1, body, 1).to_dict() == want
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'body'.*position="):
        heavier(1, Cell(3, 0.25), 1)


class TestChangingTheMembersOfAType:
    @pytest.fixture
    def node(self):
        @ti.dataclass
        class Node:
            mass: float
            stress: ti.math.vec2

            @ti.func
            def load(self):
                return self.mass * self.stress.sum()

        return Node

    def test_later_fields_and_values_have_the_new_ones(self, node):
        node.members.update({"volume": float, "stress": ti.math.mat2, "spare": int})
        node.members |= {"flags": ti.u8}
        node.members.pop("spare")
        nodes = node.field(shape=3)

        @ti.kernel
        def run():
            for i in nodes:
                nodes[i] = node(mass=i, stress=ti.math.mat2(1, 2, 3, 4))
                nodes[i].volume = nodes[i].load()

        run()
        assert nodes.keys == ["mass", "stress", "volume", "flags"]
        assert nodes.volume.to_numpy().tolist() == [0, 10, 20]

    def test_earlier_fields_keep_the_old_ones(self, node):
        cells = ti.types.struct(node=node, load=float).field(shape=2)
        node.members["stress"] = ti.math.mat3
        del node.members["mass"]
        cells[1] = {"node": {"mass": 2, "stress": [3, 4]}, "load": 0}

        @ti.kernel
        def run():
            cell = cells[1]
            cell.load = cell.node.load()
            cells[0] = cell

        run()
        assert cells[0].to_dict() == {"node": {"mass": 2, "stress": [3, 4]}, "load": 14}

    def test_earlier_kernels_and_values_keep_the_old_ones(self, node):
        @ti.kernel
        def make() -> node:
            return node(mass=1, stress=[2, 3])

        earlier = make()
        node.members["mass"] = node.members.pop("mass")
        assert make().to_dict() == {"mass": 1, "stress": [2, 3]}
        del node.members["mass"]
        earlier.mass = 4
        assert earlier.to_dict() == {"mass": 4, "stress": [2, 3]}

    def test_a_bad_member_changes_nothing(self, node):
        with pytest.raises(ti.TaichiTypeError, match="member 'name' needs a scalar"):
            node.members["name"] = str
        with pytest.raises(ti.TaichiTypeError, match="contain itself"):
            node.members["parent"] = ti.types.struct(first=node)
        node.members.copy()["age"] = int
        assert list(node.members) == ["mass", "stress"]
