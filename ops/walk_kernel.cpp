#include "taichi_lite/ops/walk_kernel.h"

#include <algorithm>

#include "taichi_lite/ops/walk.h"

namespace taichi_lite::ops {
namespace {

constexpr int cache_line_bytes = 64;
// The processor's own prefetcher takes over within a row this long.
constexpr int longest_prefetch_bytes = 1024;

Number dot(const Number& start, std::span<const Number> left, std::span<const Number> right) {
  if (right.empty()) return start;
  return dot(start + (left.front() * right.front()), left.subspan(1), right.subspan(1));
}

Number row_major(const Number& start, std::span<const Number> at, std::span<const Number> extents) {
  if (at.empty()) return start;
  return row_major((start * extents.front()) + at.front(), at.subspan(1), extents.subspan(1));
}

}  // namespace

// The parameters come in the order in which `Walk::run` fills their slots.
WalkKernel::WalkKernel(dsl::Builder& builder, const Walk& walk,
                       std::span<const ScalarArgument> scalars)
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
                           ? Line(buffer, base, base, step, length, known(column_stride), is_zero)
                           : Line(buffer, base, base, known(step), length, integer(0), true));
    std::vector<Number>& strides = strides_.emplace_back();
    for (int axis = 0; axis < walk.outer_.size(); ++axis) strides.push_back(next());
  }
  for (int axis = 0; axis < walk.outer_.size() + 2; ++axis) counts_.push_back(next());
  for (const ScalarArgument& scalar : scalars) scalars_.emplace_back(scalar.name, next());
}

Number WalkKernel::integer(std::int64_t value) const {
  return constant(builder_, DType::i64, static_cast<Bits>(value));
}

const Number& WalkKernel::scalar(std::string_view name) const {
  const auto found =
      std::ranges::find_if(scalars_, [&](const auto& scalar) { return scalar.first == name; });
  expect(found != scalars_.end(), "a kernel reads only the scalars that its walk passes");
  return found->second;
}

Number WalkKernel::columns() const {
  return walk_.row() == Walk::Row::one_vector ? integer(walk_.hints_.lanes) : counts_.back();
}

void WalkKernel::loop(const std::optional<Number>& columns, const RowBody& body) const {
  const int outer = walk_.outer_.size();
  const bool has_items = walk_.axis_ >= 0 || !columns;
  std::vector<Number> extents(counts_.begin(), counts_.begin() + outer + (has_items ? 1 : 0));
  if (columns) extents.push_back(*columns);
  const auto visit = [&](const std::vector<Number>& at) {
    Lines lines;
    for (std::size_t number = 0; number < origins_.size(); ++number) {
      const Line line = origins_[number].moved(dot(integer(0), at, strides_[number]));
      lines.push_back(columns ? line.shifted(at.back()) : line);
    }
    body(walk_.axis_ >= 0 ? at[outer] : row_major(integer(0), at, extents),
         columns ? at.back() : integer(0), lines);
  };
  builder_.parallel_for(extents, visit, walk_.hints_);
}

void WalkKernel::for_each(const Body& body) const {
  loop(walk_.has_columns() ? std::optional(columns()) : std::nullopt,
       [&](const Number& item, const Number& /*lane*/, const Lines& lines) { body(item, lines); });
}

void WalkKernel::for_each_row(const RowBody& body) const {
  const int lanes = walk_.hints_.lanes;
  if (lanes == 1) return loop(std::nullopt, body);
  loop(integer(lanes), body);
}

void WalkKernel::prefetch_row(const Line& line, const Number& position) const {
  if (!line.has_memory()) return;
  if (line.is_same_in_every_column()) return line.prefetch(position, integer(0));
  const int size = byte_size(line.dtype());
  const Number columns = dsl::min(this->columns(), longest_prefetch_bytes / size);
  const int step = cache_line_bytes / size;
  if (walk_.row() == Walk::Row::any) {
    builder_.serial_for(dsl::range(integer(0), columns, step),
                        [&](const Number& column) { line.prefetch(position, column); });
  } else {
    for (int column = 0; column < walk_.hints_.lanes; column += step)
      line.prefetch(position, integer(column));
  }
  // A row that starts within a cache line ends in one more.
  line.prefetch(position, columns - 1);
}

void WalkKernel::for_columns(const Number& lane,
                             const std::function<void(const Number& shift)>& body) const {
  if (!walk_.has_columns() || walk_.row() == Walk::Row::one_vector) return body(integer(0));
  const Number& columns = counts_.back();
  if (walk_.row() == Walk::Row::part_of_one)
    return builder_.if_(lane < columns, [&] { body(integer(0)); });
  const int lanes = walk_.hints_.lanes;
  const Number whole = columns & -lanes;
  builder_.serial_for(dsl::range(integer(0), whole, lanes), body);
  if (lanes > 1) builder_.if_(whole + lane < columns, [&] { body(whole); });
}

}  // namespace taichi_lite::ops
