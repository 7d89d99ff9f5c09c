"""Times launches, graphs, transfers and prefix sums on a GPU, beside PyTorch's nearest call.

It needs PyTorch for CUDA. A wrong answer makes the exit status 1.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import taichi_lite as ti
from measure import Timer, Torch
from taichi_lite import _runtime

Floats: Any = ti.types.ndarray(ti.f32, 1)
# What is timed, our step, PyTorch's, and a test of our result.
Row = tuple[str, Callable[[], object], Callable[[], object], Callable[[], bool]]


@ti.kernel
def add_one(x: Floats, y: Floats) -> None:
    for i in x:
        y[i] = x[i] + 1


def launches(torch: Any, device: str) -> Iterator[Row]:
    x, y = ti.ndarray(ti.f32, 1000), ti.ndarray(ti.f32, 1000)
    a, b, c = (torch.zeros(1000, device=device) for _ in range(3))

    def theirs() -> None:
        torch.add(a, 1, out=c)

    yield "launch on ndarrays", lambda: add_one(x, y), theirs, lambda: y[999] == 1
    yield "launch on tensors", lambda: add_one(a, b), theirs, lambda: b[999] == 1

    builder = ti.graph.GraphBuilder()
    names = [ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, ti.f32, ndim=1) for name in "xy"]
    for _ in range(50):
        builder.dispatch(add_one, *names)
    graph, z = builder.compile(), ti.ndarray(ti.f32, 1000)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.cuda.graph(captured):
        for _ in range(50):
            theirs()
    arguments = {"x": x, "y": z}
    yield "graph of 50 launches", lambda: graph.run(arguments), captured.replay, lambda: z[9] == 1


def transfers(torch: Any, device: str) -> Iterator[Row]:
    count = 1 << 22
    member = ti.Struct.field({"x": ti.math.vec3, "v": ti.math.vec3}, count).get_member_field("x")
    tensor, structs = torch.rand(count, 3, device=device), torch.zeros(count, 6, device=device)
    theirs = structs[:, :3]

    def is_equal() -> bool:
        return bool(torch.equal(member.to_torch(device), theirs))

    yield "from_torch", lambda: member.from_torch(tensor), lambda: theirs.copy_(tensor), is_equal
    yield "to_torch", lambda: member.to_torch(device), theirs.contiguous, is_equal
    yield "fill", lambda: member.fill(0.5), lambda: theirs.fill_(0.5), is_equal


def prefix_sum(torch: Any, device: str) -> Iterator[Row]:
    count = 1 << 24
    field, executor = ti.field(ti.i32, count), ti.algorithms.PrefixSumExecutor(count)
    tensor = torch.zeros(count, dtype=torch.int32, device=device)

    def is_right() -> bool:
        field.fill(1)
        executor.run(field)
        return bool(torch.equal(field.to_torch(device), torch.arange(count, device=device) + 1))

    yield "prefix sum", lambda: executor.run(field), lambda: tensor.cumsum_(0), is_right


def main() -> int:
    ti.init(arch=ti.cuda, enable_fallback=False)
    torch = Torch.find("cuda") or sys.exit("error: needs PyTorch for CUDA")
    timer = Timer(samples=7, steps=100)
    print(f"device: {_runtime.current().core.device_name}")
    print(f"{'microseconds':24}{'ours':>10}{'PyTorch':>10}")
    status = 0
    for rows in (launches, transfers, prefix_sum):
        for name, ours, theirs, is_right in rows(torch.module, torch.device):
            times = [f"{1e6 * timer.seconds(step, torch.wait):.1f}" for step in (ours, theirs)]
            if not is_right():
                times[0], status = "WRONG", 1
            print(f"{name:24}{times[0]:>10}{times[1]:>10}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
