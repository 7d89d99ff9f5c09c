"""A series' files on disk, through mistakes, reruns, restarts and kills."""

import itertools
import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import taichi_lite as ti

from ..support.vtk_files import TRIANGLE, contents, steps_of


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
