#include "taichi_lite/passes/sparse/tree_columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <string_view>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Role;

constexpr std::array<std::string_view, sparse::role_count> role_names = {
    "counters", "data",  "table",          "mask",        "mask_snapshot",  "lengths",
    "owner",    "state", "block_snapshot", "free_blocks", "released_blocks"};

// Data is seen as the widest words that make up an item.
DType type_of(const sparse::Column& column) {
  const int bytes =
      1 << std::min(3, std::countr_zero(static_cast<std::uint64_t>(column.item_bytes)));
  return column.role == Role::data || bytes == 1 ? unsigned_integer(8 * bytes)
                                                 : signed_integer(8 * bytes);
}

Scalar divide_position(Op op, Scalar position, std::int64_t by) {
  const DType type = position.value->dtype();
  const Scalar value = position.as(unsigned_integer(bit_width(type)));
  return value.apply(op, value.with_bits(static_cast<Bits>(by))).as(type);
}

}  // namespace

Value IndexMath::quotient(Value value, std::int64_t by) const {
  return builder.binary(Op::floor_div, value, constant(by));
}

Value IndexMath::remainder(Value value, std::int64_t by) const {
  return builder.binary(Op::floor_mod, value, constant(by));
}

Value IndexMath::scale_add(Value value, std::int64_t factor, Value addend) const {
  return builder.binary(Op::add, builder.binary(Op::mul, value, constant(factor)), addend);
}

Scalar as_position(GraphBuilder& builder, Value value, DType type) {
  if (bit_width(value->dtype()) >= bit_width(type)) return {&builder, builder.cast(value, type)};
  return {&builder, builder.arithmetic(Op::index_cast, type, {builder.cast(value, DType::i32)})};
}

Scalar position_quotient(Scalar position, std::int64_t by) {
  return divide_position(Op::floor_div, position, by);
}

Scalar position_remainder(Scalar position, std::int64_t by) {
  return divide_position(Op::floor_mod, position, by);
}

void repeat(Scalar count, const std::function<void(Scalar)>& body) {
  if (count.value->integer() == 1) return body(count.constant(0));
  GraphBuilder& b = *count.builder;
  b.loop({count.constant(0).value}, [&](const Values& at) -> Values {
    b.exit_if(b.binary(Op::less_equal, count.value, at[0]), {});
    const Scalar index{&b, at[0]};
    body(index);
    return {(index + 1).value};
  });
}

TreeColumns::TreeColumns(Kernel& kernel, GraphBuilder& builder, int tree, bool deactivates)
    : kernel_(kernel), builder_(builder), tree_(tree), deactivates_(deactivates) {
  for (const sparse::Node& node : layout().nodes()) {
    std::int64_t largest = node.container_cells;
    for (const Layout::Axis& axis : node.shape) largest = std::max(largest, axis.extent);
    if (largest > std::numeric_limits<std::int32_t>::max()) index_type_ = DType::u64;
  }
}

int TreeColumns::add(Buffer buffer) {
  const int number = static_cast<int>(kernel_.buffers.size());
  buffer.rank = 1;
  buffer.origin = {0};
  buffer.extents = {std::numeric_limits<std::int64_t>::max()};
  for (const Buffer::Component& component : buffer.components) {
    buffer.extents[0] = std::min(buffer.extents[0], component.placement.element_count());
  }
  const int count = static_cast<int>(buffer.components.size());
  buffer.element = count == 1 ? Shape{} : Shape::vector(count);
  buffer.column_of = tree_;
  if (deactivates_ && !buffer.is_bookkeeping) {
    buffer.stored_with = first_data_;
    first_data_ = first_data_.value_or(number);
  }
  kernel_.buffers.push_back(std::move(buffer));
  return number;
}

int TreeColumns::buffer_of(int number) {
  if (const auto known = buffers_.find(number); known != buffers_.end()) return known->second;
  const sparse::Column& column = layout().column(number);
  Buffer buffer{.name = concatenate("tree", tree_, ".node", column.node, ".",
                                    role_names[static_cast<std::size_t>(column.role)]),
                .dtype = type_of(column),
                .is_bookkeeping = column.role != Role::data};
  const Level level{.extent = layout().most_items(column), .stride = column.item_bytes};
  for (std::int64_t offset = 0; offset < column.item_bytes; offset += byte_size(buffer.dtype)) {
    buffer.components.push_back({tree().parameter_of(number), {offset, {level}}});
  }
  return buffers_[number] = add(std::move(buffer));
}

int TreeColumns::add_fields(std::span<const int> fields, std::optional<int> stored_with) {
  Buffer joined{.dtype = kernel_.buffer(fields.front()).dtype, .stored_with = stored_with};
  for (const int number : fields) {
    const Buffer& field = kernel_.buffer(number);
    joined.name += concatenate(joined.name.empty() ? "" : "+", field.name);
    joined.components.insert(joined.components.end(), field.components.begin(),
                             field.components.end());
  }
  return add(std::move(joined));
}

Element TreeColumns::item(int node, Role role, Value index) {
  if (role == Role::table) {
    const DType type = index->dtype();
    const IndexMath on_positions{builder_, unsigned_integer(bit_width(type))};
    index = builder_.cast(
        layout().table_item(on_positions, node, builder_.cast(index, on_positions.type)), type);
  }
  const int buffer = buffer_of(layout().column_of(node, role));
  return {builder_, buffer, kernel_.buffer(buffer).dtype, builder_.integer(DType::i32, 0), {index}};
}

Element TreeColumns::counter(int pool, sparse::Counter counter) {
  return item(sparse::SparseLayout::root, Role::counters,
              builder_.integer(DType::i32, sparse::SparseLayout::counter_index(pool, counter)));
}

void TreeColumns::zero_item(int column, Value index) {
  const int buffer = buffer_of(column);
  const DType type = kernel_.buffer(buffer).dtype;
  for (int word = 0; word < kernel_.buffer(buffer).element.count(); ++word) {
    Element{builder_, buffer, type, builder_.integer(DType::i32, word), {index}}.store(
        builder_.constant(type, 0));
  }
}

}  // namespace taichi_lite::passes
