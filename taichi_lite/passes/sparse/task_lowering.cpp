#include "taichi_lite/passes/sparse/task_lowering.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/index_ranges.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/sparse/lowered_fields.h"
#include "taichi_lite/passes/sparse/stencils.h"
#include "taichi_lite/passes/sparse/tree_changes.h"
#include "taichi_lite/runtime/cpu/reservation.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Kind;

// An atomic whose result is used costs about as much as two others, since the core waits for it.
constexpr std::int64_t updates_per_append = 2;

struct TreeLowering {
  TreeLowering(Kernel& kernel, GraphBuilder& builder, int tree, TreeTask task)
      : columns(kernel, builder, tree, task.deactivates), walker(columns, task) {}

  TreeColumns columns;
  TreeWalker walker;
};

class TaskLowerer : public Rewriter {
 public:
  TaskLowerer(Kernel& kernel, const Task& task, const Target& target,
              const std::optional<ActiveCells>& loop, const TaskEffects* known)
      : Rewriter(*task.graph),
        kernel_(kernel),
        task_(task),
        target_(target),
        plan_(loop),
        known_(known),
        ranges_(kernel, source()),
        stencil_of_(source(), nullptr) {
    effects_.trees.resize(kernel.trees.size());
    for (int tree = 0; tree < std::ssize(kernel.trees); ++tree) {
      TreeTask described{.on_gpu = target.is_gpu, .is_serial = !task.parallel || task.in_order};
      walk(source().root, [&](const Node& node) {
        if (node.op == Op::deactivate && kernel.tree_node_of(node).tree == tree)
          described.deactivates = true;
        has_queries_ = has_queries_ || node.op == Op::is_active || node.op == Op::length;
      });
      described.changes_tree = known == nullptr || described.deactivates ||
                               !known->trees[static_cast<std::size_t>(tree)].activated.empty();
      trees_.emplace_back(kernel, builder(), tree, described);
    }
    std::vector<TreeColumns*> columns;
    columns.reserve(trees_.size());
    for (TreeLowering& tree : trees_) columns.push_back(&tree.columns);
    fields_ = std::make_unique<LoweredFields>(
        kernel, task, std::move(columns),
        known == nullptr ? std::set<int>{} : known->exclusive_columns());
  }

  LoweredTask lower() {
    std::shared_ptr<const Graph> graph = run();
    for (std::size_t tree = 0; tree < trees_.size(); ++tree) {
      effects_.trees[tree].activated = trees_[tree].walker.activated();
    }
    return {std::move(graph), std::move(fields_->copied()), std::move(effects_)};
  }

 private:
  TreeWalker& walker_of(TreeNode node) {
    return trees_[static_cast<std::size_t>(node.tree)].walker;
  }
  TreeEffects& effects_on(TreeNode node) {
    return effects_.trees[static_cast<std::size_t>(node.tree)];
  }
  [[nodiscard]] const sparse::SparseLayout& layout_of(TreeNode node) const {
    return *kernel_.tree(node.tree).layout;
  }

  [[nodiscard]] bool is_sparse_access(const Node& node) const {
    return analysis::is_access(node) && kernel_.buffer(node.buffer()).is_sparse();
  }

  // Nothing where the component is chosen at run time among several nodes.
  [[nodiscard]] std::optional<TreeNode> holder_of(const Node& access) const {
    const std::vector<TreeNode>& holders = kernel_.buffer(access.buffer()).holders;
    if (const auto component = LogicalAccess(access).component()->integer()) {
      return holders[static_cast<std::size_t>(
          std::clamp<std::int64_t>(*component, 0, std::ssize(holders) - 1))];
    }
    const bool is_one = std::ranges::count(holders, holders.front()) == std::ssize(holders);
    return is_one ? std::optional(holders.front()) : std::nullopt;
  }

  [[nodiscard]] Intent intent_of(const Node& access) const {
    if (access.op != Op::load)
      return access.keeps_inactive ? Intent::keep_inactive : Intent::activate;
    const bool is_settled =
        known_ != nullptr && !known_->unsettled_fields.contains(access.buffer());
    return is_settled ? Intent::settled_read : Intent::read;
  }

