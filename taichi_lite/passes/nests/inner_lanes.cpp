#include "taichi_lite/passes/nests/inner_lanes.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/nests/whole_groups.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::CarriedValue;
using analysis::Counter;
using Role = CarriedValue::Role;

// Many searches end at once, so these first trips stay with the lanes of the parallel loop.
constexpr std::int64_t first_trips = 8;
// In bytes. What lies further ahead would leave the second-level cache before it is read.
constexpr std::int64_t farthest_prefetch = 128 << 10;

class LaneMover : public Rewriter {
 public:
  LaneMover(const Kernel& kernel, const Graph& graph, const NestPlan& plan, Variant variant)
      : Rewriter(graph), kernel_(kernel), plan_(plan), variant_(variant) {}

 private:
  // What each lane has so far, at the positions of the loop's carried values. After those comes,
  // for each extremum, the index at which the lane found it.
  using Partials = Values;

  void rewrite(const Node& node) override {
    const auto found = plan_.inner_loops.find(&node);
    if (found == plan_.inner_loops.end()) return copy(node);
    const InnerLanes& inner = found->second;
    if (inner.search) return skip_ahead(node, *inner.search, inner.fewest_trips);
    const auto in_lanes = [&] {
      return in_turn(node, {}, [&](auto) { return deal(node, inner); });
    };
    const auto as_written = [&] {
      Values initial = mapped(Loop(node).initial());
      return builder().loop(std::move(initial), copy_region(Loop(node).body()),
                            for_few_trips(node));
    };
    const Value trips =
        trips_between(builder(), mapped(inner.counter.begin), mapped(inner.counter.end));
    const Value is_long = inner.fewest_trips == 0 ? builder().boolean(true)
                                                  : any(at_least(trips, inner.fewest_trips));
    replace(node.results, builder().branch(is_long, in_lanes, as_written));
  }

  Value plus(Value value, std::int64_t addend) {
    return builder().binary(Op::add, value, builder().integer(value->dtype(), addend));
  }

  Value at_least(Value count, std::int64_t least) {
    return builder().binary(Op::less_equal, builder().integer(count->dtype(), least), count);
  }

  Value lane(DType type) {
    const Value index = builder().leaf(Op::lane_index, Type::of(DType::i32));
    return bit_width(type) == 32
               ? builder().cast(index, type)
               : builder().cast(builder().arithmetic(Op::index_cast, DType::i64, {index}), type);
  }

  Value any(Value condition) { return builder().reduce_lanes(condition, AtomicOp::bit_or); }

  // Builds a `per_lane` node whose region sees one lane's part of all that the loop uses, and of
  // the further values, which it is passed.
  Values in_turn(const Node& loop, const Values& further,
                 const std::function<Values(std::span<const Value>)>& build) {
    GraphBuilder& b = builder();
    const Values outside = analysis::outside_values(loop);
    const Values vectors = mapped(outside);
    Values operands{b.boolean(true)};
    operands.insert(operands.end(), vectors.begin(), vectors.end());
    operands.insert(operands.end(), further.begin(), further.end());
    b.open_region();
    Values scalars;
    for (const Value vector : std::span(operands).subspan(1))
      scalars.push_back(b.add_region_argument(vector->type));
    replace(outside, std::span(scalars).first(outside.size()));
    std::vector<Region> regions;
    regions.push_back(b.close_region(build(std::span(scalars).last(further.size()))));
    replace(outside, vectors);
    std::vector<Type> types;
    for (const Value result : regions[0].yields) types.push_back(result->type);
    b.set_location(loop.location);
    return b.append(Op::per_lane, {}, std::move(operands), {}, std::move(regions), types)->results;
  }

  // Reductions and extrema.

  Partials start(const Loop& loop, const InnerLanes& inner) {
    Partials partials = mapped(loop.initial());
    for (std::size_t k = 0; k < inner.carried.size(); ++k) {
      const CarriedValue& carried = inner.carried[k];
      const DType type = partials[k]->dtype();
      if (carried.role == Role::extremum) partials.push_back(mapped(inner.counter.begin));
      if (carried.role == Role::reduction)
        partials[k] = builder().constant(type, identity(static_cast<Reduction>(carried.op), type));
    }
    return partials;
  }

