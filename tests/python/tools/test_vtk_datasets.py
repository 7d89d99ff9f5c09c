"""What one VTK file holds: particles, meshes, grids and their values."""

import os
from pathlib import Path

import numpy as np
import pytest

import taichi_lite as ti

from ..support.vtk_files import TRIANGLE, contents, read, steps_of

model = pytest.importorskip("vtkmodules.vtkCommonDataModel")
to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy
vtkCellSizeFilter = pytest.importorskip("vtkmodules.vtkFiltersVerdict").vtkCellSizeFilter

assert_equal = np.testing.assert_array_equal

CUBE = np.array([(x, y, z) for z in (0, 4) for x, y in [(0, 0), (2, 0), (2, 3), (0, 3)]])


def last(series):
    return list(steps_of(series.path).values())[-1]


def arrays(data):
    return {
        data.GetArrayName(i): to_numpy(data.GetArray(i)) for i in range(data.GetNumberOfArrays())
    }


def points_of(dataset):
    return np.array([dataset.GetPoint(i) for i in range(dataset.GetNumberOfPoints())])


def cells_of(dataset):
    cells = (dataset.GetCell(i) for i in range(dataset.GetNumberOfCells()))
    return [
        (cell.GetCellType(), [cell.GetPointId(k) for k in range(cell.GetNumberOfPoints())])
        for cell in cells
    ]


def centres_of(dataset):
    bounds = [dataset.GetCell(i).GetBounds() for i in range(dataset.GetNumberOfCells())]
    return np.reshape(bounds, (-1, 3, 2)).mean(axis=2)


def filled(storage, values):
    storage.from_numpy(np.asarray(values))
    return storage


@pytest.fixture
def series(tmp_path):
    return ti.tools.VTKSeries(tmp_path / "run.pvd")


