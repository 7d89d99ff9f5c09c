#include "taichi_lite/passes/normalize/check_bounds.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/index_checks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class BoundsChecker : public Rewriter {
 public:
  BoundsChecker(Kernel& kernel, const Graph& graph) : Rewriter(graph), kernel_(kernel) {}

 private:
  void rewrite(const Node& node) override {
    if (analysis::is_access(node) && kernel_.buffer(node.buffer()).rank > 0 &&
        !kernel_.buffer(node.buffer()).is_call_stack)
      check(node);
    copy(node);
  }

  void check(const Node& node) {
    const Buffer& buffer = kernel_.buffer(node.buffer());
    GraphBuilder& b = builder();
    const Values indices = mapped(LogicalAccess(node).indices());
    const Value all_inside = are_valid_indices(b, kernel_, buffer, indices);
    Values shown;
    for (const Value index : indices) shown.push_back(b.cast(index, DType::i64));
    // The components of one element follow one another with the same indices.
    if (all_inside == checked_ && b.is_visible(last_check_)) return;
    checked_ = all_inside;
    for (int axis = 0; axis < buffer.rank; ++axis)
      shown.push_back(extent_of(b, kernel_, buffer, axis));
    last_check_ = b.check(all_inside, add_message(buffer, node.location), shown);
  }

  int add_message(const Buffer& buffer, int location) {
    Message message{.location = kernel_.locations[static_cast<std::size_t>(location)]};
    const auto add_list = [&](const std::string& before, std::string after) {
      for (int axis = 0; axis < buffer.rank; ++axis) {
        message.parts.push_back({axis == 0 ? before : ", "});
        message.parts.push_back({"", DType::i64});
      }
      message.parts.push_back({std::move(after)});
    };
    add_list("index [", concatenate("] is out of bounds for '", buffer.name, "'"));
    add_list(", whose shape is (", buffer.rank == 1 ? ",)" : ")");
    if (std::ranges::any_of(buffer.origin, [](std::int64_t first) { return first != 0; })) {
      std::string origin;
      for (const std::int64_t first : buffer.origin)
        origin += concatenate(origin.empty() ? "" : ", ", first);
      message.parts.push_back({concatenate(" and whose first index is [", origin, "]")});
    }
    kernel_.signature.messages.push_back(std::move(message));
    return static_cast<int>(kernel_.signature.messages.size()) - 1;
  }

  Kernel& kernel_;
  Value checked_ = nullptr;
  Value last_check_ = nullptr;
};

}  // namespace

void check_bounds(Kernel& kernel) {
  for (Task& task : kernel.tasks) task.graph = BoundsChecker(kernel, *task.graph).run();
}

}  // namespace taichi_lite::passes
