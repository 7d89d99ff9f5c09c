"""Runs one PTX instruction on every combination of some values, one thread for each."""

import itertools

import numpy as np

KERNEL = """
.version 7.8
.target sm_90
.address_size 64
.visible .entry apply(.param .u64 rows) {{
  .reg .b64 row;
  .reg .b32 block, thread;
  .reg .pred p, q;
  {registers}
  ld.param.u64 row, [rows];
  mov.u32 block, %ctaid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, {threads}, thread;
  mad.wide.u32 row, thread, 40, row;
  {loads}
  {code};
  st.global.b{width} [row], d;
}}
"""


def apply(device, code, result, *sources):
    """Returns `d` of dtype `result`, and the columns that `code` saw as `a`, `b`, `c` and `e`.

    `code` also finds `a` in global memory at [row+8]. Full warps and single lanes take different
    paths through the simulator, so both run and must agree.
    """
    choices = np.array(list(itertools.product(*(range(len(source)) for source in sources))))
    columns = [source[choice] for source, choice in zip(sources, choices.T, strict=True)]
    dtypes = [np.dtype(result)] + [column.dtype for column in columns]
    widths = [8 * dtype.itemsize for dtype in dtypes]
    operands = list(enumerate(zip("dabce", widths, strict=False)))
    outcomes = []
    for threads in (39, 1):
        text = KERNEL.format(
            registers=" ".join(f".reg .b{width} {name};" for _, (name, width) in operands),
            loads=" ".join(
                f"ld.global.b{width} {name}, [row+{8 * slot}];"
                for slot, (name, width) in operands[1:]
            ),
            code=code,
            width=widths[0],
            threads=threads,
        )
        blocks = -(-len(choices) // threads)
        rows = np.zeros((blocks * threads, 5), np.uint64)
        for slot, column in enumerate(columns, 1):
            rows[: len(column), slot] = column.view(f"u{column.itemsize}")
        device.run(device.load(text, "apply"), rows, grid=(blocks,), block=(threads,))
        outcomes.append(rows[: len(choices), 0].astype(f"u{dtypes[0].itemsize}").view(result))
    np.testing.assert_array_equal(*outcomes)
    return outcomes[0], columns
