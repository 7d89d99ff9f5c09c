#include "taichi_lite/analysis/list_matches.h"

#include <algorithm>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// The `code_size` from which testing one entry at a time is faster than working on all of them.
constexpr int much_work = 48;

bool is_entry(const Node& loop, Value value) {
  while (value->op == Op::cast) value = value->operand();
  const Values& body = Loop(loop).body().body;
  return std::ranges::any_of(body, [&](Value node) {
    return node->op == Op::read && std::ranges::count(node->results, value) > 0 &&
           !is_fixed_in(loop, PhysicalAccess(*node).offset());
  });
}

}  // namespace

bool is_list_match(const Node& loop, const Node& node) {
  if (node.op != Op::branch) return false;
  const Node& test = *Branch(node).condition();
  if (test.op != Op::equal || !is_integer(test.operand_type())) return false;
  const auto looks_for = [&](Value wanted, Value entry) {
    return !wanted->is_constant() && is_fixed_in(loop, wanted) && is_entry(loop, entry);
  };
  return looks_for(test.left(), test.right()) || looks_for(test.right(), test.left());
}

bool works_on_matches(const Node& loop) {
  return std::ranges::any_of(Loop(loop).body().body, [&](Value node) {
    return is_list_match(loop, *node) && code_size(Branch(*node).if_true()) >= much_work;
  });
}

}  // namespace taichi_lite::analysis
