#include "taichi_lite/passes/sparse/tree_changes.h"

#include <algorithm>
#include <array>

#include "taichi_lite/passes/sparse/gpu_blocks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Kind;
using sparse::Role;

constexpr std::int64_t most_kept_chunks = 4;
constexpr std::int64_t most_kept_bytes = 1024;

void release(TreeWalker& walker, int pointer, Value position) {
  TreeColumns& columns = walker.columns();
  GraphBuilder& b = columns.builder();
  position = b.cast(position, columns.layout().position_type(pointer));
  if (walker.task().on_gpu) return release_on_gpu(columns, pointer, position);
  b.when(b.cast(columns.item(pointer, Role::table, position).load(), DType::u1), [&] {
    b.append(Op::release_block, {}, {position}, {.subject = columns.subject_for(pointer)});
  });
}

// How many chunks a list keeps when it is emptied. It keeps none that has a tree below it.
std::int64_t kept_chunks(const sparse::SparseLayout& layout, int list) {
  const int pool = layout.node(list).parent;
  std::int64_t bytes = 0;
  for (const sparse::Column& column : layout.columns()) {
    if (column.pool != pool || !column.is_contents()) continue;
    if (column.role != Role::data) return 0;
    bytes += column.block_bytes();
  }
  return bytes == 0 ? 0 : std::min(most_kept_chunks, most_kept_bytes / bytes);
}

void zero_chunks(TreeWalker& walker, int list, const TreeCell& head_cell, Scalar length) {
  TreeColumns& columns = walker.columns();
  GraphBuilder& b = columns.builder();
  const sparse::SparseLayout& layout = columns.layout();
  const sparse::Node& node = layout.node(list);
  const std::size_t own_axis = node.index_of(node.axes.front().number);
  TreeCell chunk = head_cell;
  std::shift_right(chunk.indices.begin() + static_cast<std::ptrdiff_t>(own_axis),
                   chunk.indices.end(), 1);
  repeat(position_quotient(length - 1, node.container_cells) + 1, [&](Scalar number) {
    chunk.indices[own_axis] = number.as(columns.math().type).value;
    walker.open_scope();
    const Value block = walker.find(node.parent, chunk, Intent::keep_inactive).position;
    walker.close_scope();
    for (int each = 0; each < std::ssize(layout.columns()); ++each) {
      const sparse::Column& column = layout.column(each);
      if (column.pool != node.parent || !column.is_contents()) continue;
      const Scalar start = as_position(b, block, layout.position_type(column.node));
      const Scalar count = start.with_bits(static_cast<Bits>(column.items));
      repeat(count, [&](Scalar item) { columns.zero_item(each, ((start * count) + item).value); });
    }
  });
}

// A short list is likely to be filled again at once, as a cell's list of particles is at each step.
// So it keeps its chunks, and gives them up when it is emptied while empty or long.
void empty_list(TreeWalker& walker, int list, const TreeCell& head_cell) {
  TreeColumns& columns = walker.columns();
  GraphBuilder& b = columns.builder();
  const sparse::SparseLayout& layout = columns.layout();
  const sparse::Node& node = layout.node(list);
  const int top = layout.top_of(list);
  const std::int64_t entries = layout.node(top).container_cells;
  const std::int64_t covered = node.shape[node.index_of(node.axes.front().number)].extent / entries;

  const Found head = walker.find(node.head, head_cell, Intent::read);
  const Scalar length{&b, walker.length(list, head.position)};
  const Scalar kept = length.with_bits(static_cast<Bits>(
      std::min(kept_chunks(layout, list) * node.container_cells, node.max_length)));
  const auto keep_chunks = [&] {
    zero_chunks(walker, list, head_cell, length);
    return Values{};
  };
  const auto release_chunks = [&] {
    const DType type = layout.position_type(top);
    const Scalar container = as_position(b, head.position, type);
    const Scalar first = container * container.with_bits(static_cast<Bits>(entries));
    const Scalar last_cell = max(max(length, kept), length.constant(1)) - 1;
    repeat(position_quotient(as_position(b, last_cell.value, DType::i64), covered).as(type) + 1,
           [&](Scalar entry) { release(walker, top, (first + entry).value); });
    return Values{};
  };
  b.when(head.exists, [&] {
    const Value is_short = kept.value->integer() == 0
                               ? b.boolean(false)
                               : ((0 < length) & length.apply(Op::less_equal, kept)).value;
    b.branch(is_short, keep_chunks, release_chunks);
    // The list of an inactive cell lies in the block of zeros, which nothing may write.
    b.when((0 < length).value, [&] {
      columns.item(list, Role::lengths, head.position).store(length.constant(0).value);
    });
  });
}

}  // namespace

