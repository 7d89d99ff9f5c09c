"""Copies a frame's arrays into GPU memory that is reused from frame to frame."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 256  # bytes; enough for uniforms on every device
_SMALLEST_BLOCK = 2**20
_IDLE_FRAMES = 60  # after which a block is freed; a texture goes after one


@dataclasses.dataclass
class _Block:
    buffer: Any
    used: int = 0
    idle_frames: int = 0


@dataclasses.dataclass
class _Texture:
    texture: Any
    view: Any
    is_used: bool = False


class Uploads:
    """Hands out pieces of a few large buffers. An array that several draws share is sent once."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._blocks: list[_Block] = []
        self._textures: list[_Texture] = []
        # Holding each array keeps its id from being given to another.
        self._sent: dict[int, tuple[NDArray[Any], Any]] = {}

    def end_frame(self) -> None:
        for block in self._blocks:
            block.idle_frames = 0 if block.used else block.idle_frames + 1
            block.used = 0
        self._blocks = [block for block in self._blocks if block.idle_frames < _IDLE_FRAMES]
        self._textures = [texture for texture in self._textures if texture.is_used]
        for texture in self._textures:
            texture.is_used = False
        self._sent.clear()

    def _block_with_room(self, size: int) -> _Block:
        for block in self._blocks:
            if block.used + size <= block.buffer.size:
                return block
        largest = self._device.limits["max-buffer-size"] // _ALIGNMENT * _ALIGNMENT
        if size > largest:
            raise MemoryError(
                f"an array of {size} bytes exceeds the {largest} that this GPU can draw at once; "
                "draw it in several parts"
            )
        # Doubling bounds what an array that grows each frame leaves behind.
        capacity = min(max(1 << size.bit_length(), _SMALLEST_BLOCK), largest)
        usage = "VERTEX|INDEX|UNIFORM|COPY_DST"
        self._blocks.append(_Block(self._device.create_buffer(size=capacity, usage=usage)))
        return self._blocks[-1]

    def array(self, values: NDArray[Any]) -> tuple[Any, int, int]:
        """The buffer that now holds the values, and their offset and size in bytes."""
        if id(values) not in self._sent:
            room = -(-values.nbytes // _ALIGNMENT) * _ALIGNMENT
            block = self._block_with_room(room)
            self._device.queue.write_buffer(block.buffer, block.used, values)
            self._sent[id(values)] = values, (block.buffer, block.used, values.nbytes)
            block.used += room
        place: tuple[Any, int, int] = self._sent[id(values)][1]
        return place

    def _free_texture(self, size: tuple[int, int, int]) -> _Texture:
        for entry in self._textures:
            if not entry.is_used and tuple(entry.texture.size) == size:
                return entry
        texture = self._device.create_texture(
            size=size, format="rgba8unorm", usage="TEXTURE_BINDING|COPY_DST"
        )
        self._textures.append(_Texture(texture, texture.create_view()))
        return self._textures[-1]

    def texture(self, rows: NDArray[np.uint8]) -> Any:
        """The view of a texture that now holds these rows of RGBA."""
        if id(rows) not in self._sent:
            size = rows.shape[1], rows.shape[0], 1
            entry = self._free_texture(size)
            entry.is_used = True
            layout = {"bytes_per_row": 4 * rows.shape[1]}
            self._device.queue.write_texture({"texture": entry.texture}, rows, layout, size)
            self._sent[id(rows)] = rows, entry.view
        return self._sent[id(rows)][1]