class TestWriteVtk:
    @pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4), (1, 1), (3, 1, 2)])
    @pytest.mark.parametrize("make", [ti.field, ti.ndarray])
    def test_each_element_is_a_unit_cube(self, shape, make, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        values = np.random.default_rng(0).random(shape, np.float32)
        ti.tools.write_vtk(scalar_field=filled(make(ti.f32, shape), values), filename="heat")
        grid = read(tmp_path / "heat.vtr")
        assert grid.GetNumberOfCells() == values.size
        assert arrays(grid.GetPointData()) == {}
        assert grid.GetCellData().GetScalars().GetName() == "heat"
        indices = centres_of(grid) - 0.5
        assert_equal(indices % 1, 0)
        expected = np.atleast_3d(values)[tuple(indices.astype(int).T)]
        assert_equal(arrays(grid.GetCellData())["heat"], expected, strict=True)

    @pytest.mark.parametrize("name", ["a.vtr", "t0.5", "out/a", Path("out/a"), 'é<&">'])
    def test_the_suffix_is_always_added_and_the_name_is_kept(self, name, tmp_path, monkeypatch):
        from taichi_lite.tools.vtk import write_vtk

        monkeypatch.chdir(tmp_path)
        os.mkdir("out")
        write_vtk(np.ones((2, 2), bool), name)
        assert list(arrays(read(tmp_path / f"{name}.vtr").GetCellData())) == [str(name)]

    @pytest.mark.parametrize("shape", [(), (4,), (2, 2, 2, 2), (0, 3)])
    def test_another_shape_leaves_the_file_as_it_was(self, shape, tmp_path):
        (tmp_path / "a.vtr").write_bytes(b"earlier")
        with pytest.raises(ValueError, match="must be a 2D or 3D scalar field"):
            ti.tools.write_vtk(np.zeros(shape), tmp_path / "a")
        assert contents(tmp_path) == {"a.vtr": b"earlier"}

    def test_a_missing_folder_is_named(self, tmp_path):
        with pytest.raises(FileNotFoundError, match="absent'"):
            ti.tools.write_vtk(np.zeros((2, 2)), tmp_path / "absent/a")


class TestParticles:
    def test_each_step_holds_what_the_kernels_had_computed(self, series):
        x = ti.Vector.field(2, ti.f32, 3)

        @ti.kernel
        def advance():
            for i in x:
                x[i] += ti.Vector([i, -1])

        for frame in range(1, 4):
            advance()
            series.write_particles(frame / 3, x)
            steps = steps_of(series.path)
            assert list(steps) == list(series.times) == [k / 3 for k in range(1, frame + 1)]
        for frame, dataset in enumerate(steps.values(), 1):
            assert_equal(points_of(dataset), [[i * frame, -frame, 0] for i in range(3)])
            assert cells_of(dataset) == [(model.VTK_VERTEX, [i]) for i in range(3)]

    @pytest.mark.parametrize("positions", [[], np.zeros((0, 2)), np.zeros((0, 3), np.float32)])
    def test_there_may_be_none(self, positions, series):
        series.write_particles(0, positions, point_data={"m": [], "F": np.zeros((0, 2, 2))})
        assert last(series).GetNumberOfPoints() == 0
        shapes = {name: each.shape for name, each in arrays(last(series).GetPointData()).items()}
        assert shapes == {"m": (0,), "F": (0, 9)}

    def test_where_leaves_out_the_unused_part_of_a_list(self, series):
        x, alive = ti.Vector.field(3, ti.f32), ti.field(ti.i32)
        ti.root.dynamic(ti.i, 64, chunk_size=8).place(x, alive)
        x[0], x[2], alive[0], alive[2] = (1, 2, 3), (4, 5, 6), 1, 256
        series.write_particles(0, x, point_data={"id": np.arange(64)}, where=alive)
        assert_equal(points_of(last(series)), [[1, 2, 3], [4, 5, 6]])
        assert_equal(arrays(last(series).GetPointData())["id"], [0, 2])

    def test_the_members_of_a_struct_keep_their_names(self, series):
        state = ti.types.struct(heat=ti.f32)
        bodies = ti.Struct.field({"x": ti.math.vec3, "id": ti.i16, "state": state}, shape=3)
        bodies.x.from_numpy(TRIANGLE)
        bodies.id.from_numpy(np.array([7, 8, 9]))
        bodies.state.heat.fill(0.5)
        for time, (data, prefix) in enumerate([(bodies, ""), ({"body": bodies}, "body.")]):
            series.write_particles(time, bodies.x, point_data=data)
            expected = {"x": TRIANGLE, "id": [7, 8, 9], "state.heat": [0.5] * 3}
            found = arrays(last(series).GetPointData())
            np.testing.assert_equal(found, {prefix + name: v for name, v in expected.items()})
            assert_equal(points_of(last(series)), TRIANGLE)

    def test_writing_does_not_disturb_a_tape(self, series):
        x = ti.Vector.field(2, ti.f32, 1, needs_grad=True)
        loss = ti.field(ti.f32, (), needs_grad=True)
        x[0] = 3, 4

        @ti.kernel
        def measure():
            loss[None] += x[0].norm_sqr()

        with ti.ad.Tape(loss):
            measure()
            series.write_particles(loss[None], x, point_data={"loss": [loss[None]]})
        assert_equal(x.grad.to_numpy(), [[6, 8]])
        assert_equal(points_of(steps_of(series.path)[25]), [[3, 4, 0]])


class TestValues:
    def written(self, series, values):
        series.write_particles(0, TRIANGLE, point_data={"a": values})
        return arrays(last(series).GetPointData())["a"]

    @pytest.mark.parametrize("name", [f"{kind}{bits}" for kind in "iu" for bits in (8, 16, 32, 64)])
    def test_integers_keep_their_type_and_every_bit(self, name, series):
        limits = np.iinfo(f"{name[0]}{int(name[1:]) // 8}")
        values = np.array([limits.min, 1, limits.max], limits.dtype)
        field = filled(ti.field(getattr(ti, name), 3), values)
        assert_equal(self.written(series, field), values, strict=True)

    @pytest.mark.parametrize(
        ("dtype", "expected"),
        [
            (ti.u1, np.uint8([1, 0, 1])),
            (ti.f16, np.float32([1 + 2**-10, np.nan, -np.inf])),
            (ti.bf16, np.float32([2.0**100, np.nan, -1.5])),
            (ti.f32, np.float32([0.1, np.nan, 1e-40])),
            (ti.f64, np.float64([0.1, np.nan, 1e300])),
        ],
    )
    def test_other_types_keep_their_values(self, dtype, expected, series):
        array = filled(ti.ndarray(dtype, 3), expected)
        assert_equal(self.written(series, array), expected, strict=True)

    @pytest.mark.parametrize(
        "arrange",
        [
            np.asfortranarray,
            lambda a: a.astype(">f8"),
            lambda a: a.astype(">i2"),
            lambda a: a.astype(np.longdouble),
            lambda a: a[::-1].copy()[::-1],
            lambda a: np.repeat(a, 2, axis=1)[:, ::2],
            lambda a: a.tolist(),
            lambda a: [ti.Vector(row) for row in a.tolist()],
            lambda a: filled(ti.Vector.field(3, ti.f32, 3, layout=ti.Layout.SOA), a),
            lambda a: filled(ti.field(ti.f32, (3, 3), order="ji"), a),
        ],
    )
    def test_the_layout_in_memory_does_not_matter(self, arrange, series):
        values = np.arange(9.0).reshape(3, 3)
        series.write_particles(0, arrange(values), point_data={"a": arrange(values)})
        assert_equal(points_of(last(series)), values)
        assert_equal(arrays(last(series).GetPointData())["a"], values)

    @pytest.mark.parametrize(
        ("element", "expected"),
        [
            ([1, 2], [1, 2, 0]),
            ([[1], [2]], [1, 2, 0]),
            ([1, 2, 3, 4], [1, 2, 3, 4]),
            ([[1, 2], [3, 4]], [1, 2, 0, 3, 4, 0, 0, 0, 0]),
            ([[1, 2, 3], [4, 5, 6]], [1, 2, 3, 4, 5, 6]),
            ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [1, 2, 3, 4, 5, 6, 7, 8, 9]),
        ],
    )
    def test_vectors_and_matrices_in_the_plane_are_padded(self, element, expected, series):
        kind = ti.Vector if np.ndim(element) == 1 else ti.Matrix
        array = filled(kind.ndarray(*np.shape(element), ti.i32, 3), [element] * 3)
        assert_equal(self.written(series, array), [expected] * 3)

    def test_the_first_array_of_each_kind_is_the_active_one(self, series):
        shapes = {"F": (3, 2, 2), "v": (3, 2), "m": 3, "later": 3, "w": (3, 3)}
        series.write_particles(0, TRIANGLE, point_data={k: np.ones(s) for k, s in shapes.items()})
        dataset = last(series)
        data = dataset.GetPointData()
        active = data.GetScalars(), data.GetVectors(), data.GetTensors()
        assert [array.GetName() for array in active] == ["m", "v", "F"]

    def test_tensors_may_need_gradients(self, series):
        torch = pytest.importorskip("torch")
        x = torch.tensor(TRIANGLE.T, requires_grad=True).T
        series.write_particles(torch.tensor(2.5), x, point_data={"a": x.bfloat16()})
        dataset = steps_of(series.path)[2.5]
        assert_equal(points_of(dataset), TRIANGLE)
        assert_equal(arrays(dataset.GetPointData())["a"], np.float32(TRIANGLE), strict=True)

    @pytest.mark.parametrize(
        "name", ["a<b & c>\"d\" 'e'", "&amp;", "é 温度 🌡", "a\tb\nc", "%s {0}"]
    )
    def test_names_stay_text(self, name, tmp_path):
        series = ti.tools.VTKSeries(tmp_path / name / f"{name}.pvd")
        series.write_particles(0, TRIANGLE, point_data={name: [1, 2, 3]})
        dataset = last(series)
        assert dataset.GetPointData().GetScalars().GetName() == name
        assert_equal(arrays(dataset.GetPointData())[name], [1, 2, 3])
        assert ti.tools.VTKSeries(series.path, resume=True).times == (0,)


