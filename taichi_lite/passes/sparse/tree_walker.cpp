#include "taichi_lite/passes/sparse/tree_walker.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "taichi_lite/passes/sparse/gpu_blocks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Kind;
using sparse::Role;
using sparse::SparseLayout;

bool is_read(Intent intent) { return intent == Intent::read || intent == Intent::settled_read; }

}  // namespace

const Found* TreeWalker::recall(const Key& key) const {
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto known = scope.find(key); known != scope.end()) return &known->second;
  }
  return nullptr;
}

// It sees through the divisions that lead from a cell's index to its ancestors'.
bool TreeWalker::is_below(Value index, std::int64_t end) const {
  if (const auto known = ends_.find(index); known != ends_.end() && known->second <= end)
    return true;
  if (index->op != Op::div && index->op != Op::shift_right) return false;
  const std::int64_t by = index->right()->integer().value_or(0);
  if (by <= 0 || is_signed_integer(index->dtype()) || (index->op == Op::shift_right && by > 62))
    return false;
  const std::int64_t divisor = index->op == Op::div ? by : std::int64_t{1} << by;
  std::int64_t scaled = 0;
  return !__builtin_mul_overflow(end, divisor, &scaled) && is_below(index->left(), scaled);
}

void TreeWalker::forget(std::initializer_list<Intent> intents) {
  for (auto& scope : scopes_) {
    std::erase_if(scope, [&](const auto& entry) {
      return entry.first.intent && std::ranges::count(intents, *entry.first.intent) > 0;
    });
  }
}

void TreeWalker::note_activation(int node) {
  activated_.insert(node);
  forget({Intent::read, Intent::keep_inactive});
}

bool TreeWalker::has_late_axes(int node) const {
  const SparseLayout& layout = columns_.layout();
  const std::vector<int> path = layout.path_to(node);
  const auto first =
      std::ranges::find_if(path, [&](int each) { return layout.node(each).kind != Kind::dense; });
  const bool has_list =
      std::ranges::any_of(path, [&](int each) { return layout.node(each).kind == Kind::list; });
  return has_list || (first != path.end() && layout.node(*first).rank() < layout.node(node).rank());
}

TreeCell TreeWalker::for_activation(int number, TreeCell cell) {
  if (cell.was_appended || !has_late_axes(number) || is_own(number, cell)) return cell;
  GraphBuilder& b = columns_.builder();
  const SparseLayout& layout = columns_.layout();
  Value inside = b.boolean(true);
  const auto require_below = [&](Value index, std::int64_t end) {
    if (is_below(index, end)) return;
    inside =
        b.binary(Op::bit_and, inside, b.binary(Op::less, index, columns_.math().constant(end)));
  };
  const std::vector<Layout::Axis>& shape = layout.node(number).shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    require_below(cell.indices[axis], shape[axis].extent);
  for (const int list : layout.path_to(number)) {
    if (layout.node(list).kind != Kind::list) continue;
    require_below(list_index(list, ancestor_cell(number, cell, list)).value,
                  layout.node(list).max_length);
  }
  if (inside != b.boolean(true)) cell.wanted = inside;
  return cell;
}

void TreeWalker::activate(int node, const TreeCell& cell) {
  // Writes that were kept from activating have to look again, before and after.
  const bool is_any_kept = !columns_.tree().kept_inactive.empty();
  if (is_any_kept) forget({Intent::activate});
  is_explicit_ = true;
  find(node, for_activation(node, cell), Intent::activate);
  is_explicit_ = false;
  if (is_any_kept) forget({Intent::activate});
}

// A released block stays with its cell until the launch ends, so a settled read stays right.
void TreeWalker::after_deactivation() {
  forget({Intent::read, Intent::activate, Intent::keep_inactive});
}

void TreeWalker::before_loop() {
  if (task_.changes_tree) forget({Intent::read, Intent::keep_inactive});
  if (task_.deactivates || !columns_.tree().kept_inactive.empty()) forget({Intent::activate});
}

void TreeWalker::when(Value condition, const std::function<void()>& body) {
  columns_.builder().when(condition, [&] {
    open_scope();
    body();
    close_scope();
  });
}

TreeCell TreeWalker::parent_cell(int node, const TreeCell& cell) {
  const SparseLayout& layout = columns_.layout();
  const sparse::Node& child = layout.node(node);
  // The nodes of a dynamic one are those that have the list's axis.
  const bool stays_in_list = layout.node(child.parent).rank() == child.rank();
  return {layout.split(columns_.math(), node, cell.indices).parent,
          child.container_cells == 1 ? cell.within : nullptr, cell.was_appended && stays_in_list,
          cell.wanted};
}

TreeCell TreeWalker::ancestor_cell(int node, TreeCell cell, int ancestor) {
  for (; node != ancestor; node = columns_.layout().node(node).parent)
    cell = parent_cell(node, cell);
  return cell;
}

void TreeWalker::set_own(int node, const TreeCell& cell, Value contents) {
  scopes_.back()[{node, cell, std::nullopt}] = {contents, columns_.builder().boolean(true)};
}

