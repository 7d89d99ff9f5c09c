"""pyevtk writes these files, and Kitware's readers, which ParaView uses, read them back."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import taichi_lite as ti

pytest.importorskip("pyevtk")
readers = pytest.importorskip("vtkmodules.vtkIOXML")
model = pytest.importorskip("vtkmodules.vtkCommonDataModel")
to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy
vtkCellSizeFilter = pytest.importorskip("vtkmodules.vtkFiltersVerdict").vtkCellSizeFilter

assert_equal = np.testing.assert_array_equal

TRIANGLE = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
CUBE = np.array([(x, y, z) for z in (0, 4) for x, y in [(0, 0), (2, 0), (2, 3), (0, 3)]])


def read(path):
    reader = {
        ".vti": readers.vtkXMLImageDataReader,
        ".vtr": readers.vtkXMLRectilinearGridReader,
        ".vtu": readers.vtkXMLUnstructuredGridReader,
    }[path.suffix]()
    complaints = []
    for event in ("ErrorEvent", "WarningEvent"):
        reader.AddObserver(event, lambda _, event: complaints.append(event))
    reader.SetFileName(str(path))
    reader.Update()
    assert complaints == []
    return reader.GetOutput()


def steps_of(path):
    """The dataset for each time. The reader of .pvd files is in ParaView, and not in VTK."""
    entries = ElementTree.parse(path).findall("Collection/DataSet")
    return {float(each.get("timestep")): read(path.parent / each.get("file")) for each in entries}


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


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def filled(storage, values):
    storage.from_numpy(np.asarray(values))
    return storage


def write_marked(series, times, mark):
    for time in times:
        series.write_particles(time, [[time, mark]])


def marks_of(path):
    """Which run wrote each step. Every file must be listed under the time that it was given."""
    points = {time: dataset.GetPoint(0) for time, dataset in steps_of(path).items()}
    assert [point[0] for point in points.values()] == list(points)
    return {time: point[1] for time, point in points.items()}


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


def particles(positions=TRIANGLE, time=9, **options):
    return lambda series: series.write_particles(time, positions, **options)


def mesh(**options):
    return lambda series: series.write_mesh(9, TRIANGLE, **options)


def grid(*shapes, **options):
    data = {f"a{i}": np.ones(shape) for i, shape in enumerate(shapes)}
    return lambda series: series.write_grid(9, point_data=data, **options)


MISTAKES = [
    (particles(time=np.nan), ValueError, "time must be finite"),
    (particles(time=np.inf), ValueError, "time must be finite"),
    (particles(time="1"), TypeError, "time must hold real numbers, not str"),
    (particles(time=TRIANGLE), TypeError, "time must be one number"),
    (particles(np.ones(3)), ValueError, "vectors of 2 or 3"),
    (particles(np.ones((3, 4))), ValueError, "vectors of 2 or 3"),
    (particles([[1, 2], [3]]), ValueError, "positions is not an array"),
    (particles(np.ma.masked_equal(TRIANGLE, 1)), ValueError, "masked elements"),
    (particles(where=[1, 0]), ValueError, r"where has shape \(2,\)"),
    (particles(where=TRIANGLE), ValueError, "one scalar for each point"),
    (particles(point_data=TRIANGLE), TypeError, "must be a dict"),
    (particles(point_data={"a": [1, 2]}), ValueError, r"\['a'\] has shape \(2,\), but .* \(3,\)"),
    (particles(point_data={"a": [1j] * 3}), TypeError, "real numbers, not complex"),
    (particles(point_data={"a": None}), TypeError, "real numbers, not NoneType"),
    (particles(point_data={"a": np.ones((3, 2, 2, 2))}), ValueError, "elements of shape"),
    (particles(point_data={"a": np.ones((3, 0))}), ValueError, "elements of shape"),
    (particles(point_data={1: TRIANGLE}), TypeError, "must be a string"),
    (particles(point_data={"": TRIANGLE}), ValueError, "cannot be empty"),
    (particles(point_data={"a\0": TRIANGLE}), ValueError, "XML cannot hold"),
    (particles(point_data={"a.b": TRIANGLE, "a": {"b": TRIANGLE}}), ValueError, "two arrays"),
    (mesh(), TypeError, "at least one of lines"),
    (mesh(triangles=[0, 1, 3]), ValueError, "the index 3, but there are 3 points"),
    (mesh(triangles=[0, -1, 2]), ValueError, "the index -1"),
    (mesh(triangles=[0, 1, 2**32]), ValueError, "the index 4294967296"),
    (mesh(triangles=[0, 1, 2, 0]), ValueError, "3 indices for each cell"),
    (mesh(lines=[[0, 1, 2], [0, 1, 2]]), ValueError, "2 indices for each cell"),
    (mesh(triangles=[0, 1, 1.5]), TypeError, "must hold integers"),
    (mesh(triangles=[0, 1, 2], cell_data={"a": [1, 2, 3]}), ValueError, "the cells have shape"),
    (grid(), ValueError, "both are empty"),
    (grid(4), ValueError, "2 or 3 axes, not 1"),
    (grid((4, 0)), ValueError, "not a 2-D grid"),
    (grid((4, 5), origin=(0, 0, 0)), ValueError, "not a 3-D grid"),
    (grid((4, 5, 2)), ValueError, "both a 2-D and a 3-D"),
    (grid((4, 5), (5, 4)), ValueError, r"the points have shape \(4, 5\)"),
    (grid((4, 5), cell_data={"b": np.ones((4, 5))}), ValueError, r"the cells have shape \(3, 4\)"),
    (grid((4, 1), cell_data={"b": np.ones((3, 0))}), ValueError, "no cells between"),
    (grid((4, 5), spacing=(1, 0)), ValueError, "spacing must be positive"),
    (grid((4, 5), origin=np.nan), ValueError, "origin must be one finite number or 2"),
    (grid((4, 5), origin=(0, 0), spacing=(1, 1, 1)), ValueError, "spacing must be one finite"),
]

KILLED_RUN = """
import os, signal, sys
import taichi_lite as ti

