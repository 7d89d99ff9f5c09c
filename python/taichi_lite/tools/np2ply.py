"""Writes points and meshes in the PLY format."""

from __future__ import annotations

import io
import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite._gui.pictures import as_array

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "<i2",
    "ushort": "<u2",
    "int": "<i4",
    "uint": "<u4",
    "float": "<f4",
    "double": "<f8",
}
# PLY also names each type as NumPy does, such as "uint8".
_TYPE_NAMES = {name: name for name in _TYPES} | {np.dtype(t).name: n for n, t in _TYPES.items()}
_FACE_LIST = "vertex_indices"
_CORNERS = {"tri": 3, "quad": 4}

# The type and the values of each property, by name.
_Channels = dict[str, tuple[str, NDArray[Any]]]


def _escaped(text: str) -> str:
    """A header is printable ASCII, so any other character is written as Python would escape it."""
    return re.sub(r"[^ -~]", lambda match: match[0].encode("unicode_escape").decode(), text)


def _converted(key: str, data: Any, data_type: str) -> NDArray[Any]:
    """As a cast does, it rounds floats and drops the fractions of integers. Nothing overflows."""
    given = as_array(data)
    if given.dtype.kind not in "biufO":
        raise TypeError(f"the channel {key} must hold real numbers, not {given.dtype}")
    wide = given.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        values = wide.astype(_TYPES[data_type])
    if values.dtype.kind == "f":
        is_lost = np.isinf(values) & np.isfinite(wide)
    else:
        is_lost = values != np.trunc(wide)
    if is_lost.any():
        raise ValueError(
            f"the channel {key} is a {data_type}, which cannot hold {given[is_lost][0]}"
        )
    return values


def _channels(count: int, data_type: str, columns: dict[str, Any]) -> _Channels:
    if data_type not in _TYPE_NAMES:
        # Taichi's programs carry on after this mistake.
        problem = f"its type must be one of {', '.join(_TYPES)}, not {data_type!r}"
        warnings.warn(f"the channel {', '.join(columns)} is left out: {problem}", stacklevel=3)
        return {}
    channels, data_type = {}, _TYPE_NAMES[data_type]
    for key, data in columns.items():
        if not key:
            raise ValueError("a channel needs a name")
        values = _converted(key, data, data_type)
        if values.size == count:
            channels[key] = data_type, values.ravel()
        elif values.ndim == 2 and len(values) == count:
            channels |= {f"{key}_{k + 1}": (data_type, v) for k, v in enumerate(values.T)}
        else:
            raise ValueError(f"the channel {key} needs {count} values, not shape {values.shape}")
    return channels


def _properties(channels: _Channels) -> list[str]:
    words = {key: _escaped(key).replace(" ", r"\x20") for key in channels}
    return [f"property {data_type} {words[key]}" for key, (data_type, _) in channels.items()]


def _table(columns: list[NDArray[Any]], binary: bool) -> bytes:
    records = np.rec.fromarrays(columns)
    if binary:
        return records.tobytes()
    # These many digits give back the same float.
    formats = [{"f": "%.9g", "d": "%.17g"}.get(column.dtype.char, "%d") for column in columns]
    text = io.BytesIO()
    np.savetxt(text, records, formats)
    return text.getvalue()


def _numbered(path: str | os.PathLike[str], number: int) -> str:
    return f"{os.fspath(path).removesuffix('.ply')}_{number:06d}.ply"


