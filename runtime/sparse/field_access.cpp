#include "taichi_lite/runtime/sparse/field_access.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "taichi_lite/runtime/sparse/cell_walker.h"

namespace taichi_lite::sparse {
namespace {

// In bytes. Shorter runs cost less to copy to the host and back, many at a time, than a call each.
constexpr std::int64_t shortest_gpu_fill = 4096;

HostIndices padded(std::span<const std::int64_t> indices) {
  HostIndices all{};
  std::ranges::copy(indices, all.begin());
  return all;
}

// Sizes that are constants make each of these one move.
void copy_scalar(void* to, const void* from, int bytes) {
  switch (bytes) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, 8); break;
  }
}

// Its arguments are values, which the stores cannot change, so the loop keeps them in registers.
void fill_strided(std::byte* to, std::int64_t stride, std::int64_t count, Bits value, int bytes) {
  for (std::int64_t k = 0; k < count; ++k) copy_scalar(to + (k * stride), &value, bytes);
}

std::int64_t element_number(const HostIndices& indices, std::span<const std::int64_t> extents) {
  std::int64_t number = 0;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    number = (number * extents[axis]) + indices[axis];
  }
  return number;
}

}  // namespace

ComponentAccess::ComponentAccess(Tree& tree, int column, std::int64_t offset, int scalar_bytes,
                                 std::span<const std::int64_t> extents)
    : tree_(tree),
      column_(column),
      node_(tree.layout().column(column).node),
      offset_(offset),
      item_bytes_(tree.layout().column(column).item_bytes),
      scalar_bytes_(scalar_bytes),
      extents_(extents) {}

ComponentAccess::Row ComponentAccess::row() const {
  const SparseLayout& layout = tree_.layout();
  Row found;
  for (int number = node_; number != SparseLayout::root; number = layout.node(number).parent) {
    const Node& node = layout.node(number);
    if (node.kind == Kind::pointer) break;
    found.has_marks = found.has_marks || node.kind != Kind::dense;
    if (node.axes.empty()) continue;
    found.axis = layout.node(node_).index_of(node.axes.back().number);
    found.length = node.axes.back().extent;
    found.element_step = 1;
    for (const std::int64_t extent : extents_.subspan(found.axis + 1)) found.element_step *= extent;
    break;
  }
  return found;
}

Bits ComponentAccess::read(HostColumns& columns, std::span<const std::int64_t> indices) const {
  Bits value = 0;
  const std::int64_t position = CellWalker(columns).find(node_, padded(indices));
  copy_scalar(&value, columns.at(column_, offset_of(position)), scalar_bytes_);
  return value;
}

void ComponentAccess::write(HostColumns& columns, std::span<const std::int64_t> indices,
                            Bits value) const {
  const std::int64_t position = CellWalker(columns).activate(node_, padded(indices));
  copy_scalar(columns.at(column_, offset_of(position)), &value, scalar_bytes_);
}

Bits ComponentAccess::read(std::span<const std::int64_t> indices) const {
  Bits value = 0;
  with_columns(tree_, [&](HostColumns& columns) { value = read(columns, indices); });
  return value;
}

void ComponentAccess::write(std::span<const std::int64_t> indices, Bits value) const {
  with_columns(tree_, [&](HostColumns& columns) { write(columns, indices, value); });
}

void ComponentAccess::fill_run(HostColumns& columns, std::int64_t first, std::int64_t count,
                               Bits value) const {
  if (!columns.is_in_place() && count * item_bytes_ >= shortest_gpu_fill) {
    const auto scalar =
        std::as_bytes(std::span(&value, 1)).first(static_cast<std::size_t>(scalar_bytes_));
    return columns.fill_on_gpu(column_, offset_of(first), scalar, count);
  }
  if (columns.is_in_place()) {
    return fill_strided(columns.at(column_, offset_of(first)), item_bytes_, count, value,
                        scalar_bytes_);
  }
  for (std::int64_t position = first; position < first + count; ++position) {
    copy_scalar(columns.at(column_, offset_of(position)), &value, scalar_bytes_);
  }
}

