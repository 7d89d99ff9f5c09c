"""`./run fuzz` sets FUZZ_SEEDS and FUZZ_EVERYWHERE for a longer run."""

import os
from pathlib import Path

import pytest

import taichi_lite as ti
from fuzzing.compare import check, expected_arrays
from fuzzing.programs import Program

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:60").split(":")))
CPU_CHOICES = [
    {"cpu_lanes": 1},
    {"cpu_lanes": 8, "cpu_max_num_threads": 1},
    {"cpu_lanes": 4, "cpu_target": "x86-64"},
    {"cpu_lanes": 16},
    {"cpu_lanes": 2, "cpu_target": "x86-64-v2"},
    {"cpu_lanes": 32},
]


if "avx512vl" in Path("/proc/cpuinfo").read_text():
    CPU_CHOICES.append({"cpu_lanes": 16, "cpu_target": "x86-64-v4"})


def cpu_choices(seed):
    if os.environ.get("FUZZ_EVERYWHERE"):
        return [{}, *CPU_CHOICES]
    return [{"cpu_lanes": 8}, CPU_CHOICES[seed % len(CPU_CHOICES)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_agrees_with_python(seed, init, arch):
    program = Program(seed)
    expected = expected_arrays(program)
    for options in cpu_choices(seed) if arch == ti.cpu else [{}]:
        init(fast_math=False, debug=program.debug, **options)
        check(program, expected)
