#include "taichi_lite/analysis/dependence.h"

#include <algorithm>
#include <span>
#include <utility>

#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

class Dependence {
 public:
  Dependence(const Graph& graph, const Node& loop, std::span<const Value> arguments,
             const Accesses& accesses)
      : accesses_(accesses), depends_(graph, false) {
    for (const Value argument : arguments) depends_[argument] = true;
    visit(loop.regions[0], &loop);
  }

  NodeMap<bool> take() { return std::move(depends_); }

 private:
  // Gives whether that is news.
  bool pass(std::span<const Value> values, const Values& receivers) {
    bool changed = false;
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (depends_[values[k]]) changed = !std::exchange(depends_[receivers[k]], true) || changed;
    }
    return changed;
  }

  void visit(const Region& region, const Node* owner) {
    for (const Node* node : region.body) {
      if (node->op == Op::exit_if) {
        if (depends_[Exit(*node).condition()]) depends_[owner] = true;
        pass(Exit(*node).results(), owner->results);
      } else if (node->op == Op::loop) {
        const Loop loop(*node);
        pass(loop.initial(), loop.carried());
        do {
          visit(loop.body(), node);
        } while (pass(loop.next(), loop.carried()));
      } else if (node->op == Op::branch) {
        depends_[node] = depends_[Branch(*node).condition()];
        for (const Region& side : node->regions) {
          visit(side, node);
          pass(side.yields, node->results);
        }
      } else {
        const bool is_pure =
            node->is_movable() || (reads_memory(*node) && accesses_.is_read_only(node->buffer()));
        depends_[node] =
            !is_pure || std::ranges::any_of(node->operands, [&](Value v) { return depends_[v]; });
      }
      for (const Value result : node->results)
        depends_[result] = depends_[result] || depends_[node];
    }
  }

  const Accesses& accesses_;
  NodeMap<bool> depends_;
};

}  // namespace

NodeMap<bool> find_dependence(const Graph& graph, const Node& loop,
                              std::span<const Value> arguments, const Accesses& accesses) {
  return Dependence(graph, loop, arguments, accesses).take();
}

NodeMap<bool> find_dependence_on_axis(const Graph& graph, std::size_t axis,
                                      const Accesses& accesses) {
  const Node& loop = parallel_loop(graph);
  return find_dependence(graph, loop, std::span(Parallel(loop).indices()).subspan(axis, 1),
                         accesses);
}

}  // namespace taichi_lite::analysis
