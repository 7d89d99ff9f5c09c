// Restates each access to a quantised field as one to a member of a word.
//
//   Before               After
//   x[32 * w + k] = 1    X[w][k] = 1       a quant array
//   v[i][2] += 1.5       V[i][3] += 1.5    bitpacked fields, with `v` after another member
//
// All that touches a word then has one buffer and one index, so the analyses of ordinary fields can
// tell whether two iterations meet in it.
#pragma once

#include <map>
#include <memory>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::passes {

struct WordsOfMembers {
  int buffer = 0;
  const quant::Word* word = nullptr;
};

// The graph is no valid part of the kernel. Its accesses to members have a buffer number that
// `words` has and the kernel lacks, the member's position as their component, and its compute type.
struct MemberGraph {
  std::shared_ptr<const ir::Graph> graph;
  std::map<int, WordsOfMembers> words;
};

MemberGraph find_members(const ir::Kernel& kernel, const ir::Graph& graph);

}  // namespace taichi_lite::passes
