// Builds the code that deactivates cells and appends to lists.
#pragma once

#include <optional>

#include "taichi_lite/passes/sparse/tree_walker.h"

namespace taichi_lite::passes {

// For a list, `cell` is its head's. `inactive_mark` is what a mask then holds.
void deactivate(TreeWalker& walker, int node, const TreeCell& cell, std::uint8_t inactive_mark);
// Zeroes all that a cell of a bitmasked node holds, and releases the blocks below it.
void zero_masked_cell(TreeWalker& walker, int number, ir::Value position);

// Gives the i32 index of the new cell, or the list's greatest length if it has no room. `is_alone`
// says whether one thread runs the loop, where that is known only at its launch.
ir::Value append(TreeWalker& walker, int list, const TreeCell& head,
                 std::optional<ir::Value> is_alone);

}  // namespace taichi_lite::passes