class TestMeshes:
    @pytest.mark.parametrize(
        ("keyword", "cell_type", "cells", "measure", "sizes"),
        [
            ("lines", model.VTK_LINE, [[0, 1], [1, 6]], "Length", [2, 5]),
            ("triangles", model.VTK_TRIANGLE, [[0, 1, 2], [0, 1, 5]], "Area", [3, 4]),
            ("quads", model.VTK_QUAD, [[0, 1, 2, 3], [0, 1, 5, 4]], "Area", [6, 8]),
            ("tetrahedra", model.VTK_TETRA, [[0, 1, 3, 4], [1, 2, 3, 6]], "Volume", [4, 4]),
            ("hexahedra", model.VTK_HEXAHEDRON, [list(range(8))], "Volume", [24]),
        ],
    )
    @pytest.mark.parametrize("flat", [True, False])
    def test_cells_have_their_sizes(self, keyword, cell_type, cells, measure, sizes, flat, series):
        if flat:
            indices = filled(ti.field(ti.i32, np.size(cells)), np.ravel(cells))
        else:
            indices = filled(ti.Vector.field(len(cells[0]), ti.u64, len(cells)), cells)
        data = {"point_data": {"a": CUBE[:, 2]}, "cell_data": {"a": sizes}}
        series.write_mesh(0, CUBE, **{keyword: indices}, **data)
        mesh = last(series)
        assert cells_of(mesh) == [(cell_type, cell) for cell in cells]
        assert_equal(arrays(mesh.GetPointData())["a"], CUBE[:, 2])
        measurer = vtkCellSizeFilter()
        measurer.SetInputData(mesh)
        measurer.Update()
        found = arrays(measurer.GetOutput().GetCellData())
        np.testing.assert_allclose(found[measure], sizes)
        assert_equal(found["a"], sizes)

    def test_kinds_of_cell_follow_one_another(self, series):
        cells = {"quads": [0, 1, 2, 3], "triangles": [], "lines": [[4, 5], [6, 7]]}
        series.write_mesh(0, CUBE, **cells, cell_data={"a": [1, 2, 3]})
        lines = [(model.VTK_LINE, [4, 5]), (model.VTK_LINE, [6, 7])]
        assert cells_of(last(series)) == [*lines, (model.VTK_QUAD, [0, 1, 2, 3])]
        assert_equal(arrays(last(series).GetCellData())["a"], [1, 2, 3])

    def test_a_cloth_is_numbered_row_by_row(self, series):
        lattice = np.stack(np.indices((2, 3)), axis=-1)
        x = filled(ti.Vector.field(2, ti.f32, (2, 3)), lattice)
        data = {"shaped": lattice[..., 1], "flat": np.arange(6)}
        quads = [[[0, 3, 4, 1], [1, 4, 5, 2]]]
        series.write_mesh(0, x, quads=quads, point_data=data, cell_data={"a": [[7, 8]]})
        mesh = last(series)
        assert_equal(points_of(mesh), [[i, j, 0] for i in range(2) for j in range(3)])
        expected = {"shaped": [0, 1, 2, 0, 1, 2], "flat": np.arange(6)}
        np.testing.assert_equal(arrays(mesh.GetPointData()), expected)
        assert_equal(arrays(mesh.GetCellData())["a"], [7, 8])

    @pytest.mark.parametrize("positions", [[], TRIANGLE])
    def test_there_may_be_no_cells(self, positions, series):
        series.write_mesh(0, positions, triangles=[], cell_data={"a": []})
        assert last(series).GetNumberOfPoints() == len(positions)
        assert last(series).GetNumberOfCells() == 0


