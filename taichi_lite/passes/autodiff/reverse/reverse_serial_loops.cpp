// The backward pass of a serial loop is two loops. `record` runs it forward, and saves what each
// iteration starts with. `reverse_loop` then takes the iterations from the last to the first:
//
//   v = x                        v = x
//   for k in range(n):     =>    for k in range(n): save(k, v); v = v * w
//       v = v * w                for k in reversed(range(n)):
//                                    v = recall(k)
//                                    w_sum += v_adjoint * v
//                                    v_adjoint = v_adjoint * w
//                                the adjoint of x is v_adjoint, and that of w is w_sum
//
// A carried value is either a counter, as `k` is, or state, as `v` is. Only state is saved, since a
// counter follows from the number of the iteration.
#include <algorithm>
#include <utility>

#include "taichi_lite/passes/autodiff/reverse/reverser.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// Takes one value for each that the loop carries, and leaves out those of the counters.
Values state_among(const LoopShape& shape, const Values& values) {
  Values state;
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (shape.step(k) == nullptr) state.push_back(values[k]);
  }
  return state;
}

// Builds a loop that runs from iteration `count - 1` down to zero. Unlike `GraphBuilder::loop`, it
// can take on carried values while its body is being built.
class Countdown {
 public:
  Countdown(GraphBuilder& b, Value count) : b_(b), initial_{count} {
    b.open_region();
    const Value left = b.add_region_argument(count->type);
    is_done_ = b.binary(Op::equal, left, b.integer(left->dtype(), 0));
    iteration_ = b.binary(Op::sub, left, b.integer(left->dtype(), 1));
  }

  [[nodiscard]] Value iteration() const { return iteration_; }

  // Gives what a new carried value holds at the start of an iteration.
  Value carry(Value initial) {
    initial_.push_back(initial);
    return carried_.emplace_back(b_.add_region_argument(initial->type));
  }

  // Takes what each carried value becomes in an iteration, and gives what each ends as.
  Values finish(Values next) {
    next.insert(next.begin(), iteration_);
    b_.exit_if(is_done_, carried_);
    Region region = b_.close_region(std::move(next));
    // The exit had to wait for all the carried values, but belongs right after its condition.
    std::rotate(region.body.begin() + 1, region.body.end() - 1, region.body.end());
    return b_.loop(std::move(initial_), std::move(region));
  }

 private:
  GraphBuilder& b_;
  Values initial_;
  Values carried_;
  Value is_done_;
  Value iteration_;
};

}  // namespace

// The number of iterations of a loop over a range, or null for any other loop.
Value Reverser::count_of(const Node& loop, const LoopShape& shape) {
  const auto range = shape.unit_range();
  if (!range) return nullptr;
  GraphBuilder& b = builder();
  Value low = mapped(Loop(loop).initial()[range->counter]);
  Value high = mapped(range->end);
  if (!range->rises) std::swap(low, high);
  const Value count = b.binary(Op::sub, b.binary(Op::max, low, high), low);
  return b.cast(count, unsigned_integer(bit_width(count->dtype())));
}

// Runs the loop forward, saving its history. Gives its results, and one more after them.
Values Reverser::record(const Node& loop) {
  GraphBuilder& b = builder();
  enter(loop);
  const Loop original(loop);
  const LoopShape shape(loop);
  const Value known_count = count_of(loop, shape);
  std::vector<DType> types;
  for (const Value value : state_among(shape, original.carried())) types.push_back(value->dtype());
  LoopHistory history(kernel_, types,
                      known_count != nullptr ? known_count->integer() : std::nullopt,
                      history_base_);

  // The new loop also carries the number of the iteration, and gives that as its last result.
  Values initial = mapped(original.initial());
  initial.push_back(b.integer(known_count != nullptr ? known_count->dtype() : DType::u64, 0));
  const Values results = b.loop(std::move(initial), [&](const Values& carried) {
    const Value iteration = carried.back();
    replace(original.carried(), carried);
    for (const Node* node : original.body().body) {
      if (node != shape.exit()) {
        visit(*node);
        continue;
      }
      const Exit exit(*node);
      Values given = mapped(exit.results());
      given.push_back(iteration);
      enter(loop);
      b.exit_if(mapped(exit.condition()), std::move(given));
      history.save(b, iteration, state_among(shape, mapped(original.carried())));
    }
    Values next = mapped(original.next());
    next.push_back(b.binary(Op::add, iteration, b.integer(iteration->dtype(), 1)));
    return next;
  });
  const Value count = known_count != nullptr ? known_count : results.back();
  recorded_.insert_or_assign(&loop, RecordedLoop{std::move(history), count});
  return results;
}

