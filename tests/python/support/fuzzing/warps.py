"""What each operation on a warp gives, in plain Python.

A function takes the values of the threads that are there, by their lanes, then one thread's lane
and its amount. In a call's source, `v` is an i32, `c` the same in any type, and `a` the amount.
"""

import functools
import math
import operator

import numpy as np


def mask_of(lanes):
    return sum(1 << lane for lane in lanes)


def shuffled(values, own, source):
    return values.get(source, 0) if 0 <= source < 32 else values[own]


def up_to(values, end):
    return [value for lane, value in values.items() if lane < end]


def xor_of(values):
    return functools.reduce(operator.xor, values, 0)


OPS = [
    ("subgroup.shuffle({c}, {a})", shuffled),
    ("subgroup.shuffle_up({c}, {a})", lambda v, own, a: shuffled(v, own, own - a)),
    ("subgroup.shuffle_down({c}, {a})", lambda v, own, a: shuffled(v, own, own + a)),
    ("subgroup.shuffle_xor({c}, {a})", lambda v, own, a: shuffled(v, own, own ^ a)),
    ("subgroup.broadcast_first({c})", lambda v, own, a: v[min(v)]),
    ("subgroup.elect()", lambda v, own, a: own == min(v)),
    ("subgroup.all_equal({c} > 2)", lambda v, own, a: len({x > 2 for x in v.values()}) == 1),
    ("subgroup.all_true({v})", lambda v, own, a: all(v.values())),
    ("subgroup.any_true({v} > 2)", lambda v, own, a: max(v.values()) > 2),
    ("subgroup.reduce_add({c})", lambda v, own, a: sum(v.values())),
    ("subgroup.reduce_min({c})", lambda v, own, a: min(v.values())),
    ("subgroup.reduce_xor({v})", lambda v, own, a: xor_of(v.values())),
    ("subgroup.inclusive_add({c})", lambda v, own, a: sum(up_to(v, own + 1))),
    ("subgroup.inclusive_max({c})", lambda v, own, a: max(up_to(v, own + 1))),
    ("subgroup.exclusive_add({c})", lambda v, own, a: sum(up_to(v, own))),
    ("subgroup.exclusive_mul({v})", lambda v, own, a: math.prod(up_to(v, own)) % 2**32),
    ("warp.active_mask()", lambda v, own, a: mask_of(v)),
    ("warp.ballot({v})", lambda v, own, a: mask_of(lane for lane in v if v[lane])),
    (
        "warp.match_any(warp.active_mask(), {c})",
        lambda v, own, a: mask_of(lane for lane in v if v[lane] == v[own]),
    ),
    (
        "warp.match_all(warp.active_mask(), {v} // 3)",
        lambda v, own, a: mask_of(v) * (len({x // 3 for x in v.values()}) == 1),
    ),
    (
        "warp.shfl_down_f32(warp.active_mask(), {v}, {a})",
        lambda v, own, a: shuffled(v, own, own + a),
    ),
]


def in_each_warp(apply, values, amounts, here):
    results = np.zeros(len(values), int)
    for first in range(0, len(values), 32):
        lanes = map(int, np.flatnonzero(here[first : first + 32]))
        present = {lane: int(values[first + lane]) for lane in lanes}
        for lane in present:
            results[first + lane] = apply(present, lane, int(amounts[first + lane]))
    return results