  [[nodiscard]] std::optional<NearbyCell> match(TreeNode node, std::span<const Value> indices,
                                                std::span<const std::int64_t> origin) const {
    if (loop_ == nullptr || !plan_) return std::nullopt;
    return NearbyCell::match(*loop_, plan_->tile, layout_of(node), node.node, indices, origin);
  }

  [[nodiscard]] std::optional<NearbyCell> match(const Node& access, TreeNode holder) const {
    return match(holder, LogicalAccess(access).indices(), kernel_.buffer(access.buffer()).origin);
  }

  // Whether the access is a settled read of whole vectors from the tiles around the loop's.
  [[nodiscard]] bool is_blended(const Node& access, TreeNode holder) const {
    if (intent_of(access) != Intent::settled_read || !plan_ || plan_->tile.axes.empty())
      return false;
    // Such a vector may start before its block, or end after it.
    const std::int64_t overhang = 2 * plan_->tile.strip_cells() + target_.vector_bits;
    return std::ranges::all_of(kernel_.buffer(access.buffer()).components,
                               [&](const Buffer::Component& component) {
                                 return overhang * component.placement.levels.front().stride <=
                                        cpu::PageReservation::margin;
                               }) &&
           match(access, holder);
  }

  TreeCell cell_at(TreeNode node, std::span<const Value> indices,
                   std::span<const std::int64_t> origin) {
    const IndexMath math = walker_of(node).columns().math();
    if (const auto nearby = match(node, indices, origin); nearby && nearby->stays_together()) {
      return nearby->cell(place_, math);
    }
    TreeCell cell;
    for (std::size_t k = 0; k < indices.size(); ++k) {
      cell.indices[k] = builder().binary(Op::sub, builder().cast(mapped(indices[k]), math.type),
                                         math.constant(origin[k]));
      if (const auto end = ranges_.end_of(indices[k], origin[k]))
        walker_of(node).assume_below(cell.indices[k], *end);
    }
    return cell;
  }

  // Whether it writes the cell that an `append` has just made.
  [[nodiscard]] bool follows_append(const Node& access, TreeNode holder) const {
    const sparse::SparseLayout& layout = layout_of(holder);
    const int list = layout.nearest_sparse(holder.node);
    const sparse::Node& node = layout.node(holder.node);
    if (layout.node(list).kind != Kind::list || node.block_cells != layout.node(list).block_cells ||
        node.rank() != layout.node(list).rank()) {
      return false;
    }
    const std::size_t own_axis = node.index_of(layout.node(list).axes.front().number);
    const auto distance = [&](std::size_t axis) {
      analysis::LinearForm form = analysis::linear_form(LogicalAccess(access).index(axis), 32);
      form.constant -= kernel_.buffer(access.buffer()).origin[axis];
      return form;
    };
    const analysis::LinearForm slot = distance(own_axis);
    if (slot.constant != 0 || slot.terms.size() != 1 || slot.terms[0].second != 1) return false;
    const Node& append = *slot.terms[0].first;
    if (append.op != Op::append || kernel_.tree_node_of(append) != TreeNode{holder.tree, list})
      return false;
    // The frontend stores an appended value at once. A later write may follow a deactivation.
    return access.location == append.location && access.op == Op::store &&
           std::ranges::all_of(std::views::iota(std::size_t{0}, append.operands.size()),
                               [&](std::size_t k) {
                                 analysis::LinearForm form = distance(k < own_axis ? k : k + 1);
                                 form.add(analysis::linear_form(append.operands[k], 32), -1);
                                 return form.terms.empty() && form.constant == 0;
                               });
  }

  // An access that may be part of a stencil, which looks its blocks up at the first access.
  [[nodiscard]] std::optional<StencilAccess> stencil_candidate(const Node& node) const {
    if (!is_sparse_access(node)) return std::nullopt;
    const auto holder = holder_of(node);
    if (!holder || layout_of(*holder).node(holder->node).pool == sparse::none) return std::nullopt;
    const Intent intent = intent_of(node);
    const TreeWalker& walker = trees_[static_cast<std::size_t>(holder->tree)].walker;
    const TreeTask& tree_task = walker.task();
    const bool may_be_early =
        intent == Intent::settled_read ||
        (intent == Intent::keep_inactive && !tree_task.changes_tree) ||
        (intent == Intent::activate && !tree_task.deactivates && !has_queries_ &&
         !walker.has_late_axes(holder->node) && kernel_.tree(holder->tree).kept_inactive.empty());
    if (!may_be_early || is_blended(node, *holder)) return std::nullopt;
    if (const auto nearby = match(node, *holder);
        nearby && nearby->stays_together() && !plan_->tile.axes.empty()) {
      return std::nullopt;
    }
    return StencilAccess{&node, *holder, intent};
  }

