import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

import taichi_lite as ti

pytestmark = pytest.mark.backend("cpu")


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_image_survives_a_file(channels, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (5, 3, channels), np.uint8)
    field = ti.field(ti.f32, image.shape)
    field.from_numpy(image / 255)
    ti.tools.imwrite(field, tmp_path / "a.png")
    np.testing.assert_array_equal(ti.tools.imread(tmp_path / "a.png"), image)
    with Image.open(tmp_path / "a.png") as saved:
        np.testing.assert_array_equal(np.atleast_3d(saved), np.rot90(image))
    assert ti.tools.imread(tmp_path / "a.png", channels=3).shape == (5, 3, 3)


def test_a_bad_image_leaves_the_file_as_it_was(tmp_path):
    (tmp_path / "a.png").write_bytes(b"earlier")
    with pytest.raises(ValueError, match="an image has shape"):
        ti.tools.imwrite(np.zeros((2, 2, 5)), tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == b"earlier"


def test_resizing_repeats_and_drops_pixels():
    resized = ti.tools.imresize(np.arange(8).reshape(4, 2), 2, 4)
    assert resized.tolist() == [[0, 0, 1, 1], [4, 4, 5, 5]]


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match="pip install Pillow"):
        ti.tools.imwrite(np.zeros((2, 2)), tmp_path / "a.png")


def test_the_names_that_taichi_moved_are_only_in_their_new_places():
    for name in ("imread", "imwrite", "imresize", "imshow", "VideoManager", "PLYWriter"):
        assert hasattr(ti.tools, name)
        assert not hasattr(ti, name)


def test_videos_hold_the_frames_in_order(tmp_path):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")

    greys = [0, 60, 120, 180, 240]
    manager = ti.tools.VideoManager(tmp_path / "100% new", framerate=10)
    manager.write_frames(np.full((15, 9, 3), grey, np.uint8) for grey in greys)
    with pytest.raises(ValueError, match="size"):
        manager.write_frame(np.zeros((4, 4)))
    with Image.open(manager.get_output_filename(".gif")) as automatic:
        assert automatic.n_frames == 4
    manager.make_video()
    with Image.open(manager.get_output_filename(".gif")) as gif:
        for index, grey in enumerate(greys):
            gif.seek(index)
            assert (gif.convert("L").getpixel((0, 0)), gif.info["duration"]) == (grey, 100)
    facts, *frames = imageio_ffmpeg.read_frames(manager.get_output_filename(".mp4"))
    assert (facts["fps"], facts["size"]) == (10, (16, 10))
    np.testing.assert_allclose([frame[0] for frame in frames], greys, atol=5)
    manager.clean_frames()
    assert not list((tmp_path / "100% new" / "frames").iterdir())


def test_a_mesh_is_written_as_text_and_as_binary(tmp_path):
    points = np.random.default_rng(0).random((4, 3), np.float32)
    writer = ti.tools.PLYWriter(4, 2)
    writer.add_vertex_pos(*points.T)
    writer.add_vertex_id()
    with pytest.raises(ValueError, match="add_faces"):
        writer.export(tmp_path / "mesh.ply")
    with pytest.raises(ValueError, match="needs 4 values"):
        writer.add_vertex_color(np.ones(4), np.ones(4), np.ones(3))
    writer.add_faces([0, 1, 2, 1, 2, 3])
    with pytest.warns(UserWarning, match="cold is left out"):
        writer.add_face_channel("cold", "complex", [0, 0])
    writer.add_face_channel("heat", "double", [0.5, 2])
    writer.export_frame_ascii(7, tmp_path / "mesh.ply")
    writer.export(tmp_path / "mesh.ply")

    header, body = (tmp_path / "mesh_000007.ply").read_text().split("end_header\n")
    assert header.splitlines()[3:] == [
        "element vertex 4",
        *(f"property float {axis}" for axis in "xyz"),
        "property int id",
        "element face 2",
        "property list uchar int vertex_indices",
        "property double heat",
    ]
    np.testing.assert_array_equal(np.loadtxt(body.splitlines()[:4], np.float32)[:, :3], points)
    assert body.splitlines()[4:] == ["3 0 1 2 0.5", "3 1 2 3 2"]
    data = (tmp_path / "mesh.ply").read_bytes().split(b"end_header\n")[1]
    np.testing.assert_array_equal(np.frombuffer(data[:64], "3f4,i4")["f0"], points)
    faces = np.frombuffer(data[64:], "u1,3i4,f8")
    assert (faces["f1"].tolist(), faces["f2"].tolist()) == ([[0, 1, 2], [1, 2, 3]], [0.5, 2])