  Value is_better(AtomicOp op, Value value, Value than) {
    return op == AtomicOp::min ? builder().binary(Op::less, value, than)
                               : builder().binary(Op::less, than, value);
  }

  // This takes the loop to cover whole rows. If it does not, only the prefetch is in vain.
  void prefetch_later_row(const Node& read, const Counter& counter) {
    GraphBuilder& b = builder();
    Address address = mapped_address(read);
    const Value trips = trips_between(b, mapped(counter.begin), mapped(counter.end));
    const std::int64_t scalars = plan_.lanes * std::ssize(read.results);
    const std::int64_t most_trips =
        farthest_prefetch / (scalars * byte_size(read.results[0]->dtype()));
    const DType type = address.offset->dtype();
    const Value distance = b.binary(Op::mul, b.cast(trips, type), b.integer(type, scalars));
    address.offset = b.binary(Op::add, address.offset,
                              b.select(at_least(trips, most_trips), b.integer(type, 0), distance));
    b.prefetch(address, read);
  }

  // One trip in each lane, from the index `at` on.
  Partials step(const Node& node, const InnerLanes& inner, Value at, const Partials& before) {
    GraphBuilder& b = builder();
    const Loop loop(node);
    const Value index = b.binary(Op::add, at, lane(at->dtype()));
    replace(loop.carried(), std::span(before).first(inner.carried.size()));
    replace(inner.counter.index, index);
    for (const Node* each : loop.body().body) {
      if (each->op != Op::exit_if) visit(*each);
    }
    b.set_location(node.location);
    for (const Value read : inner.second_reads) prefetch_later_row(*read, inner.counter);
    Partials after = mapped(loop.next());
    for (std::size_t k = 0; k < inner.carried.size(); ++k) {
      if (inner.carried[k].role == Role::counter) after[k] = before[k];
      if (inner.carried[k].role != Role::extremum) continue;
      const Value improved = is_better(inner.carried[k].op, after[k], before[k]);
      after.push_back(b.select(improved, index, before[after.size()]));
    }
    return after;
  }

  Value combine(AtomicOp op, Value left, Value right) {
    builder().set_fast_math(false);
    return apply_atomic(builder(), op, left, Values{right});
  }

  // Runs `vectors` whole vectors in each pass, while they fit. Each has partials of its own, so
  // that none waits for another. The state is the index, and then the partials.
  Values run_whole_vectors(const Node& node, const InnerLanes& inner, Values state) {
    GraphBuilder& b = builder();
    const int vectors = inner.vectors;
    const Partials first(state.begin() + 1, state.end());
    const int stride = vectors * plan_.lanes;
    const auto partials_of = [&](const Values& state, int vector) {
      const auto from = state.begin() + 1 + (vector * std::ssize(first));
      return Partials(from, from + std::ssize(first));
    };
    for (int vector = 1; vector < vectors; ++vector)
      state.insert(state.end(), first.begin(), first.end());
    state =
        run_whole_groups(b, state, 0, mapped(inner.counter.end), stride, [&](const Values& now) {
          Values next{plus(now[0], stride)};
          for (int vector = 0; vector < vectors; ++vector) {
            const Value at = plus(now[0], std::int64_t{vector} * plan_.lanes);
            std::ranges::copy(step(node, inner, at, partials_of(now, vector)),
                              std::back_inserter(next));
          }
          return next;
        });
    Partials merged = partials_of(state, 0);
    for (int vector = 1; vector < vectors; ++vector)
      merge(inner, merged, partials_of(state, vector));
    merged.insert(merged.begin(), state[0]);
    return merged;
  }

