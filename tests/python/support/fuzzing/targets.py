"""Which seeds run, and on what. `./run fuzz` sets FUZZ_SEEDS and FUZZ_EVERYWHERE."""

import os
import random
from pathlib import Path

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:60").split(":")))
FLAGS = Path("/proc/cpuinfo").read_text().split()
SIMPLEST = {"cpu_lanes": 1, "cpu_max_num_threads": 1}


def vector_choices(seed):
    """Each instruction set that the CPU has, at a width that varies with the seed."""
    sets = [(["x86-64", "x86-64-v2"][seed % 2], [4, 4, 2, 8, 4])]
    if "avx2" in FLAGS:
        widest = "x86-64-v3" if "avx512vl" in FLAGS else "native"
        sets.append((["x86-64-v3", widest][seed // 2 % 2], [8, 0, 8, 16, 8, 4, 32]))
    if "avx512vl" in FLAGS:
        sets.append((["x86-64-v4", "native"][seed // 2 % 2], [16, 0, 16, 8, 16, 32, 16, 4, 16]))
    return [
        {"cpu_target": target, "cpu_lanes": widths[seed % len(widths)], "cpu_max_num_threads": 3}
        for target, widths in sets
    ]


def cpu_choices(seed):
    choices = vector_choices(seed)
    return [
        SIMPLEST,
        *(choices if os.environ.get("FUZZ_EVERYWHERE") else [choices[seed % len(choices)]]),
    ]


def nest_choices(seed):
    """The host's own target, and then another or one lane. Most leave the lanes to the compiler,
    since only then does it reorder a nest."""
    rng = random.Random(seed)
    others = [
        each | {"cpu_lanes": rng.choice([0, 0, 0, each["cpu_lanes"]])}
        for each in vector_choices(seed)
    ]
    others.append({"cpu_lanes": 1})
    chosen = (
        others
        if os.environ.get("FUZZ_EVERYWHERE")
        else rng.choices(others, [3] * (len(others) - 1) + [2])
    )
    return [each | {"cpu_max_num_threads": rng.choice([1, 2, 3, 7])} for each in [{}, *chosen]]
