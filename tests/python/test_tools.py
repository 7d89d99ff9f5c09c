import sys

import numpy as np
import pytest
from PIL import Image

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


def test_an_old_name_works_with_a_warning():
    with pytest.warns(DeprecationWarning, match="ti.tools.imwrite"):
        assert ti.imwrite is ti.tools.imwrite


def test_videos_hold_the_frames_in_order(tmp_path):
    import imageio_ffmpeg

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