  // Of equal extrema, the earlier wins, as in the loop as written.
  void merge(const InnerLanes& inner, Partials& into, const Partials& other) {
    GraphBuilder& b = builder();
    std::size_t index = inner.carried.size();
    for (std::size_t k = 0; k < inner.carried.size(); ++k) {
      const CarriedValue& carried = inner.carried[k];
      if (carried.role == Role::reduction) into[k] = combine(carried.op, into[k], other[k]);
      if (carried.role != Role::extremum) continue;
      const Value is_earlier_tie = b.binary(Op::bit_and, b.binary(Op::equal, other[k], into[k]),
                                            b.binary(Op::less, other[index], into[index]));
      const Value wins =
          b.binary(Op::bit_or, is_better(carried.op, other[k], into[k]), is_earlier_tie);
      for (const std::size_t member : members_of(inner, k))
        into[member] = b.select(wins, other[member], into[member]);
      into[index] = b.select(wins, other[index], into[index]);
      ++index;
    }
  }

  // The positions of an extremum and its payloads.
  static std::vector<std::size_t> members_of(const InnerLanes& inner, std::size_t extremum) {
    std::vector<std::size_t> members;
    for (std::size_t k = 0; k < inner.carried.size(); ++k) {
      const CarriedValue& carried = inner.carried[k];
      const bool has_extremum = carried.role == Role::extremum || carried.role == Role::payload;
      if (has_extremum && carried.extremum == extremum) members.push_back(k);
    }
    return members;
  }

  Partials run_masked_vectors(const Node& node, const InnerLanes& inner, Values state) {
    GraphBuilder& b = builder();
    const Value stop = b.binary(Op::max, mapped(inner.counter.begin), mapped(inner.counter.end));
    // Counting the trips that are left cannot overflow, as the index could.
    state[0] = trips_between(builder(), state[0], stop);
    const DType type = state[0]->dtype();
    return b.loop(std::move(state), [&](const Values& now) {
      Partials before(now.begin() + 1, now.end());
      b.exit_if(b.binary(Op::equal, now[0], b.integer(type, 0)), before);
      const Value count = b.binary(Op::min, now[0], b.integer(type, plan_.lanes));
      const Value at = b.binary(Op::sub, stop, b.cast(now[0], stop->dtype()));
      Values next = b.branch(
          b.binary(Op::less, lane(DType::i32), b.cast(count, DType::i32)),
          [&] { return step(node, inner, at, before); }, [&] { return before; });
      next.insert(next.begin(), b.binary(Op::sub, now[0], count));
      return next;
    });
  }

  Value reduce(Value value, AtomicOp op) {
    GraphBuilder& b = builder();
    if (value->dtype() != DType::u1) return b.reduce_lanes(value, op);
    return b.cast(b.reduce_lanes(b.cast(value, DType::i32), op), DType::u1);
  }

  // The value in the lanes where the condition holds, which all have the same.
  Value pick(Value value, Value condition) {
    GraphBuilder& b = builder();
    const DType type = value->dtype();
    const DType raw = is_float(type) ? unsigned_integer(bit_width(type)) : type;
    const Value bits = b.select(condition, b.bit_cast(value, raw), b.integer(raw, 0));
    return b.bit_cast(reduce(bits, AtomicOp::bit_or), type);
  }

  // What the carried values are after the last trip.
  Values finish(const Loop& loop, const InnerLanes& inner, const Partials& partials) {
    GraphBuilder& b = builder();
    Values last = mapped(loop.initial());
    const Value end = mapped(inner.counter.end);
    std::size_t index = inner.carried.size();
    for (std::size_t k = 0; k < inner.carried.size(); ++k) {
      const CarriedValue& carried = inner.carried[k];
      if (carried.role == Role::counter) last[k] = b.binary(Op::max, last[k], end);
      if (carried.role == Role::reduction)
        last[k] = combine(carried.op, last[k], reduce(partials[k], carried.op));
      if (carried.role != Role::extremum) continue;
      const Value best = reduce(partials[k], carried.op);
      const Value found_at =
          b.select(b.binary(Op::equal, partials[k], best), partials[index++], end);
      const Value wins = b.binary(Op::equal, found_at, reduce(found_at, AtomicOp::min));
      const Value improved = is_better(carried.op, best, last[k]);
      for (const std::size_t member : members_of(inner, k))
        last[member] = b.select(improved, pick(partials[member], wins), last[member]);
    }
    return last;
  }

