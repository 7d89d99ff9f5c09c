#include "taichi_lite/passes/loops/single_iteration.h"

#include <vector>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class AxisSerializer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    GraphBuilder& b = builder();
    const std::vector<Bounds> once{{b.integer(DType::i32, 0), b.integer(DType::i32, 1)}};
    b.open_region();
    b.add_region_argument(Type::of(DType::i32));
    run_axes(node, 0);
    b.parallel(once, b.close_region(), {.subject = node.subject, .domain = plain_box});
  }

  void run_axes(const Node& node, std::size_t axis) {
    GraphBuilder& b = builder();
    const Parallel loop(node);
    if (axis == loop.axes()) return rewrite_body(loop.body());
    b.loop({mapped(loop.begin(axis))}, [&](const Values& at) -> Values {
      b.exit_if(b.binary(Op::less_equal, mapped(loop.end(axis)), at[0]), {});
      replace(loop.indices()[axis], at[0]);
      run_axes(node, axis + 1);
      b.set_location(node.location);
      return {b.binary(Op::add, at[0], b.integer(at[0]->dtype(), 1))};
    });
  }
};

}  // namespace

std::shared_ptr<const Graph> as_single_iteration(const Graph& graph) {
  return AxisSerializer(graph).run();
}

}  // namespace taichi_lite::passes
