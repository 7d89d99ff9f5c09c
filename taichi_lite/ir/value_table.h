// The pure nodes of a graph that is being built, by what they compute.
#pragma once

#include <cstdint>
#include <vector>

#include "taichi_lite/ir/node.h"

namespace taichi_lite::ir {

// Every pass enters every node, so this is one array. A set that allocates each entry takes half of
// the time that a long kernel compiles for.
class ValueTable {
 public:
  // The entry for the node's op, type, operands and attributes. A new entry holds the node itself.
  // The reference lasts until the next call.
  Value& entry_for(Value node);

 private:
  struct Entry {
    std::uint64_t hash = 0;
    Value node = nullptr;
  };

  void grow();

  std::vector<Entry> entries_;  // a power of two of them, and at most half in use
  std::size_t used_ = 0;
};

}  // namespace taichi_lite::ir