  Values deal(const Node& node, const InnerLanes& inner) {
    const Loop loop(node);
    Values state = start(loop, inner);
    state.insert(state.begin(), mapped(inner.counter.begin));
    if (inner.vectors > 0) state = run_whole_vectors(node, inner, std::move(state));
    replace(loop.carried(), finish(loop, inner, run_masked_vectors(node, inner, std::move(state))));
    const auto exit = std::ranges::find(loop.body().body, Op::exit_if, &Node::op);
    for (const Node* each : std::span(loop.body().body.begin(), exit)) visit(*each);
    return mapped(Exit(**exit).results());
  }

  // Searches.

  // The first index from `begin` on at which the search finds something, or else `stop`.
  Value search_in_order(const analysis::Search& search, Value begin, Value stop) {
    GraphBuilder& b = builder();
    return b.loop({begin}, [&](const Values& at) -> Values {
      b.exit_if(b.binary(Op::less_equal, stop, at[0]), at);
      replace(search.counter.index, at[0]);
      for (const Node* node : search.test) visit(*node);
      b.exit_if(mapped(search.found), at);
      return {plus(at[0], 1)};
    })[0];
  }

  Value is_outside(const Node& read) {
    return is_unreadable(builder(), kernel_, variant_, read, mapped(PhysicalAccess(read).offset()),
                         read.results.size());
  }

  // An index up to which the search finds nothing. At least one vector of trips is left. The last
  // vector overlaps the one before it, and so needs no mask.
  Value search_in_lanes(const analysis::Search& search, Value begin) {
    GraphBuilder& b = builder();
    const Value end = mapped(search.counter.end);
    const Value last = plus(end, -plan_.lanes);
    const Values stopped = b.loop({begin}, [&](const Values& at) -> Values {
      const Value index = b.binary(Op::add, at[0], lane(end->dtype()));
      replace(search.counter.index, index);
      for (const Node* node : search.test) {
        // The loop as written may stop before the end of an array that its range goes past.
        if (node->op == Op::read) b.exit_if(any(is_outside(*node)), at);
        visit(*node);
      }
      const Value found = mapped(search.found);
      b.exit_if(any(found), {b.select(found, index, end)});
      b.exit_if(b.binary(Op::equal, at[0], last), {end});
      return {b.binary(Op::min, plus(at[0], plan_.lanes), last)};
    });
    return b.reduce_lanes(stopped[0], AtomicOp::min);
  }

  void skip_ahead(const Node& node, const analysis::Search& search, std::int64_t fewest_trips) {
    GraphBuilder& b = builder();
    const Loop loop(node);
    const Value begin = mapped(search.counter.begin);
    const Value end = mapped(search.counter.end);
    const Value is_long = at_least(trips_between(builder(), begin, end),
                                   first_trips + std::max<std::int64_t>(fewest_trips, plan_.lanes));
    const Value stop = b.select(is_long, plus(begin, first_trips), end);
    const Value reached = search_in_order(search, begin, stop);
    const auto go_on = [&] {
      return in_turn(node, {reached},
                     [&](auto from) { return Values{search_in_lanes(search, from[0])}; });
    };
    const Value resumed =
        b.branch(b.binary(Op::bit_and, is_long, b.binary(Op::equal, reached, stop)), go_on,
                 [&] { return Values{reached}; })[0];
    Values initial = mapped(loop.initial());
    initial[search.counter.position] = resumed;
    replace(node.results, b.loop(std::move(initial), copy_region(loop.body()), node));
  }

  const Kernel& kernel_;
  const NestPlan& plan_;
  Variant variant_;
};

}  // namespace

std::shared_ptr<const Graph> move_lanes_inward(const Kernel& kernel, const Graph& graph,
                                               const NestPlan& plan, Variant variant) {
  return LaneMover(kernel, graph, plan, variant).run();
}

}  // namespace taichi_lite::passes
