#include "taichi_lite/passes/sparse/stencils.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "taichi_lite/analysis/linear_form.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr std::size_t most_axes = 4;

// What the accesses of one stencil have in common. Values go by their numbers, so that the order of
// stencils does not depend on addresses.
using Terms = std::vector<std::pair<int, std::int64_t>>;
using Kinship = std::tuple<int, int, Intent, std::vector<std::int64_t>, std::vector<Terms>>;

}  // namespace

std::vector<Stencil> Stencil::find(const Kernel& kernel, std::span<const StencilAccess> accesses) {
  std::map<Kinship, Stencil> found;
  for (const auto& [access, holder, intent] : accesses) {
    const sparse::SparseLayout& layout = *kernel.tree(holder.tree).layout;
    const sparse::Node& node = layout.node(holder.node);
    const sparse::Node& pointer = layout.node(node.pool);
    if (pointer.rank() > most_axes) continue;
    Offsets extents;
    Offsets offsets;
    std::vector<Terms> terms;
    for (const auto [axis, extent] : pointer.shape) {
      const std::size_t k = node.index_of(axis);
      const Value index = LogicalAccess(*access).index(k);
      const analysis::LinearForm form =
          analysis::linear_form(index, std::max(32, bit_width(index->dtype())));
      extents.push_back(node.shape[k].extent / extent);
      offsets.push_back(form.constant - kernel.buffer(access->buffer()).origin[k]);
      Terms& named = terms.emplace_back(Terms{{-1, form.bits}});
      for (const auto& [term, factor] : form.terms) named.emplace_back(term->id, factor);
    }
    Stencil& stencil = found[{holder.tree, node.pool, intent, extents, std::move(terms)}];
    if (stencil.offsets_.empty()) stencil.low_ = stencil.high_ = offsets;
    stencil.pointer_ = node.pool;
    stencil.intent_ = intent;
    stencil.block_extents_ = std::move(extents);
    for (std::size_t axis = 0; axis < offsets.size(); ++axis) {
      stencil.low_[axis] = std::min(stencil.low_[axis], offsets[axis]);
      stencil.high_[axis] = std::max(stencil.high_[axis], offsets[axis]);
    }
    stencil.offsets_[access] = std::move(offsets);
  }
  std::vector<Stencil> stencils;
  for (auto& [kinship, stencil] : found) {
    if (stencil.is_worthwhile()) stencils.push_back(std::move(stencil));
  }
  return stencils;
}

std::vector<const Node*> Stencil::accesses() const {
  std::vector<const Node*> all;
  all.reserve(offsets_.size());
  for (const auto& [access, offsets] : offsets_) all.push_back(access);
  return all;
}

std::vector<Stencil::Offsets> Stencil::corners() const {
  std::set<Offsets> distinct;
  for (unsigned choice = 0; choice < 1U << low_.size(); ++choice) {
    Offsets offsets = low_;
    for (std::size_t axis = 0; axis < offsets.size(); ++axis) {
      if (((choice >> axis) & 1) != 0) offsets[axis] = high_[axis];
    }
    distinct.insert(std::move(offsets));
  }
  return {distinct.begin(), distinct.end()};
}

bool Stencil::is_worthwhile() const {
  for (std::size_t axis = 0; axis < low_.size(); ++axis) {
    if (static_cast<double>(high_[axis]) - static_cast<double>(low_[axis]) >
        static_cast<double>(block_extents_[axis])) {
      return false;
    }
  }
  std::set<Offsets> touched;
  for (const auto& [access, offsets] : offsets_) touched.insert(offsets);
  const std::vector<Offsets> all = corners();
  // A corner that the program does not write must not be activated.
  if (intent_ == Intent::activate && !std::ranges::includes(touched, all)) return false;
  return all.size() > 1 && touched.size() >= all.size();
}

