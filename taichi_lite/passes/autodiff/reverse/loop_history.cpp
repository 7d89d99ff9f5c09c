#include "taichi_lite/passes/autodiff/reverse/loop_history.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "taichi_lite/ir/element.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// The places cover this many bits. Each further block of iterations is reached from the very start.
constexpr int covered_bits = 24;

// A larger state gets a smaller base, which trades time for memory.
int digit_bits_for(const std::vector<DType>& types) {
  int bytes = 0;
  for (const DType type : types) bytes += byte_size(type);
  if (bytes <= 128) return 5;
  return bytes <= 512 ? 3 : 2;
}

Value with(GraphBuilder& b, Op op, Value left, std::int64_t right) {
  return b.binary(op, left, b.integer(left->dtype(), right));
}

}  // namespace

LoopHistory::LoopHistory(Kernel& kernel, std::vector<DType> types,
                         std::optional<std::int64_t> count, unsigned largest_base)
    : types_(std::move(types)),
      digit_bits_(std::min(digit_bits_for(types_), std::countr_zero(largest_base))),
      places_((covered_bits + digit_bits_ - 1) / digit_bits_) {
  // The first slot is for iteration zero, and the last for those beyond the highest place.
  int slots = (places_ * ((1 << digit_bits_) - 1)) + 2;
  holds_all_ = count && *count >= 0 && *count <= slots;
  if (holds_all_) slots = std::max(static_cast<int>(*count), 1);
  for (const DType type : types_) {
    buffers_.push_back(add_local_buffer(kernel, "loop history", type, slots));
  }
}

// The place of the lowest digit that is not zero, or `places_` if that is higher.
Value LoopHistory::place_of(GraphBuilder& b, Value iteration) const {
  const Value below =
      b.binary(Op::bit_and, b.unary(Op::bit_not, iteration), with(b, Op::sub, iteration, 1));
  const Value zeros = b.cast(b.unary(Op::popcount, below), DType::u32);
  return b.cast(with(b, Op::min, with(b, Op::div, zeros, digit_bits_), places_),
                iteration->dtype());
}

Value LoopHistory::slot_of(GraphBuilder& b, Value iteration) const {
  if (holds_all_) return b.cast(iteration, DType::i32);
  const int largest_digit = (1 << digit_bits_) - 1;
  const Value place = place_of(b, iteration);
  const Value shifted = b.binary(Op::shift_right, iteration, with(b, Op::mul, place, digit_bits_));
  const Value digit = b.select(with(b, Op::equal, place, places_), b.integer(place->dtype(), 1),
                               with(b, Op::bit_and, shifted, largest_digit));
  const Value slot = b.binary(Op::add, with(b, Op::mul, place, largest_digit), digit);
  return b.cast(b.select(with(b, Op::equal, iteration, 0), iteration, slot), DType::i32);
}

void LoopHistory::save(GraphBuilder& b, Value iteration, const Values& state) const {
  const Value slot = slot_of(b, iteration);
  for (std::size_t k = 0; k < types_.size(); ++k) {
    Element{b, buffers_[k], types_[k], slot}.store(state[k]);
  }
}

Values LoopHistory::load(GraphBuilder& b, Value iteration) const {
  const Value slot = slot_of(b, iteration);
  Values state;
  for (std::size_t k = 0; k < types_.size(); ++k) {
    state.push_back(Element{b, buffers_[k], types_[k], slot}.load());
  }
  return state;
}

void LoopHistory::refill(GraphBuilder& b, Value iteration, const Advance& advance) const {
  const DType type = iteration->dtype();
  const Value later = with(b, Op::add, iteration, 1);
  const Value place = place_of(b, later);
  const Value span =
      b.binary(Op::shift_left, b.integer(type, 1), with(b, Op::mul, place, digit_bits_));
  const Value start = b.select(with(b, Op::equal, place, places_), b.integer(type, 0),
                               b.binary(Op::sub, later, span));
  Values initial = load(b, start);
  initial.push_back(start);
  b.loop(std::move(initial), [&](const Values& carried) {
    const Value current = carried.back();
    b.exit_if(b.binary(Op::equal, current, iteration), {});
    Values next = advance(current, {carried.begin(), carried.end() - 1});
    save(b, with(b, Op::add, current, 1), next);
    next.push_back(with(b, Op::add, current, 1));
    return next;
  });
}

Values LoopHistory::recall(GraphBuilder& b, Value iteration, Value count,
                           const Advance& advance) const {
  if (types_.empty()) return {};
  if (!holds_all_) {
    const Value later = with(b, Op::add, iteration, 1);
    const Value used_up =
        with(b, Op::equal, with(b, Op::bit_and, later, (1 << digit_bits_) - 1), 0);
    b.when(b.binary(Op::bit_and, used_up, b.binary(Op::not_equal, later, count)),
           [&] { refill(b, iteration, advance); });
  }
  return load(b, iteration);
}

}  // namespace taichi_lite::passes::autodiff