void ComponentAccess::fill(Bits value) const {
  with_columns(tree_, [&](HostColumns& columns) {
    const Node& node = tree_.layout().node(node_);
    const bool is_alone = item_bytes_ == scalar_bytes_;
    std::int64_t first = 0;
    std::int64_t count = 0;
    // Inactive cells hold zeros already, so they need not be found and left out.
    if (value == 0 && (is_alone || !columns.is_in_place())) {
      count = node.block_cells;
      if (node.pool != none) {
        first = first_block * node.block_cells;
        count *= columns.count(node.pool, Counter::used);
      }
      return is_alone ? columns.zero(column_, first, count)
                      : fill_run(columns, first, count, value);
    }
    CellWalker(columns).for_each_active_run(node_, [&](std::int64_t start, std::int64_t length) {
      if (start != first + count) {
        fill_run(columns, std::exchange(first, start), std::exchange(count, 0), value);
      }
      count += length;
    });
    fill_run(columns, first, count, value);
  });
}

void ComponentAccess::transform(const std::function<Bits(Bits)>& change) const {
  with_columns(tree_, [&](HostColumns& columns) {
    CellWalker(columns).for_each_active_run(node_, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t position = first; position < first + count; ++position) {
        Bits value = 0;
        copy_scalar(&value, columns.at(column_, offset_of(position)), scalar_bytes_);
        value = change(value);
        copy_scalar(columns.at(column_, offset_of(position)), &value, scalar_bytes_);
      }
    });
  });
}

void ComponentAccess::copy_to_host(std::byte* host, std::int64_t stride) const {
  const Row along = row();
  with_columns(tree_, [&](HostColumns& columns) {
    CellWalker walker(columns);
    walker.for_each_stored_run(node_, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t start = first; start < first + count; start += along.length) {
        std::byte* to = host + (element_number(walker.indices_at(node_, start), extents_) * stride);
        const std::int64_t end = std::min(start + along.length, first + count);
        for (std::int64_t position = start; position < end; ++position) {
          copy_scalar(to + ((position - start) * along.element_step * stride),
                      columns.at(column_, offset_of(position)), scalar_bytes_);
        }
      }
    });
  });
}

void ComponentAccess::copy_from_host(const std::byte* host, std::int64_t stride,
                                     const std::function<bool(std::int64_t)>& chosen) const {
  fill(0);
  const Row along = row();
  with_columns(tree_, [&](HostColumns& columns) {
    CellWalker walker(columns);
    const auto copy_row = [&](HostIndices indices) {
      const std::int64_t start = indices[along.axis];
      const std::int64_t length =
          extents_.empty() ? 1 : std::min(along.length, extents_[along.axis] - start);
      const std::int64_t first_element = element_number(indices, extents_);
      std::optional<std::int64_t> first_position;
      for (std::int64_t k = 0; k < length; ++k) {
        const std::int64_t element = first_element + (k * along.element_step);
        if (!chosen(element)) continue;
        indices[along.axis] = start + k;
        if (!first_position || along.has_marks)
          first_position = walker.activate(node_, indices) - k;
        copy_scalar(columns.at(column_, offset_of(*first_position + k)), host + (element * stride),
                    scalar_bytes_);
      }
    };
    // Counts through the first cells of the rows, as an odometer does.
    HostIndices indices{};
    for (bool more = true; more;) {
      copy_row(indices);
      more = false;
      for (std::size_t axis = extents_.size(); !more && axis-- > 0;) {
        indices[axis] += axis == along.axis ? along.length : 1;
        more = indices[axis] < extents_[axis];
        if (!more) indices[axis] = 0;
      }
    }
  });
}

}  // namespace taichi_lite::sparse