def test_floats_are_clipped_and_rounded_on_their_way_to_a_file(tmp_path):
    values = np.array([[np.nan, -1, 2, np.inf, *np.arange(256) / 255]], np.float16)
    ti.tools.imwrite(values, tmp_path / "é.png")
    assert ti.tools.imread(tmp_path / "é.png").ravel().tolist() == [0, 0, 255, 255, *range(256)]


def test_grey_with_alpha_is_not_saved_as_red_and_green(tmp_path):
    with pytest.raises(ValueError, match="two channels"):
        ti.tools.imwrite(np.zeros((2, 2, 2), np.uint8), tmp_path / "a.png")


def frames_of(gif):
    with Image.open(gif) as picture:
        return [
            (frame.convert("RGB").getpixel((0, 0)), frame.info["duration"])
            for frame in ImageSequence.Iterator(picture)
        ]


def test_a_gif_keeps_its_rate_and_the_colour_of_every_frame(tmp_path):
    colours = [(8 * k, 8 * k, 8 * k) for k in range(30)]
    colours[7] = (255, 0, 0)
    manager = ti.tools.VideoManager(tmp_path, framerate=30, automatic_build=False)
    manager.write_frames(np.full((2, 2, 3), colour, np.uint8) for colour in colours)
    manager.make_video(mp4=False)
    shown, durations = zip(*frames_of(tmp_path / "video.gif"), strict=True)
    assert (list(shown), sum(durations)) == (colours, 1000)


def test_two_videos_in_one_folder_keep_their_own_frames(tmp_path):
    managers = {grey: ti.tools.VideoManager(tmp_path, f"{grey}") for grey in (0, 255)}
    for grey, manager in managers.items():
        manager.write_frame(np.full((2, 2), grey, np.uint8))
    for grey, manager in managers.items():
        manager.make_video(mp4=False)
        manager.clean_frames()
        assert frames_of(tmp_path / f"{grey}.gif")[0][0] == (grey,) * 3


@pytest.mark.parametrize("name", ["-y", "é %d %[a]*", "a:b"])
def test_no_name_is_an_option_or_a_pattern_for_ffmpeg(tmp_path, monkeypatch, name):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")

    monkeypatch.chdir(tmp_path)
    manager = ti.tools.VideoManager(name, name)
    manager.write_frames(np.zeros((3, 4, 4)))
    manager.make_video(gif=False)
    assert imageio_ffmpeg.count_frames_and_secs(str(tmp_path / name / f"{name}.mp4"))[0] == 3
    (tmp_path / name / "frames" / "000001.png").unlink()
    with pytest.raises(FileNotFoundError, match="000001.png"):
        manager.make_video(gif=False)


def triangle(**options):
    writer = ti.tools.PLYWriter(3, 1, **options)
    writer.add_vertex_pos(*np.eye(3))
    writer.add_faces([0, 1, 2])
    return writer


@pytest.mark.parametrize("export", ["export_frame", "export_frame_ascii"])
def test_any_text_leaves_a_mesh_readable(tmp_path, export):
    plyfile = pytest.importorskip("plyfile")
    writer = triangle(comment="scène 水\0\r\n\nend_header")
    writer.add_vertex_channel("température max", "float64", [0.1, 1e-300, 1 / 3])
    writer.add_face_channel("a\nb", "uint", [2**32 - 1])
    getattr(writer, export)(2, tmp_path / "dt0.5.ply")
    mesh = plyfile.PlyData.read(tmp_path / "dt0.5_000002.ply")
    assert mesh.comments == [r"sc\xe8ne \u6c34\x00", "", "end_header"]
    assert mesh["vertex"][r"temp\xe9rature\x20max"].tolist() == [0.1, 1e-300, 1 / 3]
    assert mesh["face"][r"a\nb"].tolist() == [2**32 - 1]


@pytest.mark.parametrize(
    ("data_type", "value"),
    [("uchar", 256), ("uint", -1), ("int", 2**31), ("short", np.nan), ("float", 1e39)],
)
def test_a_value_that_its_channel_cannot_hold_is_refused(data_type, value):
    with pytest.raises(ValueError, match=f"heat is a {data_type}, which cannot hold"):
        triangle().add_vertex_channel("heat", data_type, [0, value, 1])


@pytest.mark.parametrize("index", [-1, 3, 1.5, np.nan])
def test_a_face_must_name_vertices(index):
    with pytest.raises(ValueError, match="a vertex index must be"):
        triangle().add_faces([0, 1, index])
