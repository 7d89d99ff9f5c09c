#include "taichi_lite/passes/cpu/take_turns.h"

#include <algorithm>
#include <set>
#include <span>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/reach.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A shorter body is mostly gathers and scatters, and more likely to meet one element many times, as
// a depth test does.
constexpr int long_body = 200;

// The values that every one of the accesses has as its index on some one axis.
std::set<Value> common_indices(const analysis::Reach& reach, const Values& accesses) {
  Values common = reach.address(*accesses.front());
  for (const Value access : accesses) {
    const Values address = reach.address(*access);
    for (std::size_t k = 0; k < common.size(); ++k) {
      if (address[k] != common[k]) common[k] = nullptr;
    }
  }
  return {common.begin(), common.end()};
}

// The first value of the loop's own region that keeps its iterations apart, or null.
Value find_key(const Kernel& kernel, const Graph& graph, Variant variant) {
  const analysis::Reach reach(kernel, graph, variant);
  Values keys = analysis::parallel_loop(graph).regions[0].body;
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    const Values& accesses = reach.accesses().to(buffer);
    const bool is_loaded = std::ranges::count(accesses, Op::load, &Node::op) > 0;
    if (!is_loaded || reach.accesses().is_read_only(buffer) ||
        kernel.buffer(buffer).kind == Buffer::Kind::local) {
      continue;
    }
    if (reach.accesses().is_aliased(buffer)) return nullptr;
    if (reach.are_own(accesses)) continue;
    const std::set<Value> common = common_indices(reach, accesses);
    std::erase_if(keys, [&](Value key) { return !common.contains(key); });
  }
  const auto key = std::ranges::find_if(keys, [](Value each) {
    return each->type.kind == Type::Kind::scalar && is_integer(each->dtype());
  });
  return key == keys.end() ? nullptr : *key;
}

// With a second axis, or with a key that is computed, many lanes would have the same one.
bool is_long_loop_over_list(const Node& loop, Value key) {
  while (key->op == Op::cast) key = key->operand();
  return Parallel(loop).axes() == 1 && key->op == Op::load &&
         analysis::code_size(Parallel(loop).body()) >= long_body;
}

class TurnTaker : public Rewriter {
 public:
  TurnTaker(const Graph& graph, Value key) : Rewriter(graph), key_(key) {}

 private:
  void rewrite_body(const Region& region) override {
    const auto key = std::ranges::find(region.body, key_);
    if (key == region.body.end()) return Rewriter::rewrite_body(region);
    for (const Node* node : std::span(region.body.begin(), key + 1)) visit(*node);
    builder().open_region();
    for (const Node* node : std::span(key + 1, region.body.end())) visit(*node);
    builder().append(Op::in_turns, {}, {mapped(key_)}, {}, {builder().close_region()});
  }

  Value key_;
};

}  // namespace

void take_turns(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    if (!task.lanes_may_collide || task.in_order) continue;
    const Node& loop = analysis::parallel_loop(*task.graph);
    const Value key = find_key(kernel, *task.graph, variant);
    if (key != nullptr && (kernel.sparse_domain(loop) || is_long_loop_over_list(loop, key))) {
      task.graph = TurnTaker(*task.graph, key).run();
      task.lanes_may_collide = false;
    }
  }
}

}  // namespace taichi_lite::passes
