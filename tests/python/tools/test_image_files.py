"""`ti.tools.imread` on files that are written here byte by byte, or by Pillow."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import taichi_lite as ti

pytest.importorskip("OpenImageIO")
pytestmark = pytest.mark.backend("cpu")

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6


@pytest.fixture
def read(tmp_path):
    """The rows, from the top, of a file with these contents. Its name is not valid UTF-8."""

    def rows_of(contents, channels=0):
        path = tmp_path / "-scène \udce9 100%?.img"
        path.write_bytes(contents)
        return np.rot90(ti.tools.imread(path, channels)).tolist()

    return rows_of


def png(pixels, depth, kind, **chunks):
    """One row."""
    bits = np.unpackbits(np.array(pixels, ">u2").reshape(-1, 1).view(np.uint8), axis=1)
    data = zlib.compress(b"\0" + np.packbits(bits[:, 16 - depth :]).tobytes())
    header = struct.pack(">IIBB3x", len(pixels), 1, depth, kind)
    contents = b"\x89PNG\r\n\x1a\n"
    for name, body in {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}.items():
        named = name.encode() + body
        contents += struct.pack(">I", len(body)) + named + struct.pack(">I", zlib.crc32(named))
    return contents


def tiff(pixels, dtype, photometric=None):
    """One row."""
    row = np.array(pixels, dtype).reshape(len(pixels), -1)
    tags = {
        256: len(row),
        257: 1,
        258: 8 * row.itemsize,
        262: (1 if row.shape[1] == 1 else 2) if photometric is None else photometric,
        273: 128,
        277: row.shape[1],
        279: row.nbytes,
        339: " uif".index(row.dtype.kind),
    }
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return (b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries).ljust(128, b"\0") + row.tobytes()


def radiance(pixels):
    header = f"#?RADIANCE\n# a sky\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X {len(pixels)}\n"
    return header.encode() + np.array(pixels, np.uint8).tobytes()


def photoshop(pixels, depth):
    planes = np.array(pixels, f">u{depth // 8}").T
    header = struct.pack(">H6xHIIHH14x", 1, len(planes), 1, len(pixels), depth, 3)
    return b"8BPS" + header + planes.tobytes()


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize(
    ("kind", "depth"), [*((GREY, depth) for depth in (1, 2, 4, 8, 16)), (RGB, 8), (RGB, 16)]
)
def test_a_png_of_any_depth_is_scaled_and_its_key_is_transparent(read, kind, depth, has_key):
    white, count = 2**depth - 1, 3 if kind == RGB else 1
    key = {"tRNS": struct.pack(">H", white) * count} if has_key else {}
    # At 16 bits, the second pixel differs from the key only in the byte that is dropped.
    pixels = [[value] * count for value in (white, white - 1, 0)]
    second = 255 if depth == 16 else 255 - 255 // white
    expected = [[v] * count + [alpha] * has_key for v, alpha in [(255, 0), (second, 255), (0, 255)]]
    assert read(png(pixels, depth, kind, **key)) == [expected]


@pytest.mark.parametrize(("depth", "scale"), [(8, 1), (16, 257)])
@pytest.mark.parametrize(("kind", "pixel"), [(GREY_ALPHA, [200, 7]), (RGBA, [200, 90, 30, 7])])
def test_alpha_leaves_the_colours_of_a_png_alone(read, kind, pixel, depth, scale):
    assert read(png([np.multiply(pixel, scale)], depth, kind)) == [[pixel]]


def test_a_palette_may_have_alpha(read):
    contents = png([1, 0], 2, PALETTE, PLTE=bytes([1, 2, 3, 4, 5, 6]), tRNS=bytes([99]))
    assert read(contents) == [[[4, 5, 6, 255], [1, 2, 3, 99]]]


def test_long_metadata_does_not_matter(read):
    assert read(png([9], 8, GREY, zTXt=b"XML\0\0" + zlib.compress(b" " * 2**21))) == [[[9]]]


def test_channels_are_added_and_dropped(read):
    colour, grey = png([[255, 0, 0, 9]], 8, RGBA), png([40], 8, GREY)
    assert [read(colour, n)[0][0] for n in (1, 2, 3)] == [[76], [76, 9], [255, 0, 0]]
    assert [read(grey, n)[0][0] for n in (2, 3, 4)] == [[40, 255], [40] * 3, [40] * 3 + [255]]


def test_radiance_is_clipped_and_encoded_for_a_screen(read):
    half = round(255 * 0.5 ** (1 / 2.2))
    assert read(radiance([[128, 64, 0, 129], [128, 0, 0, 140]])) == [[[255, half, 0], [255, 0, 0]]]


def test_photoshop_s_white_matte_is_removed(read):
    assert read(photoshop([[255, 204, 204, 51]], 8)) == [[[255, 0, 0, 51]]]
    assert read(photoshop([[65535, 32768, 0]], 16)) == [[[255, 128, 0, 255]]]


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.gif", "RGB", (255, 0, 0), [255, 0, 0, 255]),
        ("a.bmp", "L", 40, [40, 40, 40]),
        ("a.bmp", "RGBA", (1, 2, 3, 4), [1, 2, 3, 4]),
        ("a.bmp", "RGBA", (1, 2, 3, 0), [1, 2, 3, 255]),
        ("a.tga", "LA", (1, 2), [1, 2]),
        ("a.jpg", "CMYK", (255, 0, 0, 0), [0, 255, 255]),
        ("a.pgm", "I", 0x8000, [128]),
    ],
)
def test_each_format_has_the_channels_that_taichi_gives(tmp_path, name, mode, colour, expected):
    Image.new(mode, (1, 1), colour).save(tmp_path / name)
    assert ti.tools.imread(tmp_path / name).tolist() == [[expected]]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("u2", [0, 2**15, 2**16 - 1]),
        ("u4", [0, 2**31, 2**32 - 1]),
        *((dtype, [0, 128, 255]) for dtype in ("i2", "i4")),
        *((dtype, [0, 0.5, 1]) for dtype in ("f2", "f4")),
    ],
)
def test_a_tiff_is_scaled_by_its_type(read, dtype, values):
    assert read(tiff(values, dtype)) == [[[0], [128], [255]]]
    assert read(tiff([values], dtype)) == [[[0, 128, 255]]]


@pytest.mark.parametrize(("dtype", "most"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_zero_may_be_white_in_a_tiff(read, dtype, most):
    assert read(tiff([0, most], dtype, photometric=0)) == [[[255], [0]]]


@pytest.mark.parametrize(
    ("dtype", "values", "message"),
    [
        ("i1", [-5, 5], "int8 values from -5 to 5"),
        ("i2", [-1000, 1000], "int16 values from -1000 to 1000"),
        ("u2", [0, 3], "uint16 values from 0 to 3"),
        ("f4", [0, 255], "float32 values from 0.0 to 255.0"),
        ("f4", [0, np.nan], "nan"),
        ("f8", [0, 1], "float64"),
        ("i8", [0, 3], "64-bit integers"),
    ],
)
def test_a_tiff_that_would_be_garbled_is_refused(read, dtype, values, message):
    with pytest.raises(ValueError, match=message):
        read(tiff(values, dtype))


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("jpg", "u1"), ("png", "u2"), ("webp", "u1"), ("tif", "u1"), ("tif", "u2")],
)
def test_a_photo_is_turned_once_by_its_orientation(tmp_path, suffix, dtype):
    rows = 40 * np.arange(6).reshape(2, 3)
    picture = Image.fromarray((rows * (np.iinfo(dtype).max // 255)).astype(dtype))
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    turned = [rows, rows[:, ::-1], rows[::-1, ::-1], rows[::-1]]
    turned += [rows.T, np.rot90(rows, -1), rows.T[::-1, ::-1], np.rot90(rows)]
    for orientation, expected in enumerate(turned, 1):
        exif[274] = orientation
        picture.save(path, exif=exif, **({} if suffix == "tif" else {"quality": 100}))
        np.testing.assert_allclose(np.rot90(ti.tools.imread(path))[:, :, 0], expected, atol=4)


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        png([[1, 2]], 16, GREY_ALPHA)[:20],
        png([[1, 2]], 16, GREY_ALPHA)[:-20],
        radiance([[128, 0, 0, 129]] * 2)[:-3],
        tiff([0, 1], "f4")[:-3],
    ],
    ids=["empty", "png header", "png", "radiance", "tiff"],
)
def test_a_file_that_is_cut_short_is_named(read, contents, capfd):
    with pytest.raises(OSError, match="cannot read .*scène"):
        read(contents)
    assert capfd.readouterr() == ("", "")
