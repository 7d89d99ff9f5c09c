#include "taichi_lite/ops/walk.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/dsl/kernel.h"
#include "taichi_lite/runtime/array_argument.h"

namespace taichi_lite::ops {
namespace {

// Below this many elements, one thread finishes before another could start.
constexpr std::int64_t least_shared_work = 1 << 14;
// About what memory delivers to one core in the time of a miss.
constexpr std::int64_t prefetched_bytes = 8192;

// Kernels see every operand as one flat span, and offsets into it are 64 bits wide already.
constexpr Variant flat_spans{.wide = true};

}  // namespace

Walk::Walk(const Sizes& extents, std::span<const Array* const> operands, int axis,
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

Walk::Row Walk::row() const {
  if (columns_ == hints_.lanes) return Row::one_vector;
  return columns_ < hints_.lanes ? Row::part_of_one : Row::any;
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
  hints_.lanes = columns_ == 1 || (context.is_gpu() && columns_ < 8) ? 1 : 8;
  if (!context.is_gpu() && (columns_ == 2 || columns_ == 4))
    hints_.lanes = static_cast<int>(columns_);
  for (int lanes = 16; !context.is_gpu() && lanes <= most_lanes; lanes *= 2) {
    if (columns_ % lanes == 0) hints_.lanes = lanes;
  }
}

std::int64_t Walk::prefetch_distance(DType dtype) const {
  const std::int64_t row_bytes = std::max<std::int64_t>(columns_, 1) * byte_size(dtype);
  return std::clamp<std::int64_t>(prefetched_bytes / row_bytes, 4, 96);
}

std::int64_t Walk::run(Context& context, std::string_view name, std::initializer_list<int> choices,
                       std::initializer_list<ScalarArgument> scalars, const Generator& generate,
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
  choose(row());
  for (const int choice : choices) choose(choice);

  // The slots come in the order in which WalkKernel declares its parameters.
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
      const Array::Span span = array->span();
      const std::int64_t step = 1;
      const std::byte* const lowest = array->address - (span.below * byte_size(array->dtype));
      pack(ArrayArgument{lowest, array->dtype, {&span.count, 1}, {&step, 1}}, 1, pass);
      pass(span.below);
    }
    pass(axis_ >= 0 ? array->strides[axis_] : 0);
    pass(axis_ >= 0 ? array->extents[axis_] : 1);
    pass(has_columns() ? array->strides[column_axis_] : 0);
    for (const std::int64_t axis : outer_axes_) pass(array->strides[static_cast<int>(axis)]);
  }
  for (const std::int64_t extent : outer_) pass(extent);
  pass(items_);
  pass(columns_);
  for (const ScalarArgument& scalar : scalars) pass(scalar.value);

  const auto compile = [&](codegen::Compiler& compiler) {
    const auto trace = [&](dsl::Builder& builder) {
      std::vector<Number> results;
      const WalkKernel kernel(builder, *this, scalars);
      if (const std::optional<Number> result = generate(kernel)) results.push_back(*result);
      return results;
    };
    const dsl::DynamicKernel kernel(std::string(name), trace,
                                    {.fast_math = false, .check_bodies = false});
    ir::Kernel traced = kernel.traced();
    traced.iterations = ir::Iterations::independent;
    return compiler.compile(traced, flat_spans);
  };
  auto result = static_cast<Slot>(otherwise);
  context.kernel(key, std::cref(compile)).launch(std::span(slots).first(used), {&result, 1});
  return static_cast<std::int64_t>(result);
}

}  // namespace taichi_lite::ops
