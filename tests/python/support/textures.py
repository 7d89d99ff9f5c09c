"""What textures compute, in NumPy."""

import itertools
import re

import numpy as np

import taichi_lite as ti

FORMATS = [fmt for fmt in ti.Format if not fmt.name.startswith(("unknown", "depth"))]


def channel_count(fmt):
    return len(re.match("[rgba]+", fmt.name)[0])


def rounded(fmt, values):
    """What a texture of this format holds for f32 values with the channels last."""
    bits, kind = re.search(r"(\d+)(.*)", fmt.name).groups()
    bits, values = int(bits), np.asarray(values, np.float32)[..., : channel_count(fmt)]
    if kind == "f":
        limit = np.finfo(f"f{bits // 8}").max
        held = np.where(np.isfinite(values), np.clip(values, -limit, limit), values)
        return held.astype(f"f{bits // 8}").astype(np.float32)
    numbers = np.where(np.isnan(values), 0, values)
    if kind in ("u", "i"):
        limits = np.iinfo(f"{kind}{bits // 8}")
        return np.trunc(np.clip(numbers.astype(float), limits.min, limits.max)).astype(np.float32)
    steps, shares = 2**bits - 1, np.clip(numbers, 0, 1)
    held = np.rint(shares * np.float32(steps)).astype(float) / steps
    if kind == "srgb":
        light = shares[..., :3].astype(float)
        code = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        held[..., :3] = from_srgb(np.rint(255 * code) / 255)
    return held.astype(np.float32)


def from_srgb(code):
    return np.where(code < 0.04045, code / 12.92, ((code + 0.055) / 1.055) ** 2.4)


def padded(values):
    """With all four channels."""
    whole = np.zeros((*values.shape[:-1], 4))
    whole[..., 3] = 1
    whole[..., : values.shape[-1]] = values
    return whole


def fetched(texels, indices):
    inside = ((indices >= 0) & (indices < texels.shape[:-1])).all(axis=-1, keepdims=True)
    safe = np.where(inside, indices, 0)
    return padded(np.where(inside, texels[tuple(np.moveaxis(safe, -1, 0))], 0))


def sampled(texels, coordinates):
    shape = np.array(texels.shape[:-1])
    position = coordinates.astype(float) * shape - 0.5
    below = np.floor(position)
    total = 0
    for corner in itertools.product((0, 1), repeat=len(shape)):
        weight = np.where(corner, position - below, 1 - position + below).prod(-1, keepdims=True)
        total = total + weight * fetched(texels, (below + corner).astype(np.int64) % shape)
    return total