bool TreeWalker::is_own(int node, const TreeCell& cell) const {
  return recall({node, {cell.indices, cell.within}, std::nullopt}) != nullptr;
}

void TreeWalker::set_block(int pointer, const TreeCell& cell, Intent intent, Value block) {
  scopes_.back()[{pointer, cell, intent}] = {block, columns_.builder().boolean(true)};
}

Scalar TreeWalker::load_shared(const Element& element) const {
  const bool races = task_.on_gpu && task_.changes_tree && !task_.is_serial;
  return {&element.builder, races ? load_relaxed(element) : element.load()};
}

Value TreeWalker::length(int list, Value head_position) {
  const Scalar stored = load_shared(columns_.item(list, Role::lengths, head_position));
  if (!task_.changes_tree) return stored.value;
  // An append to a full list counts past its end for a moment.
  return stored
      .apply(Op::min, stored.with_bits(static_cast<Bits>(columns_.layout().node(list).max_length)))
      .value;
}

Scalar TreeWalker::update_length(int list, Value head_position, AtomicOp op, Scalar operand) {
  GraphBuilder& b = columns_.builder();
  const Element stored = columns_.item(list, Role::lengths, head_position);
  const std::array data = {operand.value};
  if (!task_.is_serial) return {&b, stored.update({.atomic = op, .relaxed = true}, data)};
  const Value old = stored.load();
  stored.store(apply_atomic(b, op, old, data));
  return {&b, old};
}

Found TreeWalker::locate(int number, const TreeCell& cell, Intent intent) {
  GraphBuilder& b = columns_.builder();
  const SparseLayout& layout = columns_.layout();
  const sparse::Node& node = layout.node(number);
  const sparse::Node& parent = layout.node(node.parent);
  const IndexMath math = columns_.math();
  const DType type = layout.position_type(number);

  const Found container = find(node.parent, parent_cell(number, cell), intent);
  Scalar local = as_position(b, layout.split(math, number, cell.indices).cell, type);
  // An index is tested at the first node that has its axis.
  Value inside = b.boolean(true);
  for (const auto [axis, extent] : node.axes) {
    const Value index = cell.indices[node.index_of(axis)];
    if (parent.index_of(axis) < parent.rank() || cell.was_appended || is_below(index, extent))
      continue;
    inside = b.binary(Op::bit_and, inside, b.binary(Op::less, index, math.constant(extent)));
  }
  local = select({&b, inside}, local, local.constant(0));
  const Scalar cells = local.with_bits(static_cast<Bits>(node.container_cells));
  Scalar position = (as_position(b, container.position, type) * cells) + local;
  if (cell.within != nullptr && node.container_cells > 1) {
    position = position + as_position(b, cell.within, type);
  }
  // An append that found no list has not come this far.
  return {position.value,
          cell.was_appended ? inside : b.binary(Op::bit_and, container.exists, inside)};
}

Found TreeWalker::enter_pointer(int node, Found cell, Intent intent) {
  GraphBuilder& b = columns_.builder();
  const Scalar exists{&b, cell.exists};
  const Scalar stored = load_shared(columns_.item(node, Role::table, cell.position));
  const Scalar discarded = stored.constant(sparse::discard_block);
  if (is_read(intent)) {
    const Scalar block = max(stored, stored.constant(sparse::zero_block));
    return {select(exists, block, stored.constant(sparse::zero_block)).value, b.boolean(true)};
  }
  if (intent == Intent::keep_inactive) {
    return {select(exists, max(stored, discarded), discarded).value, b.boolean(true)};
  }
  note_activation(node);
  const Scalar known = select(exists, stored, discarded);
  const auto claim = [&] {
    return Values{task_.on_gpu ? claim_on_gpu(columns_, node, cell.position)
                               : b.append(Op::claim_block, Type::of(DType::i32), {cell.position},
                                          {.subject = columns_.subject_for(node)})};
  };
  return {b.branch((known < 1).value, claim, [&] { return Values{known.value}; })[0],
          b.boolean(true)};
}

Scalar TreeWalker::is_marked(int node, Value position) {
  const Scalar mark{&columns_.builder(), columns_.item(node, Role::mask, position).load()};
  return mark.apply(Op::equal, mark.constant(sparse::cell_is_active));
}

Found TreeWalker::enter_mask(int node, Found cell, Intent intent) {
  GraphBuilder& b = columns_.builder();
  if (is_read(intent)) return cell;
  const Scalar exists{&b, cell.exists};
  if (intent == Intent::keep_inactive)
    return {cell.position, (exists & is_marked(node, cell.position)).value};
  note_activation(node);
  // Many threads come to a cell that has others below it, and should not all write its cache line.
  const SparseLayout& layout = columns_.layout();
  const bool is_coarse = std::ranges::any_of(layout.nodes(), [&](const sparse::Node& below) {
    return below.parent == node && below.container_cells > 1;
  });
  const Scalar needed =
      is_coarse ? exists & is_marked(node, cell.position).apply(Op::bit_not) : exists;
  b.when(needed.value, [&] {
    columns_.item(node, Role::mask, cell.position)
        .store(b.integer(DType::u8, sparse::cell_is_active));
  });
  return cell;
}

