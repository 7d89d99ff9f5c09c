#include "taichi_lite/dsl/tree_statements.h"

#include <string_view>
#include <vector>

#include "taichi_lite/dsl/trace.h"
#include "taichi_lite/dsl/tree_storage.h"
#include "taichi_lite/frontend/sparse.h"

namespace taichi_lite::dsl::detail {
namespace {

using Kind = Layout::Kind;

struct Kinds {
  std::string_view description;
  bool takes_grids;  // pointer and bitmasked nodes
  bool takes_lists;
};
constexpr Kinds sparse_grids{"a pointer or bitmasked", true, false};
constexpr Kinds lists{"a dynamic", false, true};
constexpr Kinds sparse_nodes{"a pointer, bitmasked or dynamic", true, true};

ir::TreeNode checked_node(Trace& trace, const NodeHandle& node, std::string_view statement,
                          const Kinds& allowed) {
  const Kind kind = node.tree->allocated().layout.at(node.id).kind;
  if (kind == Kind::dense || !(kind == Kind::dynamic ? allowed.takes_lists : allowed.takes_grids)) {
    throw Error(ErrorKind::type, concatenate(statement, " takes ", allowed.description, " node"));
  }
  return trace.trees().node_of(node);
}

std::vector<Tensor> indices_of(Trace& trace, const Cell& cell) {
  std::vector<Tensor> indices;
  indices.reserve(cell.terms.size());
  for (const Term& index : cell.terms) indices.push_back(trace.read(index));
  return indices;
}

// One loop for each of the sparse nodes at and below this one that have no other between.
void deactivate_highest(Trace& trace, const std::shared_ptr<TreeStorage>& tree, Layout::NodeId id) {
  const Layout& layout = tree->allocated().layout;
  const Layout::Node& node = layout.at(id);
  if (node.kind == Kind::leaf || node.kind == Kind::dense) {
    for (const Layout::NodeId child : node.children) deactivate_highest(trace, tree, child);
    return;
  }
  const auto handle_of = [&](Layout::NodeId each) {
    return NodeHandle{tree, each, layout.extents(each), layout.is_sparse(each)};
  };
  const NodeHandle cells = handle_of(node.kind == Kind::dynamic ? node.parent : id);
  const auto bound = [&](std::int64_t value) {
    return Tensor::of(trace.tracer().builder().integer(tree->index(), value));
  };
  std::vector<frontend::Range> ranges;
  ranges.reserve(cells.extents.size());
  for (const std::int64_t extent : cells.extents) ranges.push_back({bound(0), bound(extent)});
  const std::vector<Tensor> indices =
      trace.control().begin_for(ranges, {.domain = trace.trees().domain_of(cells)});
  frontend::deactivate(trace.tracer(), trace.trees().node_of(handle_of(id)), indices);
  trace.control().end_loop();
}

}  // namespace

BufferHandle buffer_of(Trace& trace, const FieldHandle& field, Where where) {
  const Form element = field.placed.element;
  return {trace.shared_from_this(),
          trace.at(where).trees().buffer_of(field),
          {element.dtype, static_cast<int>(field.node.extents.size()), element.shape,
           field.node.tree->index()}};
}

Term is_active(Trace& trace, const NodeHandle& node, const Cell& cell) {
  const ir::TreeNode named = checked_node(trace.at(cell.where), node, "is_active", sparse_grids);
  const Tensor active = frontend::is_active(trace.tracer(), named, indices_of(trace, cell));
  return trace.wrap(Tensor::of(frontend::truth(trace.tracer(), active)));
}

void activate(Trace& trace, const NodeHandle& node, const Cell& cell) {
  trace.at(cell.where);
  if (!node.is_sparse) return;
  const ir::TreeNode named = trace.trees().node_of(node);
  frontend::activate(trace.tracer(), named, indices_of(trace, cell));
}

void deactivate(Trace& trace, const NodeHandle& node, const Cell& cell) {
  const ir::TreeNode named = checked_node(trace.at(cell.where), node, "deactivate", sparse_nodes);
  frontend::deactivate(trace.tracer(), named, indices_of(trace, cell));
}

void deactivate_all(Trace& trace, const NodeHandle& node, Where where) {
  deactivate_highest(trace.at(where), node.tree, node.id);
}

void no_activate(Trace& trace, const NodeHandle& node, Where where) {
  trace.tracer().keep_inactive(checked_node(trace.at(where), node, "no_activate", sparse_nodes));
}

Term length(Trace& trace, const NodeHandle& list, const Cell& cell) {
  const ir::TreeNode named = checked_node(trace.at(cell.where), list, "length", lists);
  return trace.wrap(frontend::length(trace.tracer(), named, indices_of(trace, cell)));
}

Term append(Trace& trace, const NodeHandle& list, const Cell& cell, std::span<const Term> values) {
  const ir::TreeNode named = checked_node(trace.at(cell.where), list, "append", lists);
  const auto& placed = list.tree->allocated().fields;
  const auto found = placed.find(list.id);
  const auto fields = found == placed.end() ? std::span<const PlacedField>() : found->second;
  if (values.size() != fields.size()) {
    throw Error(ErrorKind::type, concatenate("append takes a value for each of the list's ",
                                             fields.size(), " field(s), not ", values.size()));
  }
  std::vector<frontend::AppendedScalar> scalars;
  for (std::size_t k = 0; k < fields.size(); ++k) {
    const Form element = fields[k].element;
    const Term typed = trace.wrap(trace.read_as(values[k], element.dtype));
    const Tensor value = trace.read(converted(typed, element, cell.where));
    const int buffer = trace.trees().buffer_of({list, fields[k]});
    for (int component = 0; component < element.shape.count(); ++component) {
      scalars.push_back({buffer, component, Tensor::of(value[component])});
    }
  }
  return trace.wrap(frontend::append(trace.tracer(), named, indices_of(trace, cell), scalars));
}

}  // namespace taichi_lite::dsl::detail
