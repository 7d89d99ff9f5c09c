#include "taichi_lite/passes/nests/join_trips.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "taichi_lite/analysis/row_walks.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/nests/whole_groups.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::RowWalk;
using analysis::short_piece;

// Each takes an analysis of the whole graph, and many copies of its body.
constexpr std::size_t most_loops = 16;

class TripJoiner : public Rewriter {
 public:
  TripJoiner(const Kernel& kernel, const Graph& graph, const std::map<Value, RowWalk>& walks,
             Variant variant)
      : Rewriter(graph), kernel_(kernel), walks_(walks), variant_(variant) {}

 private:
  // The scalars of one access over all the trips.
  struct Piece {
    Address address;
    Values scalars;
  };

  void rewrite(const Node& node) override {
    const auto found = walks_.find(&node);
    if (found == walks_.end()) return copy(node);
    const RowWalk& row = found->second;
    const bool is_known = row.counter.begin->is_constant() && row.counter.end->is_constant();
    const auto left_over =
        static_cast<int>(is_known ? (row.counter.end->bits() - row.counter.begin->bits()) %
                                        static_cast<Bits>(row.trips)
                                  : row.trips - 1);
    Values carried = run_pieces(node, row, row.trips, mapped(Loop(node).initial()));
    if (left_over > short_piece) carried = run_pieces(node, row, short_piece, std::move(carried));
    replace(node.results, builder().loop(std::move(carried), copy_region(Loop(node).body()),
                                         for_few_trips(node)));
  }

  Values run_pieces(const Node& node, const RowWalk& row, int trips, Values initial) {
    const auto group = [&](const Values& carried) {
      return run_trips(Loop(node), row, trips, carried);
    };
    if (row.is_ragged) return builder().loop(std::move(initial), group);
    return run_whole_groups(builder(), std::move(initial), row.counter.position,
                            mapped(row.counter.end), trips, group);
  }

  // On ragged rows a lane leaves after any trip, or before a piece that would not lie in its array.
  Values run_trips(const Loop& loop, const RowWalk& row, int trips, Values carried) {
    GraphBuilder& b = builder();
    std::map<Value, Piece> pieces;
    for (int trip = 0; trip < trips; ++trip) {
      replace(loop.carried(), carried);
      if (row.is_ragged) {
        Value leaves = b.binary(Op::less_equal, mapped(row.counter.end), mapped(row.counter.index));
        if (trip == 0) leaves = b.binary(Op::bit_or, leaves, reaches_outside(row));
        b.exit_if(leaves, carried);
      }
      for (const Node* each : loop.body().body) {
        if (std::ranges::count(row.accesses, each) > 0) {
          access(*each, pieces[each], trip, trips, std::ranges::count(row.backward, each) > 0);
        } else if (each->op != Op::exit_if) {
          visit(*each);
        }
      }
      carried = mapped(loop.next());
    }
    return carried;
  }

  Value reaches_outside(const RowWalk& row) {
    for (const Node* each : row.addressing) visit(*each);
    Value outside = builder().boolean(false);
    for (const Value read : row.accesses) {
      const std::size_t scalars = read->results.size() * static_cast<std::size_t>(row.trips);
      const Value offset = mapped(PhysicalAccess(*read).offset());
      outside = builder().binary(
          Op::bit_or, outside, is_unreadable(builder(), kernel_, variant_, *read, offset, scalars));
    }
    return outside;
  }

  void access(const Node& node, Piece& piece, int trip, int trips, bool is_backward) {
    GraphBuilder& b = builder();
    b.set_location(node.location);
    const PhysicalAccess view(node);
    if (trip == 0) piece.address = mapped_address(node);
    const auto length = static_cast<std::ptrdiff_t>(view.run_length());
    const auto size = static_cast<std::size_t>(length * trips);
    const std::ptrdiff_t first = length * (is_backward ? trips - 1 - trip : trip);
    Attributes whole = node;
    if (is_backward) whole.immediate -= length * (trips - 1);
    if (node.op == Op::write) {
      piece.scalars.resize(size);
      std::ranges::copy(mapped(view.data()), piece.scalars.begin() + first);
      if (trip == trips - 1) b.write(piece.address, b.boolean(true), whole, piece.scalars);
      return;
    }
    if (trip == 0)
      piece.scalars = b.read(piece.address, b.boolean(true), whole, node.results[0]->type, size);
    replace(node.results, std::span(piece.scalars).subspan(static_cast<std::size_t>(first)));
  }

  const Kernel& kernel_;
  const std::map<Value, RowWalk>& walks_;
  Variant variant_;
};

}  // namespace

void join_trips(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) {
    const Graph& graph = *task.graph;
    if (task.lanes < short_piece || !analysis::has_loops(graph.root)) continue;
    const NodeMap<analysis::Variation> variation = analysis::find_variation(kernel, graph);
    std::map<Value, RowWalk> walks;
    // Long pieces take long to compile, which does not pay in a loop that is short or seldom run.
    NodeMap<bool> is_minor(graph, false);
    walk(graph.root, [&](const Node& node) {
      if (node.rolled) {
        is_minor[&node] = true;
        walk(node.regions[0], [&](const Node& nested) { is_minor[&nested] = true; });
      }
      if (node.op != Op::loop || walks.size() == most_loops) return;
      auto row = analysis::find_row_walk(kernel, graph, node, variation, variant);
      if (!row) return;
      if (is_minor[&node]) row->trips = std::min(row->trips, short_piece);
      remark_once(task, node.location,
                  "with lanes across this loop, its trips run in groups, which transpose pieces of "
                  "the rows");
      walks.emplace(&node, std::move(*row));
    });
    if (!walks.empty()) task.graph = TripJoiner(kernel, graph, walks, variant).run();
  }
}

}  // namespace taichi_lite::passes
