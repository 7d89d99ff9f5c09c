// A recursive function as it was traced.
#pragma once

#include <span>
#include <string>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::frontend {

// The region's arguments are the parameters, and its yields the results. It is part of no graph's
// tree, and may use the values and variables that the outermost call can see.
struct Definition {
  std::string name;
  ir::Region body;
};

// All the functions that one outermost call can reach. It calls the first.
using Definitions = std::span<const Definition>;

// Orders values alike in every run, as their addresses would not.
struct ByNumber {
  bool operator()(ir::Value left, ir::Value right) const { return left->id < right->id; }
};

// The position of a `call` node's function among those.
inline int callee_of(const ir::Node& call) { return static_cast<int>(call.immediate); }

}  // namespace taichi_lite::frontend