class TestGrids:
    @pytest.mark.parametrize("shape", [(4, 5), (4, 5, 6)])
    @pytest.mark.parametrize("given", [("point",), ("cell",), ("point", "cell")])
    def test_each_value_lies_at_its_own_position(self, shape, given, series):
        n = len(shape)
        origin, spacing = np.array([-1, 2, 0.1])[:n], np.array([0.5, 1 / 3, 3])[:n]
        nodes = origin + np.stack(np.indices(shape), axis=-1) * spacing
        positions = {"point": nodes, "cell": nodes[(slice(-1),) * n] + spacing / 2}
        data = {}
        for owner in given:
            x = positions[owner]
            field = filled(ti.Vector.field(n, ti.f64, x.shape[:-1]), x)
            data[f"{owner}_data"] = {"x": field, "y": x[..., 1]}
        series.write_grid(0, **data, origin=origin, spacing=spacing)
        grid = last(series)
        assert grid.GetDimensions() == (*shape, 1)[:3]
        for owner in given:
            found = arrays(grid.GetPointData() if owner == "point" else grid.GetCellData())
            expected = points_of(grid) if owner == "point" else centres_of(grid)
            np.testing.assert_allclose(found["x"], expected, atol=1e-14)
            np.testing.assert_allclose(found["y"], expected[:, 1])

    @pytest.mark.parametrize(
        ("make", "options", "dimensions", "components"),
        [
            (lambda: [np.ones((4, 5))], {}, (4, 5, 1), 1),
            (lambda: [np.ones((4, 5, 6))], {}, (4, 5, 6), 1),
            (lambda: [np.ones((4, 5, 6, 3))], {}, (4, 5, 6), 3),
            (lambda: [np.ones((4, 5, 3))], {"origin": (0, 0)}, (4, 5, 1), 3),
            (lambda: [np.ones((4, 5, 3))], {"spacing": ti.Vector([1, 1, 1])}, (4, 5, 3), 1),
            (lambda: [np.ones((4, 5, 3)), np.ones((4, 5))], {}, (4, 5, 1), 3),
            (lambda: [ti.field(ti.f32, (4, 5, 3))], {}, (4, 5, 3), 1),
            (lambda: [ti.Vector.field(3, ti.f32, (4, 5))], {}, (4, 5, 1), 3),
            (lambda: [ti.Matrix.ndarray(2, 2, ti.f32, (4, 5))], {}, (4, 5, 1), 9),
        ],
    )
    def test_the_number_of_axes_is_found(self, make, options, dimensions, components, series):
        series.write_grid(0, point_data=dict(zip("ab", make(), strict=False)), **options)
        grid = last(series)
        assert grid.GetDimensions() == dimensions
        assert grid.GetPointData().GetArray("a").GetNumberOfComponents() == components

    def test_a_sparse_field_is_zero_where_it_is_inactive(self, series):
        mass = ti.field(ti.f32)
        ti.root.pointer(ti.ij, (2, 3)).dense(ti.ij, 4).place(mass, offset=(-4, -4))
        mass[1, 6] = 7
        series.write_grid(0, point_data={"mass": mass}, origin=-2, spacing=0.5)
        found = arrays(last(series).GetPointData())["mass"]
        assert (found.size, found.sum()) == (8 * 12, 7)
        assert_equal(points_of(last(series))[found != 0], [[0.5, 3, 0]])
