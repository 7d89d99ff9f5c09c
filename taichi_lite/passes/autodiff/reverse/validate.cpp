#include "taichi_lite/passes/autodiff/reverse/validate.h"

#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

enum class Mark : std::uint8_t {
  free,
  needed,
  // It holds a minimum or maximum whose winner is found by this value. Until something reads it,
  // another contender or an assignment may replace it.
  contested,
};

class Validator : public Rewriter {
 public:
  Validator(Kernel& kernel, const Graph& graph, const Shadows& marks, const BackwardPass& backward)
      : Rewriter(graph), kernel_(kernel), marks_(marks), backward_(backward) {}

 private:
  Value constant(const Element& mark, Mark value) {
    return builder().integer(mark.dtype, static_cast<int>(value));
  }

  Value holds(const Element& mark, Mark value) {
    if (value == Mark::contested && !is_float(mark.dtype)) return builder().boolean(false);
    return builder().binary(Op::equal, mark.load(), constant(mark, value));
  }

  void resolve_contest(const Element& mark, Mark outcome) {
    builder().when(holds(mark, Mark::contested), [&] { mark.store(constant(mark, outcome)); });
  }

  void check_write(const Node& write, const Element& target, const Element& mark) {
    GraphBuilder& b = builder();
    if (write.op == Op::store) resolve_contest(mark, Mark::free);
    Value harmless = b.binary(Op::not_equal, mark.load(), constant(mark, Mark::needed));
    if (write.op == Op::store) {
      const Value unchanged = same_bits(b, target.load(), mapped(LogicalAccess(write).value()));
      harmless = b.binary(Op::bit_or, harmless, unchanged);
    } else if (!is_float_extremum(write)) {
      harmless = holds(mark, Mark::free);
    }
    std::vector<Message>& messages = kernel_.signature.messages;
    const std::string text = concatenate(
        kernel_.signature.name, "() overwrites an element of '",
        kernel_.buffer(write.buffer()).name,
        "' whose value the backward pass needs; write the result to another element or field");
    messages.push_back({{{text}}, kernel_.locations[write.location]});
    b.check(harmless, static_cast<int>(messages.size()) - 1);
  }

  void rewrite(const Node& node) override {
    if (!analysis::is_access(node) || !marks_.contains(node.buffer())) return copy(node);
    const Element target = mapped_element(node);
    Element mark = target.in(marks_.at(node.buffer()));
    mark.keeps_inactive = kernel_.buffer(mark.buffer).is_sparse();
    if (node.traits().writes) check_write(node, target, mark);
    copy(node);
    if (backward_.needed[&node]) {
      mark.store(constant(mark, node.op == Op::load ? Mark::needed : Mark::contested));
    } else if (node.op == Op::load && backward_.active[&node]) {
      resolve_contest(mark, Mark::needed);
    }
  }

  Kernel& kernel_;
  const Shadows& marks_;
  const BackwardPass& backward_;
};

}  // namespace

Kernel validate(Kernel traced, const Shadows& marks, const std::set<int>& differentiated) {
  prepare(traced);
  // This backward pass never runs, so the marks can stand in for its gradients.
  Shadows gradients;
  for (const int buffer : differentiated) gradients[buffer] = marks.at(buffer);
  const BackwardPass backward = build_backward_pass(traced, std::move(gradients), Runner::tape);
  Task& task = traced.tasks[0];
  task.graph = Validator(traced, *task.graph, marks, backward).run();
  mark_written_parameters(traced);
  return traced;
}

}  // namespace taichi_lite::passes::autodiff
