"""Compiles a shader and its fixed state once for each way that draws use it."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from taichi_lite.ui._arguments import Floats
from taichi_lite.ui._device import device, is_software
from taichi_lite.ui._draws import Draw, View

COLOUR_FORMAT, DEPTH_FORMAT = "bgra8unorm", "depth32float"
_SHADERS = Path(__file__).with_name("_shaders")
_UNROLLED_LIGHTS = 4  # as in view.wgsl
_MOST_BAKED = 4  # sets of lights, each of which compiles the shaders again
_baked: set[str] = set()
_BLENDING = {
    "color": {"src_factor": "src-alpha", "dst_factor": "one-minus-src-alpha", "operation": "add"},
    "alpha": {"src_factor": "one", "dst_factor": "one-minus-src-alpha", "operation": "add"},
}


class _Input(NamedTuple):
    step_mode: str
    stride: int  # 0 repeats one value
    attributes: int
    components: int


def _input(values: Floats, step_mode: str) -> _Input:
    attributes, components = values.shape[1] if values.ndim == 3 else 1, values.shape[-1]
    stride = 0 if values.ndim == 1 else 4 * attributes * components
    return _Input(step_mode, stride, attributes, components)


@functools.cache
def view_layout() -> Any:
    entry = {"binding": 0, "visibility": "VERTEX|FRAGMENT", "buffer": {"type": "uniform"}}
    return device().create_bind_group_layout(entries=[entry])


@functools.cache
def texture_layout() -> Any:
    entries = [
        {"binding": 0, "visibility": "FRAGMENT", "texture": {"sample_type": "float"}},
        {"binding": 1, "visibility": "FRAGMENT", "sampler": {"type": "filtering"}},
    ]
    return device().create_bind_group_layout(entries=entries)


def _buffer_layouts(inputs: tuple[_Input, ...]) -> list[dict[str, object]]:
    layouts: list[dict[str, object]] = []
    location = 0
    for step_mode, stride, count, components in inputs:
        kind = "float32" if components == 1 else f"float32x{components}"
        attributes = [
            {"format": kind, "offset": 4 * components * k, "shader_location": location + k}
            for k in range(count)
        ]
        layouts.append({"array_stride": stride, "step_mode": step_mode, "attributes": attributes})
        location += count
    return layouts


@functools.cache
def _compile(
    shader: str,
    constants: tuple[tuple[str, object], ...],
    inputs: tuple[_Input, ...],
    topology: str,
    is_translucent: bool,
    is_textured: bool,
    has_depth: bool,
) -> Any:
    constants += (("TRANSLUCENT", is_translucent),)
    source = [f"const {name} = {str(value).lower()};" for name, value in constants]
    source += [(_SHADERS / f"{name}.wgsl").read_text() for name in ("view", shader)]
    module = device().create_shader_module(code="\n".join(source))
    groups = [view_layout(), texture_layout()] if is_textured else [view_layout()]
    target = {"format": COLOUR_FORMAT, "blend": _BLENDING if is_translucent else None}
    return device().create_render_pipeline(
        layout=device().create_pipeline_layout(bind_group_layouts=groups),
        vertex={"module": module, "entry_point": "vertex", "buffers": _buffer_layouts(inputs)},
        fragment={"module": module, "entry_point": "fragment", "targets": [target]},
        primitive={"topology": topology},
        # Depth is reversed: 1 at the near plane and 0 at the far one.
        depth_stencil={
            "format": DEPTH_FORMAT,
            "depth_write_enabled": has_depth,
            "depth_compare": "greater-equal" if has_depth else "always",
        },
    )


@functools.lru_cache(maxsize=4)
def _lights_as_source(view: View) -> str | None:
    """An array to compile in, if this view is among the first to light a scene in its own way.

    Reading the lights takes a software driver a fifth of its time for a mesh. Most programs never
    change them, and one that does soon goes over to a shader that reads them.
    """
    values = np.zeros((1 + 2 * _UNROLLED_LIGHTS, 3))
    given = np.vstack([view.ambient, *view.lights[:_UNROLLED_LIGHTS]])
    values[: len(given)] = given
    if not (is_software() and (np.abs(values) < 1e30).all()):
        return None
    source = f"array({', '.join(f'vec3f{tuple(row)}' for row in values.tolist())})"
    if len(_baked) < _MOST_BAKED:
        _baked.add(source)
    return source if source in _baked else None


def _light_constants(draw: Draw, view: View) -> tuple[tuple[str, object], ...]:
    count = min(len(view.lights), _UNROLLED_LIGHTS + 1) if draw.is_lit else 0
    baked = _lights_as_source(view) if draw.is_lit else None
    unused = f"array<vec3f, {1 + 2 * _UNROLLED_LIGHTS}>()"
    return ("LIGHTS", count), ("BAKED", baked is not None), ("BAKED_LIGHTS", baked or unused)


def pipeline(draw: Draw, view: View, **switches: bool) -> Any:
    inputs = [_input(values, "vertex") for values in draw.per_vertex]
    inputs += [_input(values, "instance") for values in draw.per_instance]
    return _compile(
        draw.shader,
        (*_light_constants(draw, view), *draw.switches, *switches.items()),
        tuple(inputs),
        draw.topology,
        draw.is_translucent,
        draw.texture is not None,
        view.has_depth,
    )