// Maps the loop's carried values to what they hold in this iteration, given its state.
void Reverser::set_carried(const Node& loop, const LoopShape& shape, Value iteration,
                           const Values& state) {
  GraphBuilder& b = builder();
  const Loop original(loop);
  auto next_of_state = state.begin();
  for (std::size_t k = 0; k < original.carried().size(); ++k) {
    const Value first = mapped(original.initial()[k]);
    const Value step = shape.step(k);
    if (step == nullptr) {
      replace(original.carried()[k], *next_of_state++);
      continue;
    }
    const Value distance = b.binary(Op::mul, b.cast(iteration, step->dtype()), mapped(step));
    replace(original.carried()[k], b.binary(Op::add, first, distance));
  }
}

// The same, with the state taken from the history. That keeps only some iterations, and `advance`
// lets it run forward from one of those.
void Reverser::go_back_to(const Node& loop, const LoopShape& shape, Value iteration) {
  const auto advance = [&](Value earlier, const Values& state) {
    set_carried(loop, shape, earlier, state);
    for (const Node* node : Loop(loop).body().body) {
      if (node != shape.exit()) visit(*node);
    }
    enter(loop);
    return state_among(shape, mapped(Loop(loop).next()));
  };
  const auto& [history, count] = recorded_.at(&loop);
  set_carried(loop, shape, iteration, history.recall(builder(), iteration, count, advance));
}

void Reverser::reverse_loop(const Node& node, Adjoints& adjoints) {
  GraphBuilder& b = builder();
  // Local memory does not outlast a task, so an outermost loop is recorded only now.
  if (!recorded_.contains(&node)) record(node);
  enter(node);
  const Loop loop(node);
  const LoopShape shape(node);
  // Each result is a carried value as it was at the exit, or an outer value.
  for (std::size_t k = 0; k < node.results.size(); ++k) {
    gather(adjoints, Exit(*shape.exit()).results()[k], take(adjoints, node.results[k]));
  }

  Countdown countdown(b, recorded_.at(&node).count);
  Values receivers;  // for each value that the countdown carries, whose adjoint it ends as

  // The adjoint of a carried value passes from each iteration to the one before it, and at last to
  // the initial value.
  std::vector<Adjoint> of_next(loop.carried().size());
  for (std::size_t k = 0; k < of_next.size(); ++k) {
    const Value carried = loop.carried()[k];
    if (!active_[carried]) continue;
    const Adjoint at_exit = take(adjoints, carried);
    const bool is_zero = at_exit.value == nullptr;
    of_next[k] = {countdown.carry(is_zero ? zero(carried) : at_exit.value),
                  is_zero || at_exit.bypassed};
    receivers.push_back(loop.initial()[k]);
  }
  go_back_to(node, shape, countdown.iteration());
  Adjoints found = sweep_and_reverse(node, loop.body(), of_next);
  Values next;
  for (const Value carried : loop.carried()) {
    if (!active_[carried]) continue;
    const Value adjoint = take(found, carried).value;
    next.push_back(adjoint != nullptr ? adjoint : zero(carried));
  }

  // The rest are the adjoints of outer values, which are summed over the iterations.
  for (const auto& [outer, adjoint] : found) {
    next.push_back(b.binary(Op::add, countdown.carry(zero(outer)), adjoint.value));
    receivers.push_back(outer);
  }

  const Values totals = countdown.finish(std::move(next));
  for (std::size_t k = 0; k < totals.size(); ++k) gather(adjoints, receivers[k], {totals[k], true});
}

}  // namespace taichi_lite::passes::autodiff
