// Reads and writes a scalar of a local buffer, in passes that run after `lower_layout`.
#pragma once

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

inline ir::Value local_base(ir::GraphBuilder& builder, int buffer) {
  return builder.leaf(ir::Op::local_base, ir::Type::pointer(),
                      {.subject = ir::Subject::buffer(buffer)});
}

inline ir::Value read_local(ir::GraphBuilder& builder, const ir::Kernel& kernel, int buffer,
                            ir::Value offset) {
  return builder.read({local_base(builder, buffer), offset}, builder.boolean(true),
                      {.subject = ir::Subject::buffer(buffer)},
                      ir::Type::of(kernel.buffer(buffer).dtype))[0];
}

inline void write_local(ir::GraphBuilder& builder, int buffer, ir::Value offset, ir::Value value) {
  builder.write({local_base(builder, buffer), offset}, builder.boolean(true),
                {.subject = ir::Subject::buffer(buffer)}, ir::Values{value});
}

}  // namespace taichi_lite::passes
