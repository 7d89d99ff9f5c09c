"""Saves a new module over copies of an old one, and stops each save one step later than the last.

usage: LD_PRELOAD=faulty_files.so python stopped_saves.py OLD FOLDER kill|fail
"""

import ctypes
import itertools
import os
import shutil
import sys

import taichi_lite as ti

old, folder, fault = sys.argv[1:]
faults = ctypes.CDLL(os.environ.pop("LD_PRELOAD"))
ti.init(arch=ti.cpu)
Body, Range = ti.types.struct(charge=ti.f32, mass=ti.f32), ti.types.struct(low=ti.f32, high=ti.f32)


@ti.kernel
def pull(p: Body, x: ti.types.ndarray(ti.f32, 1)) -> Range:
    return Range(x[0] - p.mass, x[0] + p.charge)


module = ti.aot.Module()
module.add_kernel(pull)
FINISHED, STOPPED = 0, 3
for step in itertools.count(1):
    directory = shutil.copytree(old, f"{folder}/{step:03}/forces")
    if (child := os.fork()) == 0:
        faults.stop_at(step, fault == "kill")
        try:
            module.save(directory)
        except ti.TaichiRuntimeError:
            print(directory, flush=True)
        os._exit(STOPPED if faults.has_stopped() else FINISHED)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == FINISHED:
        break
    assert status == (-9 if fault == "kill" else STOPPED), status
