#include "taichi_lite/analysis/row_walks.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/footprint.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// Each scalar of the pieces takes a register. A piece is at most a cache line.
constexpr std::size_t most_scalars = 16;
constexpr std::size_t most_bytes = 64;
// In simple instructions, for all the trips.
constexpr int largest_body = 640;

Values find_arithmetic_on(Value counter, const Node& loop) {
  Values found;
  const auto is_known = [&](Value value) {
    return value == counter || precedes(value, loop) || std::ranges::count(found, value) > 0;
  };
  for (const Node* node : loop.regions[0].body) {
    if (node->is_movable() && std::ranges::all_of(node->operands, is_known)) found.push_back(node);
  }
  return found;
}

// Other iterations do not touch the element if the loop is independent, or if each has only that
// one element of the buffer. Its own may.
bool can_move(const Node& access, const Node& loop, const Accesses& accesses) {
  if (accesses.is_read_only(access.buffer())) return true;
  const Values& all = accesses.to(access.buffer());
  const auto is_same_element = [&](Value other) {
    return other->op != Op::update && other->immediate == access.immediate &&
           PhysicalAccess(*other).address() == PhysicalAccess(access).address() &&
           PhysicalAccess(*other).run_length() == PhysicalAccess(access).run_length();
  };
  if (!loop.independent &&
      (accesses.is_aliased(access.buffer()) || !std::ranges::all_of(all, is_same_element)))
    return false;
  if (access.op == Op::write) return all.back() == &access;
  return std::none_of(all.begin(), std::ranges::find(all, &access),
                      [](Value earlier) { return changes_memory(*earlier); });
}

}  // namespace

std::optional<RowWalk> find_row_walk(const Kernel& kernel, const Graph& graph, const Node& loop,
                                     const NodeMap<Variation>& variation, Variant variant) {
  const Region& body = loop.regions[0];
  const std::optional<Counter> counter = find_fixed_counter(loop);
  if (!counter || !has_one_exit(loop) || sends_messages(body) ||
      2 * code_size(body) > largest_body || has_loops(body)) {
    return std::nullopt;
  }
  RowWalk found{*counter, 1, is_divergent(loop, variation), body.body};
  std::erase_if(found.accesses, [&](Value node) {
    if (node->op != Op::read && node->op != Op::write) return true;
    const Buffer& buffer = kernel.buffer(node->buffer());
    const Variation lanes = variation[PhysicalAccess(*node).offset()];
    const bool gathers = lanes.varying || std::cmp_greater(std::abs(lanes.stride),
                                                           PhysicalAccess(*node).run_length());
    if (found.is_ragged && (node->op == Op::write || !has_known_end(kernel, variant, *node)))
      return true;
    return !gathers || node->relaxed || buffer.kind == Buffer::Kind::local || buffer.column_of;
  });
  if (found.accesses.empty()) return std::nullopt;

  if (found.is_ragged) found.addressing = find_arithmetic_on(counter->index, loop);
  const Accesses accesses(kernel, body, variant);
  const NodeMap<Variation> along =
      find_variation_along(kernel, graph, loop, counter->index, accesses);
  std::erase_if(found.accesses, [&](Value node) {
    const PhysicalAccess access(*node);
    const Variation onward{.stride = static_cast<std::int64_t>(access.run_length())};
    // The end of a ragged piece is tested before the trip loads anything.
    if (found.is_ragged && access.offset() != counter->index &&
        std::ranges::count(found.addressing, access.offset()) == 0)
      return true;
    const bool is_backward =
        !found.is_ragged && along[access.offset()] == Variation{.stride = -onward.stride};
    if (is_backward) found.backward.push_back(node);
    return (along[access.offset()] != onward && !is_backward) || !can_move(*node, loop, accesses);
  });
  if (found.accesses.empty()) return std::nullopt;

  // A list is often short, and on average half of its last piece is loaded in vain.
  std::size_t trips = found.is_ragged ? short_piece : most_scalars;
  for (const Op op : {Op::read, Op::write}) {
    std::size_t scalars = 0;
    std::size_t bytes = 0;
    for (const Value node : found.accesses) {
      if (node->op != op) continue;
      scalars += PhysicalAccess(*node).run_length();
      bytes += PhysicalAccess(*node).run_length() *
               static_cast<std::size_t>(byte_size(kernel.buffer(node->buffer()).dtype));
    }
    if (scalars > 0) trips = std::min({trips, most_scalars / scalars, most_bytes / bytes});
  }
  const int fitting = largest_body / code_size(body);
  const double most = std::min<double>(estimate_trips(loop).value_or(most_scalars), fitting);
  found.trips = static_cast<int>(std::bit_floor(std::min(trips, static_cast<std::size_t>(most))));
  return found.trips > 1 ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace taichi_lite::analysis
