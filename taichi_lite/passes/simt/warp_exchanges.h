// Writes an exchange among some threads of a warp as exchanges in which all 32 take part.
#pragma once

#include <functional>

#include "taichi_lite/ir/threads.h"

namespace taichi_lite::passes {

// The mask of the warp's threads in which the condition holds.
ir::Scalar threads_where(ir::Scalar condition);

// Builds what a node of another graph gives among the threads in which `active` holds. `mapped`
// finds its operands in this graph.
ir::Value exchange_in_whole_warp(const ir::Node& node, ir::Scalar active,
                                 const std::function<ir::Value(ir::Value)>& mapped);

}  // namespace taichi_lite::passes