path, resume, renames = sys.argv[1], sys.argv[2] == "True", int(sys.argv[3])

def die_before_a_rename(event, arguments):
    global renames
    if event == "os.rename" and os.fspath(arguments[1]).startswith(os.path.dirname(path)):
        if renames == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        renames -= 1

sys.addaudithook(die_before_a_rename)
series = ti.tools.VTKSeries(path, resume=resume)
for time in (0.5, 1.5):
    series.write_particles(time, [[time, 2]])
"""


@pytest.mark.backend("cpu")
class TestSeries:
    @pytest.mark.parametrize(("write", "error", "message"), MISTAKES)
    def test_a_mistake_changes_nothing(self, write, error, message, series, tmp_path):
        write_marked(series, [0, 1], 1)
        before = contents(tmp_path)
        for writer in (series, ti.tools.VTKSeries(series.path)):
            with pytest.raises(error, match=message):
                write(writer)
        assert contents(tmp_path) == before
        write_marked(series, [2], 1)
        assert marks_of(series.path) == {0: 1, 1: 1, 2: 1}

    def test_a_field_is_not_taken_for_another_shape_with_the_same_numbers(self, series):
        vectors = ti.Vector.field(3, ti.f32, 3)
        with pytest.raises(ValueError, match=r"shape \(3,\), but the points have shape \(3, 3\)"):
            series.write_particles(0, np.ones((3, 3, 2)), point_data={"v": vectors})
        data = {"flat": ti.field(ti.f32, (4, 5)), "deep": ti.field(ti.f32, (4, 5, 3))}
        with pytest.raises(ValueError, match=r"\['deep'\] has shape \(4, 5, 3\)"):
            series.write_grid(0, point_data=data)
        with pytest.raises(TypeError, match="pass one of its members"):
            series.write_particles(0, ti.Struct.field({"x": ti.math.vec3}, shape=3))

    def test_a_step_must_follow_from_the_last(self, series):
        write_marked(series, [-1, 1], 1)
        for time in (1, 0):
            with pytest.raises(ValueError, match="time must increase"):
                write_marked(series, [time], 2)
        with pytest.raises(ValueError, match="both grids and particles"):
            grid((4, 5))(series)
        assert marks_of(series.path) == {-1: 1, 1: 1}

    @pytest.mark.parametrize("name", ["dt0.5", "dt0.5.pvd"])
    def test_the_files_stay_where_the_series_was_made(self, name, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        series = ti.tools.VTKSeries(f"new/folder/{name}")
        monkeypatch.chdir("new")
        write_marked(series, [0], 1)
        (tmp_path / "new/folder").rename(tmp_path / "moved")
        assert sorted(contents(tmp_path / "moved")) == ["dt0.5.pvd", "dt0.5_000000.vtu"]
        assert marks_of(tmp_path / "moved/dt0.5.pvd") == {0: 1}

    @pytest.mark.parametrize("name", ["", ".", ".pvd", "a\x01", "a\udcff", "out\\run"])
    def test_a_series_needs_a_name_that_it_can_list(self, name, tmp_path):
        with pytest.raises(ValueError, match="needs a file name|XML cannot hold|backslash"):
            ti.tools.VTKSeries(f"{tmp_path}/{name}")

    def test_a_colon_cannot_be_taken_for_that_of_a_drive(self, tmp_path):
        write_marked(ti.tools.VTKSeries(tmp_path / "a:b"), [0], 1)
        entry = ElementTree.parse(tmp_path / "a:b.pvd").find("Collection/DataSet")
        assert entry.get("file") == "./a:b_000000.vtu"

    def test_running_again_deletes_the_old_steps_and_nothing_else(self, series, tmp_path):
        write_marked(series, [0, 1, 2], 1)
        write_marked(ti.tools.VTKSeries(tmp_path / "run_2"), [0], 1)
        for name in ("run_000009.vtu", "mine.vtu"):
            (tmp_path / name).write_text("the user's")
        series.path.write_text(series.path.read_text().replace("run_000000", "mine"))
        write_marked(ti.tools.VTKSeries(series.path), [5], 2)
        assert marks_of(series.path) == {5: 2}
        others = {"run_2.pvd", "run_2_000000.vtu", "run_000009.vtu", "mine.vtu"}
        assert set(contents(tmp_path)) == {"run.pvd", "run_000000.vtu"} | others

    @pytest.mark.parametrize(("start", "kept"), [(3, [0, 1, 2]), (1, [0]), (1.5, [0, 1]), (0, [])])
    def test_resuming_keeps_the_earlier_steps(self, start, kept, series, tmp_path):
        write_marked(ti.tools.VTKSeries(series.path, resume=True), [0, 1, 2], 1)
        resumed = ti.tools.VTKSeries(series.path, resume=True)
        assert resumed.times == (0, 1, 2)
        write_marked(resumed, [start], 2)
        assert marks_of(series.path) == dict.fromkeys(kept, 1) | {start: 2}
        assert len(contents(tmp_path)) == len(kept) + 2

    def test_resuming_skips_steps_that_were_deleted(self, series, tmp_path):
        write_marked(series, [0, 1, 2], 1)
        (tmp_path / "run_000001.vtu").unlink()
        write_marked(ti.tools.VTKSeries(series.path, resume=True), [3], 2)
        assert marks_of(series.path) == {0: 1, 2: 1, 3: 2}

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ("</VTKFile>", "", "not XML"),
            ("Collection", "Other", "not a VTK collection"),
            ("timestep", "part", "lacks a time"),
            ('timestep="1.0"', 'timestep="-1"', "not in order"),
            ("run_000001", "mine", "not one of its own"),
        ],
    )
    def test_a_strange_collection_is_not_resumed(self, old, new, message, series):
        write_marked(series, [0, 1], 1)
        series.path.write_text(series.path.read_text().replace(old, new))
        with pytest.raises(ValueError, match=f"cannot resume .*run.pvd: .*{message}"):
            ti.tools.VTKSeries(series.path, resume=True)
        write_marked(ti.tools.VTKSeries(series.path), [0], 2)
        assert marks_of(series.path) == {0: 2}

    def test_a_full_disk_leaves_the_earlier_run(self, series, tmp_path):
        import resource

        write_marked(series, [0, 1], 1)
        before, again = contents(tmp_path), ti.tools.VTKSeries(series.path)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                again.write_particles(0, np.zeros((10_000, 3)))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents(tmp_path) == before

    @pytest.mark.parametrize("resume", [False, True])
    def test_a_killed_run_leaves_a_series_that_opens(self, resume, tmp_path):
        path, seen = tmp_path / "run.pvd", []
        for renames in itertools.count():
            write_marked(ti.tools.VTKSeries(path), [0, 1, 2], 1)
            command = [sys.executable, "-c", KILLED_RUN, path, str(resume), str(renames)]
            status = subprocess.run(command, check=False).returncode
            if marks_of(path) not in seen:
                seen.append(marks_of(path))
            if status != -signal.SIGKILL:
                break
        kept = {0: 1} if resume else {}
        assert status == 0
        assert seen == [{0: 1, 1: 1, 2: 1}, kept, kept | {0.5: 2}, kept | {0.5: 2, 1.5: 2}]

    def test_a_missing_extra_is_named_before_the_first_step(self, monkeypatch, tmp_path):
        monkeypatch.setitem(sys.modules, "pyevtk.vtk", None)
        with pytest.raises(ImportError, match=r"pip install pyevtk, or 'taichi_lite\[vtk\]'"):
            ti.tools.VTKSeries(tmp_path / "run")
