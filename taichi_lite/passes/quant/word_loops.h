// Turns a parallel loop over the elements of quant arrays into one over their words.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/ir/packed_field.h"

namespace taichi_lite::passes {

// Word `w` of a loop's axis has the indices from `first + count * w` on.
struct WordAxis {
  std::int64_t count = 1;
  std::int64_t first = 0;
};

// The component of a quant array that a node accesses, or null.
const ir::PackedField::Component* array_accessed(const ir::Kernel& kernel, const ir::Node& node);

enum class Following : std::uint8_t { writes, any_access };

// For each axis of the task's loop, the words of its sparse domain, or else of the first quant
// array that it accesses at a constant distance from the loop's index. Empty if there are none.
std::vector<WordAxis> find_word_axes(const ir::Kernel& kernel, const ir::Task& task,
                                     Following following);

// The part of one axis that an iteration of the loop over words has.
struct WordSpan {
  ir::Value word;   // the new loop's index
  ir::Value first;  // the old loop's index at the start of the word
  // The positions in the word that lie within the old loop's bounds. Each is null if no word
  // reaches past that bound. Indices would not do, since those of the last word may overflow.
  ir::Value begin = nullptr;
  ir::Value end = nullptr;
};

// Builds the loop that takes the place of `loop`, whose bounds are `bounds` in the new graph.
void emit_word_loop(ir::Kernel& kernel, ir::GraphBuilder& builder, const ir::Node& loop,
                    std::vector<ir::Bounds> bounds, const std::vector<WordAxis>& axes,
                    const std::function<void(const std::vector<WordSpan>&)>& body);

// Gives each iteration all the elements of a word, so that it needs no atomic to write them.
//
//   Before               After
//   for i in x:          for w in range(n // 32):
//       x[i] = f(i)          for k in range(32):
//                                x[32 * w + k] = f(32 * w + k)
void group_words(ir::Kernel& kernel, ir::Task& task);

}  // namespace taichi_lite::passes
