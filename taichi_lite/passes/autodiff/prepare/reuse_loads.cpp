#include "taichi_lite/passes/autodiff/prepare/reuse_loads.h"

#include <map>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// Each write is compared with the known elements of its buffer.
constexpr std::size_t known_limit = 256;

class LoadReuser : public Rewriter {
 public:
  LoadReuser(const Kernel& kernel, const Graph& graph)
      : Rewriter(graph),
        kernel_(kernel),
        changes_(kernel),
        pinned_(sources_of_extrema(kernel, graph)) {}

 private:
  struct Known {
    Value access;  // the knowledge holds where this is visible
    Value value;
  };

  void rewrite(const Node& node) override {
    if (node.op == Op::load) return rewrite_load(node);
    if (node.op == Op::loop || node.op == Op::parallel) {
      walk(node.regions[0], [&](const Node& inner) {
        if (analysis::changes_memory(inner)) forget(inner.buffer(), nullptr);
        if (inner.op == Op::deactivate) forget_tree(inner);
      });
    }
    copy(node);
    if (node.op == Op::deactivate) forget_tree(node);
    if (!analysis::changes_memory(node)) return;
    const Values address = mapped(LogicalAccess(node).address());
    forget(node.buffer(), &address);
    if (node.op == Op::store && !changes_.may_drop(node))
      remember(node, address, {mapped(&node), mapped(LogicalAccess(node).value())});
  }

  void rewrite_load(const Node& node) {
    const Values address = mapped(LogicalAccess(node).address());
    const auto found = known_[node.buffer()].find(address);
    const bool is_known =
        found != known_[node.buffer()].end() && builder().is_visible(found->second.access);
    if (is_known && found->second.access->op == Op::load && !pinned_[&node]) {
      return replace(&node, found->second.value);
    }
    copy(node);
    const Value load = mapped(&node);
    // What was stored was computed with fast math, and may come out otherwise the next time.
    if (is_known && !pinned_[&node]) {
      const Value stored = found->second.value;
      replace(&node, is_float(node.dtype()) ? builder().binary(Op::with_derivative, stored, load)
                                            : stored);
    }
    remember(node, address, {load, mapped(&node)});
  }

  void remember(const Node& access, const Values& address, Known known) {
    // A quantised field rounds what is stored in it, and perhaps the numbers beside that.
    if (kernel_.buffer(access.buffer()).packed) return;
    auto& elements = known_[access.buffer()];
    if (elements.size() == known_limit) elements.clear();
    elements[address] = known;
  }

  // A null address stands for any.
  void forget(int written, const Values* address) {
    for (auto& [buffer, elements] : known_) {
      if (!analysis::may_alias(kernel_, {.aliased = true}, buffer, written)) continue;
      const bool comparable = address != nullptr && buffer == written &&
                              kernel_.buffer(buffer).kind != Buffer::Kind::array;
      std::erase_if(elements, [&](const auto& element) {
        return !comparable || !differ_in_a_constant(element.first, *address);
      });
    }
  }

  void forget_tree(const Node& deactivation) {
    std::erase_if(known_, [&](const auto& entry) {
      return analysis::lies_in_tree(kernel_.buffer(entry.first),
                                    kernel_.tree_node_of(deactivation).tree);
    });
  }

  const Kernel& kernel_;
  TreeChanges changes_;
  NodeMap<bool> pinned_;
  std::map<int, std::map<Values, Known>> known_;  // by buffer and address
};

}  // namespace

void reuse_loads(Kernel& kernel) {
  for (Task& task : kernel.tasks) task.graph = LoadReuser(kernel, *task.graph).run();
}

}  // namespace taichi_lite::passes::autodiff
