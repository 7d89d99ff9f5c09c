#include "taichi_lite/passes/autodiff/sparse/active_cells.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/contention.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

class DroppedWriteExposer : public Rewriter {
 public:
  DroppedWriteExposer(Kernel& kernel, const Shadows& gradients)
      : Rewriter(*kernel.tasks[0].graph),
        kernel_(kernel),
        gradients_(gradients),
        changes_(kernel) {}

 private:
  void rewrite(const Node& node) override {
    if (!analysis::changes_memory(node) || !gradients_.contains(node.buffer()) ||
        !changes_.may_drop(node)) {
      return copy(node);
    }
    const Buffer& buffer = kernel_.buffer(node.buffer());
    if (!changes_.activates(buffer) && !changes_.deactivates(buffer)) return copy(node);
    GraphBuilder& b = builder();
    const Element element = mapped_element(node);
    b.set_fast_math(false);
    element.update(AtomicOp::add, b.real(element.dtype, -0.0));
    b.set_fast_math(node.fast);
    const bool has_result = node.op == Op::atomic;
    const Values old = b.branch(
        is_active(kernel_, element),
        [&] {
          copy(node);
          return has_result ? Values{mapped(&node)} : Values{};
        },
        [&] { return has_result ? Values{b.constant(element.dtype, 0)} : Values{}; });
    if (has_result) replace(&node, old[0]);
  }

  Kernel& kernel_;
  const Shadows& gradients_;
  TreeChanges changes_;
};

}  // namespace

bool share_cells(const Kernel& kernel, int first, int second) {
  const auto nearest_sparse = [&](TreeNode node) {
    return TreeNode{node.tree, kernel.tree(node.tree).layout->nearest_sparse(node.node)};
  };
  return std::ranges::equal(kernel.buffer(first).holders, kernel.buffer(second).holders, {},
                            nearest_sparse, nearest_sparse);
}

Value is_active(Kernel& kernel, const Element& element) {
  GraphBuilder& b = element.builder;
  const Buffer& field = kernel.buffer(element.buffer);
  if (!field.is_sparse()) return b.boolean(true);
  Values cell;
  for (const Value index : element.indices) {
    const std::int64_t origin = field.origin[cell.size()];
    const bool is_narrow = index->dtype() == DType::i32 && std::abs(origin) < (1 << 30);
    const DType type = is_narrow ? DType::i32 : DType::i64;
    cell.push_back(b.binary(Op::sub, b.cast(index, type), b.integer(type, origin)));
  }
  const auto ask = [&](TreeNode holder) {
    return b.append(Op::is_active, Type::of(DType::u1), cell,
                    {.subject = kernel.subject_for(holder)});
  };
  Value found = ask(field.holders.front());
  for (int k = 1; k < std::ssize(field.holders); ++k) {
    if (field.holders[k] == field.holders.front()) continue;
    found = b.select(b.binary(Op::equal, element.component, b.integer(DType::i32, k)),
                     ask(field.holders[k]), found);
  }
  return found;
}

void expose_dropped_writes(Kernel& prepared, const Shadows& gradients) {
  if (prepared.trees.empty()) return;
  std::shared_ptr<const Graph> graph = DroppedWriteExposer(prepared, gradients).run();
  prepared.tasks[0].graph = std::move(graph);
}

bool needs_opposite_order(const Kernel& prepared, const Node& loop, const Shadows& gradients) {
  if (prepared.hints[loop.hints()].in_order) return true;
  if (prepared.iterations != Iterations::in_order) return false;
  const analysis::Accesses accesses(prepared, Parallel(loop).body(), {});
  const auto passes_gradients_on = [&](int buffer) {
    return gradients.contains(buffer) && !accesses.is_read_only(buffer) &&
           !analysis::is_one_reduction(accesses.to(buffer));
  };
  return std::ranges::any_of(contended_buffers(prepared, *prepared.tasks[0].graph, loop),
                             passes_gradients_on);
}

}  // namespace taichi_lite::passes::autodiff