  void find_stencils(const Region& region) {
    std::vector<StencilAccess> stretch;
    const auto close_stretch = [&] {
      for (Stencil& stencil : Stencil::find(kernel_, std::exchange(stretch, {}))) {
        Stencil& kept = stencils_.emplace_back(std::move(stencil));
        for (const Node* access : kept.accesses()) stencil_of_[access] = &kept;
      }
    };
    for (const Node* node : region.body) {
      if (node->op == Op::exit_if) close_stretch();
      if (const auto candidate = stencil_candidate(*node)) stretch.push_back(*candidate);
    }
    close_stretch();
  }

  void rewrite_body(const Region& region) override {
    find_stencils(region);
    for (TreeLowering& tree : trees_) tree.walker.open_scope();
    Rewriter::rewrite_body(region);
    for (TreeLowering& tree : trees_) tree.walker.close_scope();
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel && plan_) return rewrite_struct_for(node, *plan_);
    if (analysis::is_tree_op(node)) return rewrite_tree_op(node);
    // After a barrier, as on a loop's next trip, the tree may have changed.
    const bool waits = node.op == Op::fence || node.traits().convergent;
    if (waits || node.op == Op::loop || node.op == Op::parallel || node.op == Op::in_turns) {
      for (TreeLowering& tree : trees_) tree.walker.before_loop();
    }
    if (!is_sparse_access(node)) return copy(node);
    const auto holder = holder_of(node);
    const Value component = mapped(LogicalAccess(node).component());
    const Values old =
        holder ? access(node, *holder, component) : access_by_cases(node, component, 0);
    if (!old.empty()) replace(&node, old[0]);
  }

  void rewrite_struct_for(const Node& loop, const ActiveCells& plan) {
    loop_ = &loop;
    const Parallel source_loop(loop);
    const auto find_tiles = [&](const TilePlace& place) {
      walk(source_loop.body(), [&](const Node& node) {
        const auto holder = is_sparse_access(node) ? holder_of(node) : std::nullopt;
        if (!holder || !is_blended(node, *holder)) return;
        if (const auto nearby = match(node, *holder))
          nearby->find_tiles(walker_of(*holder), holder->node, place);
      });
    };
    const auto rewrite_cell = [&](const TilePlace& place) {
      GraphBuilder& b = builder();
      place_ = place;
      for (std::size_t axis = 0; axis < source_loop.axes(); ++axis) {
        const Value begin = mapped(source_loop.begin(axis));
        Value index = b.binary(Op::add, b.cast(place.first[axis], begin->dtype()), begin);
        for (std::size_t k = 0; k < plan.tile.axes.size(); ++k) {
          if (plan.tile.axes[k].index != axis) continue;
          index = b.binary(Op::add, index, as_position(b, place.local[k], begin->dtype()).value);
        }
        replace(source_loop.indices()[axis], index);
      }
      rewrite_body(source_loop.body());
    };
    plan.emit(walker_of(kernel_.sparse_domain(loop).value()), loop, find_tiles, rewrite_cell);
    loop_ = nullptr;
  }

  Values access_by_cases(const Node& node, Value component, int number) {
    const std::vector<TreeNode> holders = kernel_.buffer(node.buffer()).holders;
    const Value constant = builder().integer(DType::i32, number);
    const auto this_one = [&] {
      const TreeNode holder = holders[static_cast<std::size_t>(number)];
      walker_of(holder).open_scope();
      Values old = access(node, holder, constant);
      walker_of(holder).close_scope();
      return old;
    };
    if (number + 1 == std::ssize(holders)) return this_one();
    return builder().branch(builder().binary(Op::equal, component, constant), this_one,
                            [&] { return access_by_cases(node, component, number + 1); });
  }

  // Whether the lanes of a strip come to the cells with the loop's own indices, in any tree.
  bool is_in_own_tile(TreeNode holder, const TreeCell& cell) {
    const DType type = walker_of(holder).columns().math().type;
    const std::size_t rank = layout_of(holder).node(holder.node).rank();
    return cell.within != nullptr && cell.within == place_.cell &&
           rank == Parallel(*loop_).axes() &&
           std::ranges::equal(std::span(cell.indices).first(rank),
                              std::span(place_.first).first(rank), {}, {},
                              [&](Value first) { return builder().cast(first, type); });
  }

  void note_write(const Node& node, TreeNode holder, const TreeCell& cell) {
    TreeWalker& walker = walker_of(holder);
    effects_on(holder).writes = true;
    const int pool = layout_of(holder).node(holder.node).pool;
    if (pool != sparse::none &&
        !walker.is_own(pool, walker.ancestor_cell(holder.node, cell, pool))) {
      effects_.unsettled_fields.insert(node.buffer());
    }
    const bool is_exclusive =
        node.op == Op::store && !walker.task().deactivates && is_in_own_tile(holder, cell);
    for (const Buffer::Component& component : kernel_.buffer(node.buffer()).components) {
      effects_.written_columns.try_emplace(component.parameter, true).first->second &= is_exclusive;
    }
  }

  // Gives the value that the access gives, if any.
  Values access(const Node& node, TreeNode holder, Value component) {
    GraphBuilder& b = builder();
    TreeWalker& walker = walker_of(holder);
    const LogicalAccess view(node);
    const LoweredField field = fields_->of(node.buffer(), holder.tree);
    component = b.binary(Op::add, component, b.integer(DType::i32, field.first_component));
    const auto element_at = [&](Value position) {
      return Element{b, field.buffer, view.dtype(), component, {position}};
    };
    const Value zero = b.constant(view.dtype(), 0);
    const auto read = [&](Found found) {
      return b.select(found.exists, element_at(found.position).load(), zero);
    };
    if (const auto nearby = match(node, holder); nearby && is_blended(node, holder)) {
      return {nearby->blend(walker, holder.node, place_, read)};
    }

    const Intent intent = intent_of(node);
    TreeCell cell =
        cell_at(holder, view.indices(), std::vector(kernel_.buffer(node.buffer()).origin));
    if (Stencil* stencil = stencil_of_[&node])
      cell = stencil->adopt(walker, {&node, holder, intent}, cell);
    if (node.op == Op::load) return {read(walker.find(holder.node, cell, intent))};

    note_write(node, holder, cell);
    cell.was_appended = follows_append(node, holder);
    if (intent == Intent::activate) cell = walker.for_activation(holder.node, cell);
    const Found found = walker.find(holder.node, cell, intent);
    const auto write = [&]() -> Values {
      if (node.op == Op::atomic)
        return {element_at(found.position).update(node, mapped(view.data()))};
      b.append(Op::store, {}, {component, found.position, mapped(view.value())},
               {.subject = Subject::buffer(field.buffer),
                .sharing = field.is_exclusive && component->is_constant() ? Sharing::exclusive
                                                                          : Sharing::shared});
      return {};
    };
    // What the discarded block holds must not become an atomic's result.
    const Value exists =
        node.op == Op::atomic && node.used ? walker.is_kept(holder.node, found) : found.exists;
    return b.branch(exists, write, [&] { return node.op == Op::atomic ? Values{zero} : Values{}; });
  }

  // Whether one thread runs the loop, which the scheduler prefers where atomics would cost more
  // than the other threads bring.
  std::optional<Value> is_alone(TreeNode list) {
    if (target_.is_gpu || walker_of(list).task().is_serial) return std::nullopt;
    const int buffer =
        walker_of(list).columns().item(list.node, sparse::Role::lengths, nullptr).buffer;
    std::vector<CopiedTarget>& copied = fields_->copied();
    auto target = std::ranges::find(copied, buffer, &CopiedTarget::buffer);
    if (target == copied.end()) {
      const int slot = kernel_.parameter(kernel_.buffer(buffer).components.front().parameter).slot;
      target = copied.insert(target, {buffer, slot, Reduction::add, 0, true});
    }
    target->updates += updates_per_append;
    return builder().leaf(
        Op::is_private, Type::of(DType::u1),
        {.subject = Subject::copied_target(static_cast<int>(target - copied.begin()))});
  }

  void rewrite_deactivation(TreeNode named, const TreeCell& cell) {
    TreeWalker& walker = walker_of(named);
    const sparse::SparseLayout& layout = layout_of(named);
    if (layout.node(named.node).kind == Kind::dense) return;
    effects_on(named).deactivated.insert(named.node);
    const auto has_same_cells = [&](int domain) {
      return std::ranges::equal(layout.node(domain).shape, layout.node(named.node).shape, {},
                                &Layout::Axis::extent, &Layout::Axis::extent);
    };
    const bool is_own = layout.node(named.node).kind != Kind::list &&
                        walker.is_own(named.node, cell) && plan_ && has_same_cells(plan_->node);
    if (!is_own) effects_on(named).deactivated_for_others.insert(named.node);
    const bool may_race = known_ != nullptr && known_->may_race(task_, named);
    deactivate(walker, named.node, cell, may_race ? sparse::cell_was_active : 0);
  }

  void rewrite_tree_op(const Node& node) {
    GraphBuilder& b = builder();
    const TreeNode named = kernel_.tree_node_of(node);
    TreeWalker& walker = walker_of(named);
    const sparse::Node& described = layout_of(named).node(named.node);
    const int indexed = node.operands.size() < described.rank() ? described.head : named.node;
    const TreeCell cell = cell_at({named.tree, indexed}, node.operands,
                                  std::vector<std::int64_t>(node.operands.size()));
    if (node.traits().reads) effects_on(named).queried.insert(named.node);
    switch (node.op) {
      case Op::activate: return walker.activate(named.node, cell);
      case Op::deactivate: return rewrite_deactivation(named, cell);
      case Op::is_active: return replace(&node, walker.is_active(named.node, cell));
      case Op::append: return replace(&node, append(walker, named.node, cell, is_alone(named)));
      default: break;
    }
    const Found head = walker.find(described.head, cell, Intent::read);
    replace(&node, b.select(head.exists, walker.length(named.node, head.position),
                            b.integer(DType::i32, 0)));
  }

  Kernel& kernel_;
  const Task& task_;
  const Target& target_;
  const std::optional<ActiveCells>& plan_;
  const TaskEffects* known_;
  analysis::IndexRanges ranges_;
  bool has_queries_ = false;  // so an activation must not come early

  std::deque<TreeLowering> trees_;
  std::unique_ptr<LoweredFields> fields_;
  TaskEffects effects_;
  std::deque<Stencil> stencils_;
  NodeMap<Stencil*> stencil_of_;
  const Node* loop_ = nullptr;  // the struct-for, within it
  TilePlace place_;
};

}  // namespace

std::set<int> TaskEffects::exclusive_columns() const {
  std::set<int> columns;
  for (const auto& [column, is_exclusive] : written_columns) {
    if (is_exclusive) columns.insert(column);
  }
  return columns;
}

bool TaskEffects::disturbs(const Kernel& kernel, TreeNode domain) const {
  const TreeEffects& tree = trees[static_cast<std::size_t>(domain.tree)];
  return std::ranges::any_of(kernel.tree(domain.tree).layout->path_to(domain.node), [&](int node) {
    return tree.activated.contains(node) || tree.deactivated_for_others.contains(node);
  });
}

bool TaskEffects::may_race(const Task& task, TreeNode node) const {
  const TreeEffects& tree = trees[static_cast<std::size_t>(node.tree)];
  const bool others_come =
      tree.deactivated_for_others.contains(node.node) || !tree.activated.empty();
  return task.parallel && !task.in_order && others_come && (tree.writes || !tree.activated.empty());
}

LoweredTask lower_task(Kernel& kernel, const Task& task, const Target& target,
                       const std::optional<ActiveCells>& loop, const TaskEffects* known) {
  return TaskLowerer(kernel, task, target, loop, known).lower();
}

}  // namespace taichi_lite::passes
