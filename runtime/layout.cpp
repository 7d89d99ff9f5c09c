#include "taichi_lite/runtime/layout.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite {
namespace {

// Computes a * b + c.
std::int64_t checked(std::int64_t a, std::int64_t b, std::int64_t c = 0) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    throw Error(ErrorKind::out_of_memory, "the shape is too large: its size overflows 64 bits");
  }
  return result;
}

std::int64_t round_up(std::int64_t bytes, std::int64_t alignment) {
  return checked(1, bytes, alignment - 1) / alignment * alignment;
}

}  // namespace

const Layout::Node& Layout::at(NodeId node) const {
  expect(node >= 0 && std::cmp_less(node, nodes_.size()), "a node belongs to its layout");
  return nodes_[static_cast<std::size_t>(node)];
}

Layout::NodeId Layout::add(Node node) {
  expect(at(node.parent).kind != Kind::leaf, "a leaf has no children");
  const auto id = static_cast<NodeId>(nodes_.size());
  const auto parent = static_cast<std::size_t>(node.parent);
  nodes_.push_back(std::move(node));
  nodes_[parent].children.push_back(id);
  return id;
}

Layout::NodeId Layout::add_grid(Kind kind, NodeId parent, std::span<const Axis> axes) {
  for (const Axis& axis : axes) {
    if (axis.extent == 0 && (kind != Kind::dense || is_sparse(parent))) {
      throw Error(ErrorKind::argument, "every extent of a sparse tree must be positive");
    }
    if (axis.number < 0 || axis.number >= max_axes) {
      throw Error(ErrorKind::argument, concatenate("there is no axis ", axis.number, "; at most ",
                                                   max_axes, " dimensions are supported"));
    }
    if (axis.extent < 0) {
      throw Error(ErrorKind::argument, concatenate("an extent cannot be negative, but axis ",
                                                   axis.number, " has ", axis.extent));
    }
    if (std::ranges::count(axes, axis.number, &Axis::number) > 1) {
      throw Error(ErrorKind::argument, concatenate("axis ", axis.number, " is named twice"));
    }
  }
  return add({.kind = kind, .parent = parent, .axes = {axes.begin(), axes.end()}});
}

Layout::NodeId Layout::add_dense(NodeId parent, std::span<const Axis> axes) {
  return add_grid(Kind::dense, parent, axes);
}

Layout::NodeId Layout::add_pointer(NodeId parent, std::span<const Axis> axes) {
  return add_grid(Kind::pointer, parent, axes);
}

Layout::NodeId Layout::add_bitmasked(NodeId parent, std::span<const Axis> axes) {
  return add_grid(Kind::bitmasked, parent, axes);
}

Layout::NodeId Layout::add_dynamic(NodeId parent, Axis axis, std::int64_t chunk_size) {
  for (NodeId above = parent; above != root; above = at(above).parent) {
    if (std::ranges::count(at(above).axes, axis.number, &Axis::number) > 0) {
      throw Error(ErrorKind::argument, "a dynamic node needs an axis that no node above it has");
    }
  }
  // Appends that find a list full count past its end for a moment.
  if (axis.extent > max_list_length || chunk_size <= 0) {
    throw Error(ErrorKind::argument,
                concatenate("a dynamic node needs a positive chunk size and a length of at most ",
                            max_list_length, ", not ", chunk_size, " and ", axis.extent));
  }
  const NodeId id = add_grid(Kind::dynamic, parent, std::span(&axis, 1));
  nodes_.back().chunk_size = chunk_size;
  return id;
}

bool Layout::is_sparse(NodeId node) const {
  for (; node != root; node = at(node).parent) {
    if (at(node).kind != Kind::dense && at(node).kind != Kind::leaf) return true;
  }
  return false;
}

Layout::NodeId Layout::add_leaf(NodeId parent, DType dtype) {
  return add({.kind = Kind::leaf, .parent = parent, .dtype = dtype});
}

std::vector<std::int64_t> Layout::extents(NodeId node) const {
  std::map<int, std::int64_t> products;
  for (; node != root; node = at(node).parent) {
    for (const Axis& axis : at(node).axes) {
      std::int64_t& product = products.try_emplace(axis.number, 1).first->second;
      product = checked(product, axis.extent);
    }
  }
  std::vector<std::int64_t> extents;
  extents.reserve(products.size());
  for (const auto& [number, product] : products) extents.push_back(product);
  return extents;
}

std::vector<Layout::Measure> Layout::measure() const {
  std::vector<Measure> measures(nodes_.size());
  for (std::size_t index = nodes_.size(); index-- > 0;) {
    const Node& node = nodes_[index];
    Measure& own = measures[index];
    if (is_sparse(static_cast<NodeId>(index))) continue;
    if (node.kind == Kind::leaf) own.cell = own.alignment = byte_size(node.dtype);
    for (const NodeId id : node.children) {
      Measure& child = measures[static_cast<std::size_t>(id)];
      child.offset = round_up(own.cell, child.alignment);
      own.cell = checked(1, child.offset, child.total);
      own.alignment = std::max(own.alignment, child.alignment);
    }
    own.total = own.cell = round_up(own.cell, own.alignment);
    for (const Axis& axis : std::views::reverse(node.axes)) {
      own.total = checked(own.total, axis.extent);
    }
  }
  return measures;
}

std::int64_t Layout::bytes() const { return measure().front().total; }

Placement Layout::placement(NodeId leaf) const {
  expect(at(leaf).kind == Kind::leaf && !is_sparse(leaf), "only a dense leaf has a placement");
  const std::vector<Measure> measures = measure();
  Placement placement;
  std::map<int, std::int64_t> divisors;
  for (NodeId node = leaf; node != root; node = at(node).parent) {
    const Measure& own = measures[static_cast<std::size_t>(node)];
    placement.offset += own.offset;
    std::int64_t stride = own.cell;
    for (const Axis& axis : std::views::reverse(at(node).axes)) {
      std::int64_t& divisor = divisors.try_emplace(axis.number, 1).first->second;
      // An empty axis has no valid index, but its level must not divide by zero.
      const std::int64_t extent = std::max<std::int64_t>(axis.extent, 1);
      placement.levels.push_back({axis.number, divisor, extent, stride});
      divisor = checked(divisor, extent);
      stride *= axis.extent;
    }
  }
  std::ranges::reverse(placement.levels);
  for (Level& level : placement.levels) {
    level.axis = static_cast<int>(std::distance(divisors.begin(), divisors.find(level.axis)));
  }
  return placement;
}

}  // namespace taichi_lite
