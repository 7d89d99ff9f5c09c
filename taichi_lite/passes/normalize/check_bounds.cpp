#include "taichi_lite/passes/normalize/check_bounds.h"

#include <algorithm>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class BoundsChecker : public Rewriter {
 public:
  BoundsChecker(Kernel& kernel, const Graph& graph) : Rewriter(graph), kernel_(kernel) {}

 private:
  void rewrite(const Node& node) override {
    if (analysis::is_access(node) && kernel_.buffer(node.buffer()).rank > 0) check(node);
    copy(node);
  }

  void check(const Node& node) {
    const Buffer& buffer = kernel_.buffer(node.buffer());
    GraphBuilder& b = builder();
    Value all_inside = b.boolean(true);
    Values shown;
    Values extents;
    for (int axis = 0; axis < buffer.rank; ++axis) {
      const auto k = static_cast<std::size_t>(axis);
      const bool is_array = buffer.kind == Buffer::Kind::array;
      const Value extent =
          is_array ? b.argument(DType::i64, kernel_.parameter(buffer.parameter).extent_slot(axis))
                   : b.integer(DType::i64, buffer.extents[k]);
      const Value index = b.cast(mapped(LogicalAccess(node).index(k)), DType::i64);
      const Value distance =
          b.binary(Op::sub, index, b.integer(DType::i64, is_array ? 0 : buffer.origin[k]));
      const Value inside =
          b.binary(Op::less, b.cast(distance, DType::u64), b.cast(extent, DType::u64));
      all_inside = b.binary(Op::bit_and, all_inside, inside);
      shown.push_back(index);
      extents.push_back(extent);
    }
    // The components of one element follow one another with the same indices.
    if (all_inside == checked_ && b.is_visible(last_check_)) return;
    checked_ = all_inside;
    shown.insert(shown.end(), extents.begin(), extents.end());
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
