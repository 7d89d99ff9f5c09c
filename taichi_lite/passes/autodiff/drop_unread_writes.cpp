#include "taichi_lite/passes/autodiff/drop_unread_writes.h"

#include <set>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

class WriteDropper : public Rewriter {
 public:
  WriteDropper(const Kernel& kernel, const Graph& graph, const std::set<int>& read)
      : Rewriter(graph), kernel_(kernel), read_(read) {}

  // Each load or atomic of the source that became a load, with that load.
  [[nodiscard]] const std::vector<std::pair<Value, Value>>& loads() const { return loads_; }

 private:
  void rewrite(const Node& node) override {
    if (!analysis::is_access(node)) return copy(node);
    const bool dropped =
        analysis::is_internal(kernel_.buffer(node.buffer())) && !read_.contains(node.buffer());
    if (node.op != Op::load && !dropped) return copy(node);
    if (node.op == Op::store) return;
    const Element element = mapped_element(node);
    replace(&node, loads_.emplace_back(&node, element.load()).second);
  }

  const Kernel& kernel_;
  const std::set<int>& read_;
  std::vector<std::pair<Value, Value>> loads_;
};

}  // namespace

// It starts from no writes at all, so that a buffer which only feeds itself goes too.
Remainder drop_unread_writes(const Kernel& kernel, const Graph& graph) {
  std::set<int> read;
  while (true) {
    WriteDropper dropper(kernel, graph, read);
    Remainder remainder{dropper.run(), NodeMap<bool>(graph)};
    const std::size_t before = read.size();
    for (const auto& [original, load] : dropper.loads()) {
      remainder.loaded[original] = load->used;
      if (load->used && analysis::is_internal(kernel.buffer(load->buffer())))
        read.insert(load->buffer());
    }
    if (read.size() == before) return remainder;
  }
}

}  // namespace taichi_lite::passes::autodiff
