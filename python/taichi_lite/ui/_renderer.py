"""Renders a frame into textures, and reads them back.

Every frame is rendered offscreen, so a window, a notebook, a file and a film get the same pixels.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_lite.ui import _conversions, _pipelines
from taichi_lite.ui._device import device
from taichi_lite.ui._draws import CANVAS, Draw, Frame, View
from taichi_lite.ui._exclusive import exclusive
from taichi_lite.ui._uploads import Uploads

_ROW_ALIGNMENT = 64  # pixels; a texture is copied out in rows of a multiple of 256 bytes


def check_size(size: tuple[int, ...], what: str) -> None:
    most = device().limits["max-texture-dimension-2d"]
    if max(size) > most:
        raise ValueError(f"{what} of {size[0]} x {size[1]} exceeds this GPU's {most} pixels a side")


class _Target:
    """A texture of 4 bytes a pixel that is rendered into."""

    def __init__(self, size: tuple[int, int], kind: str) -> None:
        self._texture = device().create_texture(
            size=(*size, 1), format=kind, usage="RENDER_ATTACHMENT|COPY_SRC"
        )
        self.view = self._texture.create_view()
        self._shape = size[1], -(-size[0] // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        self._width = size[0]
        self._staging: Any = None
        self._pixels = np.empty(self._shape, np.uint32)
        self.is_read = False

    def take_over(self) -> NDArray[np.uint32]:
        """The rows that `read` will give for this frame, for the caller to fill."""
        self.is_read = True
        return self._pixels[:, : self._width]

    @exclusive()
    def read(self) -> NDArray[np.uint32]:
        """Rows from the top. The next frame overwrites them."""
        if not self.is_read:
            # Submitting work on a buffer that is still mapped aborts the process. So it is put
            # back only at the end, and after an exception the next read makes another.
            staging, self._staging = self._staging, None
            if staging is None:
                staging = device().create_buffer(
                    size=self._pixels.nbytes, usage="MAP_READ|COPY_DST"
                )
            encoder = device().create_command_encoder()
            destination = {"buffer": staging, "bytes_per_row": 4 * self._shape[1]}
            encoder.copy_texture_to_buffer(
                {"texture": self._texture}, destination, self._texture.size
            )
            device().queue.submit([encoder.finish()])
            staging.map_sync("READ")
            mapped = staging.read_mapped(copy=False)
            self._pixels.ravel()[:] = np.frombuffer(mapped, np.uint32)
            staging.unmap()
            self._staging, self.is_read = staging, True
        return self._pixels[:, : self._width]


class Renderer:
    def __init__(self, size: tuple[int, int]) -> None:
        self._device = device()
        self._uploads = Uploads(self._device)
        self._sampler = self._device.create_sampler(mag_filter="linear", min_filter="linear")
        self._resize(size)

    def _resize(self, size: tuple[int, int]) -> None:
        check_size(size, "a window")
        self.colours = _Target(size, _pipelines.COLOUR_FORMAT)
        self.depths = _Target(size, _pipelines.DEPTH_FORMAT)
        self.size = size

    def render(self, frame: Frame) -> None:
        if frame.size != self.size:
            self._resize(frame.size)
        self.colours.is_read = self.depths.is_read = False
        draws = frame.visible_draws()
        last = draws[-1][0] if draws else None
        if last and all(view is CANVAS for _, view in draws) and self._fills_window(last):
            # Many programs show nothing but an image, which need not go to the GPU and back.
            assert last.texture is not None
            _conversions.to_bgra_rows(self.colours.take_over(), last.texture.view(np.uint32))
            self.depths.take_over().fill(0)
        else:
            self._submit(frame.background, draws)

    def _fills_window(self, draw: Draw) -> bool:
        """Whether it is an image with one pixel for each of the window's."""
        is_image = draw.shader == "image"
        return is_image and draw.texture is not None and draw.texture.shape[:2] == self.size

    @exclusive()
    def _submit(self, background: tuple[float, ...], draws: list[tuple[Draw, View]]) -> None:
        encoder = device().create_command_encoder()
        render_pass = encoder.begin_render_pass(
            color_attachments=[
                {
                    "view": self.colours.view,
                    "clear_value": (*background, 1),
                    "load_op": "clear",
                    "store_op": "store",
                }
            ],
            depth_stencil_attachment={
                "view": self.depths.view,
                "depth_clear_value": 0,
                "depth_load_op": "clear",
                "depth_store_op": "store",
            },
        )
        try:
            bindings: dict[View, Any] = {}
            for draw, view in draws:
                if view not in bindings:
                    bindings[view] = self._bind_view(view)
                if self._set_clip(render_pass, draw):
                    render_pass.set_bind_group(0, bindings[view])
                    self._encode(render_pass, draw, view)
            render_pass.end()
            device().queue.submit([encoder.finish()])
        finally:
            self._uploads.end_frame()

    def _bind_view(self, view: View) -> Any:
        buffer, offset, size = self._uploads.array(view.uniforms(self.size))
        entry = {"binding": 0, "resource": {"buffer": buffer, "offset": offset, "size": size}}
        return self._device.create_bind_group(layout=_pipelines.view_layout(), entries=[entry])

    def _bind_texture(self, rows: NDArray[np.uint8]) -> Any:
        entries = [
            {"binding": 0, "resource": self._uploads.texture(rows)},
            {"binding": 1, "resource": self._sampler},
        ]
        return self._device.create_bind_group(layout=_pipelines.texture_layout(), entries=entries)

    def _set_clip(self, render_pass: Any, draw: Draw) -> bool:
        """Says whether any of the window is left. Only panels clip, and they are drawn last."""
        if draw.clip is None:
            return True
        left, top = (max(math.floor(edge), 0) for edge in draw.clip[:2])
        right, bottom = map(min, map(math.floor, draw.clip[2:]), self.size)
        if right <= left or bottom <= top:
            return False
        render_pass.set_scissor_rect(left, top, right - left, bottom - top)
        return True

    def _encode(self, render_pass: Any, draw: Draw, view: View) -> None:
        switches = {}
        if draw.texture is not None:
            render_pass.set_bind_group(1, self._bind_texture(draw.texture))
            switches["FITS_WINDOW"] = self._fills_window(draw)
        render_pass.set_pipeline(_pipelines.pipeline(draw, view, **switches))
        for slot, values in enumerate(draw.per_vertex + draw.per_instance):
            render_pass.set_vertex_buffer(slot, *self._uploads.array(values))
        if draw.indices is None:
            render_pass.draw(draw.vertex_count, draw.instance_count)
        else:
            buffer, offset, size = self._uploads.array(draw.indices)
            render_pass.set_index_buffer(buffer, "uint32", offset, size)
            render_pass.draw_indexed(draw.vertex_count, draw.instance_count)
