#include "taichi_lite/passes/loops/centre_windows.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/value_ranges.h"
#include "taichi_lite/analysis/windows.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::Window;
using Windows = std::map<const Node*, Window>;

// A wider one may lie mostly beyond the borders, where its trips would be spent in vain.
constexpr std::int64_t widest = 25;

const Node& exit_of(const Node& loop) {
  return **std::ranges::find(Loop(loop).body().body, Op::exit_if, &Node::op);
}

bool can_centre(const Node& loop, const Window& window, const Values& axes) {
  const Value index = window.counter.index;
  if (index->dtype() != DType::i32 || window.width > widest || !analysis::has_one_exit(loop))
    return false;
  const auto terms = analysis::linear_form(window.start, 32).terms;
  if (terms.size() != 1 || terms[0].second != 1 || std::ranges::count(axes, terms[0].first) == 0)
    return false;
  // The index at which the loop ends will be another.
  return std::ranges::all_of(Exit(exit_of(loop)).results(), [&](Value result) {
    return result != index && std::ranges::count(Loop(loop).carried(), result) > 0;
  });
}

class WindowCentrer : public Rewriter {
 public:
  WindowCentrer(const Graph& graph, Windows windows)
      : Rewriter(graph), windows_(std::move(windows)), ranges_(graph) {}

 private:
  Value number(std::int64_t value) { return builder().integer(DType::i32, value); }

  // Whether the loop as written comes to this index.
  Value is_visited(const Window& window, Value index) {
    GraphBuilder& b = builder();
    Value visited = b.boolean(true);
    const auto require = [&](Op comparison, Value left, Value right) {
      visited = b.binary(Op::bit_and, visited, b.binary(comparison, left, right));
    };
    // A window whose end wraps around is empty.
    const std::int64_t last_start =
        std::numeric_limits<std::int32_t>::max() - window.width + window.limit_shift;
    if (ranges_.of(window.start).most > last_start)
      require(Op::less_equal, mapped(window.start), number(last_start));
    if (window.lowest != nullptr) require(Op::less_equal, mapped(window.lowest), index);
    if (window.limit != nullptr)
      require(window.limit_shift == 0 ? Op::less : Op::less_equal, index, mapped(window.limit));
    return visited;
  }

  void rewrite(const Node& node) override {
    const auto found = windows_.find(&node);
    if (found == windows_.end()) return copy(node);
    GraphBuilder& b = builder();
    const Window& window = found->second;
    const Loop loop(node);
    const std::size_t position = window.counter.position;
    const auto trip = [&](const Values& carried) {
      const Value distance = carried[position];
      replace(loop.carried(), carried);
      b.exit_if(b.binary(Op::less_equal, number(window.width), distance),
                mapped(Exit(exit_of(node)).results()));
      const Value index = b.binary(Op::add, mapped(window.start), distance);
      replace(window.counter.index, index);
      const auto body = [&] {
        for (const Node* inner : loop.body().body) {
          if (inner->op != Op::exit_if) visit(*inner);
        }
        Values next = mapped(loop.next());
        next[position] = distance;
        return next;
      };
      Values next = b.branch(is_visited(window, index), body, [&] { return carried; });
      next[position] = b.binary(Op::add, distance, number(1));
      return next;
    };
    Values initial = mapped(loop.initial());
    initial[position] = number(0);
    replace(node.results, b.loop(std::move(initial), trip, node));
  }

  Windows windows_;
  analysis::ValueRanges ranges_;
};

}  // namespace

void centre_windows(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (!task.parallel) continue;
    const Region& body = analysis::parallel_loop(*task.graph).regions[0];
    Windows windows;
    walk(body, [&](const Node& node) {
      const auto window = node.op == Op::loop ? analysis::find_window(node) : std::nullopt;
      if (window && can_centre(node, *window, body.arguments)) windows.emplace(&node, *window);
    });
    if (!windows.empty()) task.graph = WindowCentrer(*task.graph, std::move(windows)).run();
  }
}

}  // namespace taichi_lite::passes