Scalar TreeWalker::list_index(int list, const TreeCell& cell) {
  GraphBuilder& b = columns_.builder();
  const sparse::Node& node = columns_.layout().node(list);
  const Scalar index{&b, cell.indices[node.index_of(node.axes.front().number)]};
  return cell.within == nullptr ? index : index + Scalar{&b, cell.within}.as(index.value->dtype());
}

Found TreeWalker::enter_list(int list, const TreeCell& cell, Found found, Intent intent) {
  if (is_read(intent) || cell.was_appended) return found;
  GraphBuilder& b = columns_.builder();
  const sparse::Node& node = columns_.layout().node(list);
  const Found head = find(node.head, ancestor_cell(list, cell, node.head), intent);
  const Scalar index = list_index(list, cell);
  const Scalar before = Scalar{&b, length(list, head.position)}.as(index.value->dtype());
  const Scalar exists{&b, b.binary(Op::bit_and, found.exists, head.exists)};
  if (intent == Intent::keep_inactive) return {found.position, (exists & (index < before)).value};

  note_activation(list);
  const Scalar fits = exists & (index < index.with_bits(static_cast<Bits>(node.max_length)));
  // Every cell before a list's length has a chunk, which is how a struct-for comes to it.
  when((fits & before.apply(Op::less_equal, index)).value, [&] {
    const Scalar old = update_length(list, head.position, AtomicOp::max, index.as(DType::i32) + 1);
    const Scalar first = position_quotient(old, node.container_cells);
    const Scalar last = position_quotient(index.as(DType::i32), node.container_cells);
    TreeCell chunk = parent_cell(list, cell);
    repeat(last - first, [&](Scalar step) {
      chunk.indices[node.index_of(node.axes.front().number)] =
          (first + step).as(index.value->dtype()).value;
      open_scope();
      find(node.parent, chunk, Intent::activate);
      close_scope();
    });
  });
  return {found.position, fits.value};
}

Found TreeWalker::find(int number, const TreeCell& cell, Intent intent) {
  GraphBuilder& b = columns_.builder();
  const Value wanted = cell.wanted != nullptr ? cell.wanted : b.boolean(true);
  if (number == SparseLayout::root) return {b.integer(DType::i32, 0), wanted};
  if (const Found* own = recall({number, {cell.indices, cell.within}, std::nullopt})) {
    if (is_read(intent) || !task_.deactivates) return {own->position, wanted};
    if (!is_explicit_) intent = Intent::keep_inactive;
  }
  if (const Found* known = recall({number, cell, intent})) return *known;

  const Kind kind = columns_.layout().node(number).kind;
  const Found* activated = recall({number, cell, Intent::activate});
  if (kind == Kind::pointer && intent == Intent::read && activated != nullptr) {
    const Scalar block{&b, activated->position};
    return {select(block < sparse::first_block, block.constant(sparse::zero_block), block).value,
            activated->exists};
  }

  Found found = locate(number, cell, intent);
  const bool stays_inactive =
      !is_explicit_ && !cell.was_appended && columns_.tree().kept_inactive.contains(number);
  const Intent here = intent == Intent::activate && stays_inactive ? Intent::keep_inactive : intent;
  if (kind == Kind::pointer) found = enter_pointer(number, found, here);
  if (kind == Kind::bitmasked) found = enter_mask(number, found, here);
  if (kind == Kind::list) found = enter_list(number, cell, found, here);
  scopes_.back()[{number, cell, intent}] = found;
  return found;
}

Value TreeWalker::is_kept(int number, Found found) const {
  const sparse::Node& node = columns_.layout().node(number);
  if (node.pool == sparse::none) return found.exists;
  GraphBuilder& b = columns_.builder();
  const Value first_real =
      b.integer(found.position->dtype(), sparse::first_block * node.block_cells);
  return b.binary(Op::bit_and, found.exists, b.binary(Op::less_equal, first_real, found.position));
}

Value TreeWalker::is_active(int node, const TreeCell& cell) {
  GraphBuilder& b = columns_.builder();
  const int sparse = columns_.layout().nearest_sparse(node);
  if (sparse == sparse::none) return b.boolean(true);
  const TreeCell marked = ancestor_cell(node, cell, sparse);
  if (!task_.deactivates && is_own(sparse, marked)) return b.boolean(true);
  const Found found = locate(sparse, marked, Intent::read);
  const Scalar exists{&b, found.exists};
  const sparse::Node& described = columns_.layout().node(sparse);
  if (described.kind == Kind::bitmasked) return (exists & is_marked(sparse, found.position)).value;
  if (described.kind == Kind::pointer) {
    return (exists & (0 < load_shared(columns_.item(sparse, Role::table, found.position)))).value;
  }
  const Found head =
      find(described.head, ancestor_cell(sparse, marked, described.head), Intent::read);
  const Scalar index = list_index(sparse, marked);
  return (Scalar{&b, head.exists} &
          (index < Scalar{&b, length(sparse, head.position)}.as(index.value->dtype())))
      .value;
}

}  // namespace taichi_lite::passes