Value Stencil::index_at(const IndexMath& math, std::size_t axis, std::int64_t offset) const {
  return math.builder.binary(Op::add, base_[axis], math.constant(offset));
}

TreeCell Stencil::block_at(const IndexMath& math, const Offsets& offsets) const {
  TreeCell cell;
  for (std::size_t axis = 0; axis < offsets.size(); ++axis) {
    cell.indices[axis] = math.quotient(index_at(math, axis, offsets[axis]), block_extents_[axis]);
  }
  return cell;
}

// The corners nearly always lie in one block of the pointer above, and then one lookup serves all.
void Stencil::share_upper_blocks(TreeWalker& walker) const {
  const IndexMath math = walker.columns().math();
  GraphBuilder& b = math.builder;
  const int upper = walker.columns().layout().node(pointer_).pool;
  if (upper == sparse::none) return;
  std::vector<TreeCell> cells;
  for (const Offsets& offsets : corners()) {
    const TreeCell cell = walker.ancestor_cell(pointer_, block_at(math, offsets), upper);
    if (std::ranges::count(cells, cell) == 0) cells.push_back(cell);
  }
  if (cells.size() == 1) return;
  Value together = b.boolean(true);
  for (std::size_t axis = 0; axis < walker.columns().layout().node(upper).rank(); ++axis) {
    together =
        b.binary(Op::bit_and, together,
                 b.binary(Op::equal, cells.front().indices[axis], cells.back().indices[axis]));
  }
  const Value first = walker.find(upper, cells.front(), intent_).position;
  const auto look_up_each = [&] {
    walker.open_scope();
    Values blocks;
    for (const TreeCell& cell : cells) blocks.push_back(walker.find(upper, cell, intent_).position);
    walker.close_scope();
    return blocks;
  };
  const Values blocks =
      b.branch(together, [&] { return Values(cells.size(), first); }, look_up_each);
  for (std::size_t k = 0; k < cells.size(); ++k)
    walker.set_block(upper, cells[k], intent_, blocks[k]);
}

Value Stencil::choose_block(const IndexMath& math, Offsets offsets, std::size_t axis) const {
  if (axis == 0) return corner_blocks_.at(offsets);
  const std::int64_t offset = offsets[--axis];
  if (offset == low_[axis] || offset == high_[axis])
    return choose_block(math, std::move(offsets), axis);
  const Value own = block_at(math, offsets).indices[axis];
  offsets[axis] = high_[axis];
  const Value is_high = math.builder.binary(Op::equal, own, block_at(math, offsets).indices[axis]);
  const Value high = choose_block(math, offsets, axis);
  offsets[axis] = low_[axis];
  return math.builder.select(is_high, high, choose_block(math, offsets, axis));
}

TreeCell Stencil::adopt(TreeWalker& walker, const StencilAccess& access, TreeCell cell) {
  const IndexMath math = walker.columns().math();
  const sparse::SparseLayout& layout = walker.columns().layout();
  const Offsets& offsets = offsets_.at(access.access);
  const auto index_of = [&](std::size_t axis) -> Value& {
    return cell.indices[layout.node(access.holder.node)
                            .index_of(layout.node(pointer_).shape[axis].number)];
  };
  if (base_.empty()) {
    for (std::size_t axis = 0; axis < offsets.size(); ++axis) {
      base_.push_back(math.builder.binary(Op::sub, index_of(axis), math.constant(offsets[axis])));
    }
    share_upper_blocks(walker);
    for (const Offsets& each : corners()) {
      corner_blocks_[each] = walker.find(pointer_, block_at(math, each), intent_).position;
    }
  }
  for (std::size_t axis = 0; axis < offsets.size(); ++axis)
    index_of(axis) = index_at(math, axis, offsets[axis]);
  walker.set_block(pointer_, walker.ancestor_cell(access.holder.node, cell, pointer_), intent_,
                   choose_block(math, offsets, offsets.size()));
  return cell;
}

}  // namespace taichi_lite::passes
