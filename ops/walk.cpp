#include "taichi_lite/ops/walk.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/dsl/kernel.h"

namespace taichi_lite::ops {
namespace {

// Below this many elements, one thread finishes before another could start.
constexpr std::int64_t least_shared_work = 1 << 14;

// Kernels see every operand as one flat span, and offsets into it are 64 bits wide already.
constexpr Variant flat_spans{.wide = true};

Number dot(const Number& start, std::span<const Number> left, std::span<const Number> right) {
  if (right.empty()) return start;
  return dot(start + (left.front() * right.front()), left.subspan(1), right.subspan(1));
}

Number row_major(const Number& start, std::span<const Number> at, std::span<const Number> extents) {
  if (at.empty()) return start;
  return row_major((start * extents.front()) + at.front(), at.subspan(1), extents.subspan(1));
}

}  // namespace

Number constant(dsl::Builder& builder, DType dtype, Bits bits) {
  return builder.constant(dsl::Constant(dtype, {}, {bits}));
}

Fiber::Fiber(const std::optional<dsl::DynamicBuffer>& buffer, const Number& base,
             const Number& step, const Number& length, const Number& column_stride,
             bool same_in_every_column)
    : buffer_(buffer),
      base_(base),
      step_(step),
      length_(length),
      column_stride_(column_stride),
      same_in_every_column_(same_in_every_column) {}

Number Fiber::operator[](const Number& position) const {
  return buffer_ ? Number(at(position)) : base_;
}

dsl::Element<dsl::Dynamic> Fiber::at(const Number& position) const {
  return buffer_.value()[base_ + (position * step_)];
}

Number Fiber::value() const { return buffer_ ? Number(place()) : base_; }

dsl::Element<dsl::Dynamic> Fiber::place() const { return buffer_.value()[base_]; }

Fiber Fiber::shifted(const Number& columns) const { return moved(columns * column_stride_); }

Fiber Fiber::moved(const Number& offset) const {
  if (!buffer_) return *this;
  return {buffer_, base_ + offset, step_, length_, column_stride_, same_in_every_column_};
}

// The parameters come in the order in which `Walk::run` fills their slots.
Program::Program(dsl::Builder& builder, const Walk& walk, int scalar_count)
    : builder_(builder), walk_(walk) {
  int parameters = 0;
  const auto name = [&] { return concatenate("parameter", parameters++); };
  const auto next = [&](DType dtype = DType::i64) { return builder.parameter(name(), dtype); };
  for (const auto& [array, kind] : walk.operands()) {
    std::optional<dsl::DynamicBuffer> buffer;
    if (kind != Walk::Stride::no_memory) {
      buffer.emplace(builder.buffer(name(), {.dtype = array->dtype, .index = DType::i64}));
    }
    const Number base = next(buffer ? DType::i64 : array->dtype);
    const Number step = next();
    const Number length = next();
    const Number column_stride = next();
    const bool is_zero = kind == Walk::Stride::zero || !buffer;
    const auto known = [&, is_any = kind == Walk::Stride::any](const Number& given) {
      return is_any ? given : integer(is_zero ? 0 : 1);
    };
    origins_.push_back(walk.has_columns()
                           ? Fiber(buffer, base, step, length, known(column_stride), is_zero)
                           : Fiber(buffer, base, known(step), length, integer(0), true));
    std::vector<Number>& strides = strides_.emplace_back();
    for (int axis = 0; axis < walk.outer_.size(); ++axis) strides.push_back(next());
  }
  for (int axis = 0; axis < walk.outer_.size() + 2; ++axis) counts_.push_back(next());
  for (int number = 0; number < scalar_count; ++number) scalars_.push_back(next());
}

Number Program::integer(std::int64_t value) const {
  return constant(builder_, DType::i64, static_cast<Bits>(value));
}

void Program::loop(const std::optional<Number>& columns, const RowBody& body) const {
  const int outer = walk_.outer_.size();
  const bool has_items = walk_.axis_ >= 0 || !columns;
  std::vector<Number> extents(counts_.begin(), counts_.begin() + outer + (has_items ? 1 : 0));
  if (columns) extents.push_back(*columns);
  const auto visit = [&](const std::vector<Number>& at) {
    Fibers fibers;
    for (std::size_t number = 0; number < origins_.size(); ++number) {
      const Fiber fiber = origins_[number].moved(dot(integer(0), at, strides_[number]));
      fibers.push_back(columns ? fiber.shifted(at.back()) : fiber);
    }
    body(walk_.axis_ >= 0 ? at[outer] : row_major(integer(0), at, extents),
         columns ? at.back() : integer(0), fibers);
  };
  builder_.parallel_for(extents, visit, walk_.hints_);
}

void Program::for_each(const Body& body) const {
  loop(walk_.has_columns() ? std::optional(counts_.back()) : std::nullopt,
       [&](const Number& item, const Number& /*lane*/, const Fibers& fibers) {
         body(item, fibers);
       });
}

void Program::for_each_row(const RowBody& body) const {
  const int lanes = walk_.hints_.lanes;
  if (lanes == 1) return loop(std::nullopt, body);
  loop(integer(lanes), body);
}

void Program::for_columns(const Number& lane,
                          const std::function<void(const Number& shift)>& body) const {
  if (!walk_.has_columns()) return body(integer(0));
  const Number& columns = counts_.back();
  const int lanes = walk_.hints_.lanes;
  const Number whole = columns & -lanes;
  builder_.serial_for(dsl::range(integer(0), whole, lanes), body);
  if (lanes > 1) builder_.if_(whole + lane < columns, [&] { body(whole); });
}

Walk::Walk(const Sizes& extents, std::initializer_list<const Array*> operands, int axis,
           std::int64_t items)
    : axis_(axis), items_(items) {
  for (int next = 0; next < extents.size(); ++next) {
    if (next == axis || extents[next] == 1) continue;
    const auto continues = [&](const Array* array) {
      return array->strides[column_axis_] == array->strides[next] * extents[next];
    };
    if (has_columns() && !std::ranges::all_of(operands, continues)) end_columns();
    columns_ *= extents[next];
    column_axis_ = next;
  }
  if (has_columns() && column_axis_ < axis) end_columns();
  for (const Array* array : operands) operands_.at(operand_count_++) = {array, kind_of(*array)};
}

void Walk::end_columns() {
  outer_.push_back(std::exchange(columns_, 1));
  outer_axes_.push_back(std::exchange(column_axis_, -1));
}

Walk::Stride Walk::kind_of(const Array& array) const {
  if (array.constant || array.count() == 0) return Stride::no_memory;
  const int axis = has_columns() ? column_axis_ : axis_;
  if (axis < 0 || array.extents[axis] == 1 || array.strides[axis] == 1) return Stride::one;
  return array.strides[axis] == 0 ? Stride::zero : Stride::any;
}

void Walk::has_inner_loops(const Context& context, std::int64_t work, int most_lanes) {
  hints_.max_threads = !context.is_gpu() && work < least_shared_work ? 1 : 0;
  // A masked tail costs several full vectors, so wide vectors are for rows that they divide.
  hints_.lanes = columns_ < 8 ? 1 : 8;
  if (!context.is_gpu() && columns_ % most_lanes == 0) hints_.lanes = most_lanes;
}

std::int64_t Walk::run(Context& context, std::string_view name, std::initializer_list<int> choices,
                       std::initializer_list<std::int64_t> scalars, const Recipe& recipe,
                       std::int64_t otherwise) const {
  if (items_ == 0 || columns_ == 0 || rows() == 0) return otherwise;
  KernelKey key{name};
  std::size_t chosen = 0;
  const auto choose = [&](auto choice) {
    key.choices.at(chosen++) = static_cast<std::uint8_t>(choice);
  };
  for (const int choice : {outer_.size(), int{has_columns()}, hints_.lanes, hints_.max_threads}) {
    choose(choice);
  }
  for (const int choice : choices) choose(choice);

  constexpr std::size_t slot_limit = (operand_limit + 1) * (Sizes::capacity + 8);
  std::array<Slot, slot_limit> slots;
  std::size_t used = 0;
  const auto pass = [&](auto value) { slots.at(used++) = static_cast<Slot>(value); };
  for (const auto& [array, kind] : operands()) {
    choose(array->dtype);
    choose(kind);
    if (kind == Stride::no_memory) {
      pass(array->constant.value_or(0));
    } else {
      const auto [count, below] = array->span();
      pass(reinterpret_cast<Slot>(array->address - (below * byte_size(array->dtype))));
      for (const std::int64_t value : {count, std::int64_t{1}, below}) pass(value);
    }
    pass(axis_ >= 0 ? array->strides[axis_] : 0);
    pass(axis_ >= 0 ? array->extents[axis_] : 1);
    pass(has_columns() ? array->strides[column_axis_] : 0);
    for (const std::int64_t axis : outer_axes_) pass(array->strides[static_cast<int>(axis)]);
  }
  for (const std::int64_t extent : outer_) pass(extent);
  pass(items_);
  pass(columns_);
  for (const std::int64_t scalar : scalars) pass(scalar);

  const auto compile = [&](codegen::Compiler& compiler) {
    const auto trace = [&](dsl::Builder& builder) {
      std::vector<Number> results;
      const Program program(builder, *this, static_cast<int>(scalars.size()));
      if (const std::optional<Number> result = recipe(program)) results.push_back(*result);
      return results;
    };
    const dsl::DynamicKernel kernel(std::string(name), trace, {.fast_math = false});
    ir::Kernel traced = kernel.traced();
    traced.iterations = ir::Iterations::independent;
    return compiler.compile(traced, flat_spans);
  };
  auto result = static_cast<Slot>(otherwise);
  context.kernel(key, std::cref(compile)).launch(std::span(slots).first(used), {&result, 1});
  return static_cast<std::int64_t>(result);
}

}  // namespace taichi_lite::ops