void zero_masked_cell(TreeWalker& walker, int number, Value position) {
  TreeColumns& columns = walker.columns();
  const sparse::SparseLayout& layout = columns.layout();
  const sparse::Node& node = layout.node(number);
  for (int each = 0; each < std::ssize(layout.columns()); ++each) {
    const sparse::Column& column = layout.column(each);
    if (column.pool != node.pool || !column.is_contents() ||
        !layout.is_at_or_below(column.node, number) ||
        each == layout.column_of(number, Role::mask)) {
      continue;
    }
    const DType type = layout.position_type(
        column.role == Role::lengths ? layout.node(column.node).head : column.node);
    const Scalar start = as_position(columns.builder(), position, type);
    const Scalar count = start.with_bits(static_cast<Bits>(column.items / node.block_cells));
    repeat(count, [&](Scalar item) {
      const Value index = ((start * count) + item).value;
      column.role == Role::table ? release(walker, column.node, index)
                                 : columns.zero_item(each, index);
    });
  }
}

void deactivate(TreeWalker& walker, int node, const TreeCell& cell, std::uint8_t inactive_mark) {
  TreeColumns& columns = walker.columns();
  GraphBuilder& b = columns.builder();
  const Kind kind = columns.layout().node(node).kind;
  if (kind == Kind::list) {
    empty_list(walker, node, cell);
  } else if (kind == Kind::pointer) {
    const Found found = walker.locate(node, cell, Intent::read);
    b.when(found.exists, [&] { release(walker, node, found.position); });
  } else if (kind == Kind::bitmasked) {
    const Value position = walker.find(node, cell, Intent::read).position;
    b.when(walker.is_active(node, cell), [&] {
      zero_masked_cell(walker, node, position);
      columns.item(node, Role::mask, position).store(b.integer(DType::u8, inactive_mark));
    });
  }
  walker.after_deactivation();
}

Value append(TreeWalker& walker, int list, const TreeCell& head_cell,
             std::optional<Value> is_alone) {
  TreeColumns& columns = walker.columns();
  GraphBuilder& b = columns.builder();
  const sparse::Node& node = columns.layout().node(list);
  const Found head =
      walker.find(node.head, walker.for_activation(node.head, head_cell), Intent::activate);
  const Scalar full{&b, b.integer(DType::i32, node.max_length)};
  const auto count_alone = [&] {
    return Values{columns.item(list, Role::lengths, head.position)
                      .update({.sharing = Sharing::exclusive, .relaxed = true},
                              std::array{full.constant(1).value})};
  };
  const auto count_together = [&] {
    return Values{walker.update_length(list, head.position, AtomicOp::add, full.constant(1)).value};
  };
  const auto lengthen = [&] {
    const Scalar old{&b,
                     b.branch(is_alone.value_or(b.boolean(false)), count_alone, count_together)[0]};
    const auto undo = [&] {
      walker.update_length(list, head.position, AtomicOp::exchange, full);
      return Values{full.value};
    };
    return b.branch((old < full).value, [&] { return Values{old.value}; }, undo);
  };
  const Value index =
      b.branch(walker.is_kept(node.head, head), lengthen, [&] { return Values{full.value}; })[0];
  walker.note_activation(list);
  return index;
}

}  // namespace taichi_lite::passes
