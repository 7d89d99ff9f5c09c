#include "taichi_lite/frontend/recursion/call_stack.h"

#include <algorithm>
#include <array>
#include <bit>

#include "taichi_lite/frontend/message.h"
#include "taichi_lite/ir/element.h"

namespace taichi_lite::frontend {
namespace {

using namespace ir;

// Tail calls take no room, and their limit is there to end a mistake quickly.
constexpr std::int64_t deepest_tail_call = std::int64_t{1} << 22;

int words_in(DType type) { return bit_width(type) == 64 ? 2 : 1; }

// The integer type with the same bits.
DType raw_type(DType type) { return is_float(type) ? unsigned_integer(bit_width(type)) : type; }

}  // namespace

CallStack::CallStack(Tracer& tracer, std::span<const ResumePoint> points)
    : tracer_(tracer),
      builder_(tracer.builder()),
      points_(points),
      point_bits_(points.empty() ? 0 : static_cast<int>(std::bit_width(points.size() - 1))),
      top_(tracer.add_variable("stack_top", DType::i32, 1)),
      depth_(tracer.add_variable("call_depth", DType::i32, 1)) {
  builder_.declare(top_);
  builder_.declare(depth_);
}

const Variable& CallStack::variable(int number) const {
  return tracer_.kernel().variables[static_cast<std::size_t>(number)];
}

int CallStack::words_of(const LiveValues& live) const {
  int words = 1;
  for (const Value value : live.values) words += words_in(value->dtype());
  for (const auto& [number, index] : live.elements) {
    const int count = index == LiveValues::whole_array ? variable(number).size : 1;
    words += count * words_in(variable(number).dtype);
  }
  return words;
}

Scalar CallStack::get(int variable) {
  return {&builder_, builder_.get(variable, DType::i32, builder_.integer(DType::i32, 0))};
}

void CallStack::set(int variable, Scalar value) {
  builder_.set(variable, builder_.integer(DType::i32, 0), value.value);
}

void CallStack::store(Scalar position, Value value) {
  const Scalar bits{&builder_, builder_.bit_cast(value, raw_type(value->dtype()))};
  for (int k = 0; k < words_in(value->dtype()); ++k) {
    const Element word{builder_,
                       tracer_.call_stack(),
                       DType::u32,
                       position.constant(0).value,
                       {(position + k).value}};
    word.store((k == 0 ? bits : bits >> 32).as(DType::u32).value);
  }
}

Value CallStack::load(Scalar position, DType type) {
  const auto word = [&](int k) {
    const Element element{builder_,
                          tracer_.call_stack(),
                          DType::u32,
                          position.constant(0).value,
                          {(position + k).value}};
    return Scalar{&builder_, element.load()}.as(raw_type(type));
  };
  Scalar bits = word(0);
  if (words_in(type) == 2) bits = bits | (word(1) << 32);
  return builder_.bit_cast(bits.value, type);
}

void CallStack::lay_out(const LiveValues& live, Scalar start,
                        const std::function<void(Scalar, Value)>& visit_value,
                        const std::function<void(Scalar, int, Value)>& visit_element) {
  int offset = 0;
  for (const Value value : live.values) {
    visit_value(start + offset, value);
    offset += words_in(value->dtype());
  }
  for (const auto& [number, index] : live.elements) {
    const int words = words_in(variable(number).dtype);
    const int size = variable(number).size;
    if (index != LiveValues::whole_array) {
      visit_element(start + offset, number, start.constant(index).value);
      offset += words;
      continue;
    }
    builder_.loop({start.constant(0).value}, [&](const Values& carried) -> Values {
      const Scalar k{&builder_, carried[0]};
      builder_.exit_if(k.constant(size).apply(Op::less_equal, k).value, {});
      visit_element(start + (k * words) + offset, number, k.value);
      return {(k + 1).value};
    });
    offset += size * words;
  }
}

void CallStack::check_room(const std::string& callee, std::span<const std::optional<int>> calls) {
  const Scalar depth = get(depth_);
  const auto count = static_cast<int>(calls.size());
  const auto stop_unless = [&](Scalar fits, const char* advice) {
    // Python knows a RecursionError by the first words.
    const std::array message = {
        Phrase{concatenate("stack overflow: the recursion in '", callee, "' is more than ")},
        Phrase{"", Tensor::of(((depth >> point_bits_) + count).value)},
        Phrase{concatenate(" calls deep. Check that it ends", advice)}};
    require(tracer_, fits.value, message);
  };

  int words = 0;
  for (const std::optional<int>& point : calls) {
    if (point) words += words_of(points_[static_cast<std::size_t>(*point)].live);
  }
  if (words > 0) {
    const Scalar size{&builder_, builder_.leaf(Op::stack_words, Type::of(DType::i32),
                                               {.subject = Subject::buffer(tracer_.call_stack())})};
    stop_unless(get(top_) < size + (1 - words),
                ". For more stack, ti.init takes cuda_stack_limit=... on CUDA, and cpu_lanes=1 "
                "where ti.inspect shows several lanes");
  }
  if (std::ranges::count(calls, std::optional<int>()) > 0) {
    const std::int64_t fits_header = std::int64_t{1} << (30 - point_bits_);
    const std::int64_t limit = std::min(deepest_tail_call, fits_header);
    stop_unless(depth < depth.constant((limit - count) << point_bits_), ", or write it as a loop");
  }
}

void CallStack::deepen() { set(depth_, get(depth_) + (1 << point_bits_)); }

void CallStack::push(int point, const Names& names) {
  const LiveValues& live = points_[static_cast<std::size_t>(point)].live;
  const Scalar start = get(top_);
  lay_out(
      live, start, [&](Scalar position, Value value) { store(position, names.value(value)); },
      [&](Scalar position, int number, Value index) {
        store(position, builder_.get(names.variable(number), variable(number).dtype, index));
      });
  store(start + (words_of(live) - 1), (get(depth_) + point).value);
  set(top_, start + words_of(live));
}

Value CallStack::is_empty() {
  const Scalar top = get(top_);
  return top.apply(Op::equal, top.constant(0)).value;
}

Value CallStack::read_header() {
  const Scalar header{&builder_, load(get(top_) + -1, DType::i32)};
  set(depth_, header & header.constant(-(1 << point_bits_)));
  return (header & header.constant((1 << point_bits_) - 1)).value;
}

void CallStack::pop(int point, const Names& names) {
  const LiveValues& live = points_[static_cast<std::size_t>(point)].live;
  const Scalar start = get(top_) + -words_of(live);
  lay_out(
      live, start,
      [&](Scalar position, Value value) { names.set_value(value, load(position, value->dtype())); },
      [&](Scalar position, int number, Value index) {
        builder_.set(names.variable(number), index, load(position, variable(number).dtype));
      });
  set(top_, start);
}

}  // namespace taichi_lite::frontend