class PLYWriter:
    """Collects the channels of one mesh. Adding a channel again replaces it."""

    def __init__(
        self,
        num_vertices: int,
        num_faces: int = 0,
        face_type: str = "tri",
        comment: str = "created by PLYWriter",
    ) -> None:
        if num_vertices < 1 or num_faces < 0:
            raise ValueError(f"a mesh cannot have {num_vertices} vertices and {num_faces} faces")
        if face_type not in _CORNERS:
            raise ValueError(f"face_type must be 'tri' or 'quad', not {face_type!r}")
        self.num_vertices, self.num_faces = num_vertices, num_faces
        self.face_type, self.comment = face_type, comment
        self._vertex_channels: _Channels = {}
        self._face_channels: _Channels = {}
        self._faces: NDArray[Any] | None = None

    def _add_to_vertices(self, data_type: str, **columns: Any) -> None:
        self._vertex_channels |= _channels(self.num_vertices, data_type, columns)

    def add_vertex_channel(self, key: str, data_type: str, data: Any) -> None:
        """Adds a value for each vertex. The columns of a 2-D array become key_1, key_2..."""
        self._vertex_channels |= _channels(self.num_vertices, data_type, {key: data})

    def add_vertex_pos(self, x: Any, y: Any, z: Any) -> None:
        """Gives the vertices their positions, from an array for each coordinate."""
        self._add_to_vertices("float", x=x, y=y, z=z)

    def add_vertex_normal(self, nx: Any, ny: Any, nz: Any) -> None:
        """Gives the vertices their normals, from an array for each coordinate."""
        self._add_to_vertices("float", nx=nx, ny=ny, nz=nz)

    def add_vertex_vel(self, vx: Any, vy: Any, vz: Any) -> None:
        """Gives the vertices their velocities, from an array for each coordinate."""
        self._add_to_vertices("float", vx=vx, vy=vy, vz=vz)

    def add_vertex_color(self, r: Any, g: Any, b: Any) -> None:
        """Gives the vertices their colours, as the float channels red, green and blue."""
        self._add_to_vertices("float", red=r, green=g, blue=b)

    def add_vertex_alpha(self, alpha: Any) -> None:
        """Gives the vertices their opacities, as the float channel Alpha."""
        self._add_to_vertices("float", Alpha=alpha)

    def add_vertex_rgba(self, r: Any, g: Any, b: Any, a: Any) -> None:
        """Does both `add_vertex_color` and `add_vertex_alpha`."""
        self._add_to_vertices("float", red=r, green=g, blue=b, Alpha=a)

    def add_vertex_id(self) -> None:
        """Numbers the vertices from 0, in the channel id."""
        self._add_to_vertices("int", id=np.arange(self.num_vertices))

    def add_vertex_piece(self, piece: Any) -> None:
        """Gives each vertex the number of the piece that it belongs to."""
        self._add_to_vertices("int", piece=piece)

    def add_faces(self, indices: Any) -> None:
        """Sets the vertices of every face, three or four each."""
        array, corners = as_array(indices), _CORNERS[self.face_type]
        if array.size != self.num_faces * corners:
            raise ValueError(f"the faces need {self.num_faces * corners} indices, not {array.size}")
        if array.size and not 0 <= array.min() <= array.max() < self.num_vertices:
            raise ValueError(f"a vertex index must be from 0 to {self.num_vertices - 1}")
        if (array % 1).any():
            raise ValueError("a vertex index must be a whole number")
        self._faces = array.astype("<i4").reshape(self.num_faces, corners)

    def add_face_channel(self, key: str, data_type: str, data: Any) -> None:
        """Adds a named value to each face, as `add_vertex_channel` does to each vertex."""
        if key == _FACE_LIST:
            raise ValueError(f"{key} is the name of the faces' own vertices, which add_faces sets")
        self._face_channels |= _channels(self.num_faces, data_type, {key: data})

    def add_face_id(self) -> None:
        """Numbers the faces from 0, in the channel id."""
        self.add_face_channel("id", "int", np.arange(self.num_faces))

    def add_face_piece(self, piece: Any) -> None:
        """Gives each face the number of the piece that it belongs to."""
        self.add_face_channel("piece", "int", piece)

    def _contents(self, binary: bool) -> bytes:
        if not self._vertex_channels.keys() >= {"x", "y", "z"}:
            raise ValueError("the vertices have no positions; call add_vertex_pos")
        header = ["ply", f"format {'binary_little_endian' if binary else 'ascii'} 1.0"]
        header += [f"comment {_escaped(line)}" for line in self.comment.splitlines()]
        header += [f"element vertex {self.num_vertices}", *_properties(self._vertex_channels)]
        body = _table([values for _, values in self._vertex_channels.values()], binary)
        if self.num_faces:
            if self._faces is None:
                raise ValueError("the faces have no vertices; call add_faces")
            header += [f"element face {self.num_faces}", f"property list uchar int {_FACE_LIST}"]
            header += _properties(self._face_channels)
            columns = [np.full(self.num_faces, self._faces.shape[1], np.uint8), *self._faces.T]
            body += _table(columns + [v for _, v in self._face_channels.values()], binary)
        return "\n".join([*header, "end_header\n"]).encode("ascii") + body

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a binary PLY file."""
        Path(path).write_bytes(self._contents(binary=True))

    def export_ascii(self, path: str | os.PathLike[str]) -> None:
        """Writes a PLY file as text."""
        Path(path).write_bytes(self._contents(binary=False))

    def export_frame(self, series_num: int, path: str | os.PathLike[str]) -> None:
        """Writes one file of a series: frame 2 of "mesh.ply" is "mesh_000002.ply"."""
        self.export(_numbered(path, series_num))

    def export_frame_ascii(self, series_num: int, path: str | os.PathLike[str]) -> None:
        """As `export_frame`, but writes text."""
        self.export_ascii(_numbered(path, series_num))
