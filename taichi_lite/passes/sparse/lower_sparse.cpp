#include "taichi_lite/passes/sparse/lower_sparse.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/memory/internal_buffers.h"
#include "taichi_lite/passes/sparse/gpu_blocks.h"
#include "taichi_lite/passes/sparse/task_lowering.h"
#include "taichi_lite/passes/sparse/tree_changes.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Kind;

class SparseLowerer {
 public:
  SparseLowerer(Kernel& kernel, const Target& target)
      : kernel_(kernel), target_(target), released_(kernel.trees.size()) {
    for (const Tree& tree : kernel.trees) kernel.signature.trees.push_back({tree.parameter});
    loop_.subject = Subject::hints(static_cast<int>(kernel.hints.size()));
    kernel.hints.emplace_back();
  }

  void run() {
    for (const Task& task : std::exchange(kernel_.tasks, {})) lower(task);
    for (int tree = 0; target_.is_gpu && tree < std::ssize(kernel_.trees); ++tree)
      collect_blocks(tree);
  }

 private:
  TreeUse& use_of(int tree) { return kernel_.signature.trees[static_cast<std::size_t>(tree)]; }

  void add_bookkeeping(int tree, bool deactivates, const std::function<void(TreeWalker&)>& build) {
    GraphBuilder builder;
    builder.set_location(location_);
    TreeColumns columns(kernel_, builder, tree, deactivates);
    TreeWalker walker(
        columns,
        {.on_gpu = target_.is_gpu, .changes_tree = deactivates, .deactivates = deactivates});
    build(walker);
    Task task{.graph = builder.finish(), .location = location_, .is_bookkeeping = true};
    task.parallel = analysis::has_parallel_loop(*task.graph);
    if (!task.graph->root.body.empty()) kernel_.tasks.push_back(std::move(task));
  }

  TaskEffects survey(const Task& task, const std::optional<ActiveCells>& loop) {
    const std::size_t buffers = kernel_.buffers.size();
    TaskEffects effects = lower_task(kernel_, task, target_, loop, nullptr).effects;
    kernel_.buffers.resize(buffers);
    return effects;
  }

  void lower(Task task) {
    location_ = task.location;
    const auto domain =
        task.parallel ? kernel_.sparse_domain(analysis::parallel_loop(*task.graph)) : std::nullopt;
    std::optional<ActiveCells> loop;
    if (domain) {
      loop = ActiveCells{.node = domain->node, .in_order = task.in_order};
      if (!target_.is_gpu && !task.in_order) {
        loop->tile = Tile::choose(*kernel_.tree(domain->tree).layout, domain->node,
                                  target_.vector_bits / 32);
      }
    }
    const TaskEffects effects = survey(task, loop);
    if (domain && loop) {
      if (effects.disturbs(kernel_, *domain)) take_snapshot(domain->tree, *loop);
      task.sparse_plan = loop->describe(*kernel_.tree(domain->tree).layout);
    }
    LoweredTask lowered = lower_task(kernel_, task, target_, loop, &effects);
    task.graph = std::move(lowered.graph);
    task.copied = std::move(lowered.copied);
    // Lanes would all ask before any of them activates, as in `if not is_active(n, k): x[k] = i`.
    for (const TreeEffects& tree : effects.trees) {
      task.lanes_may_collide =
          task.lanes_may_collide ||
          std::ranges::find_first_of(tree.queried, tree.activated) != tree.queried.end();
    }
    kernel_.tasks.push_back(task);
    for (int tree = 0; tree < std::ssize(effects.trees); ++tree) tidy_after(task, effects, tree);
  }

  void take_snapshot(int tree, ActiveCells& loop) {
    loop.snapshot =
        add_scratch_buffer(kernel_, concatenate("blocks", kernel_.buffers.size()), DType::i32, 1);
    add_bookkeeping(tree, false, [&](TreeWalker& walker) { loop.emit_block_count(walker); });
    add_bookkeeping(tree, false, [&](TreeWalker& walker) { loop.emit_snapshot(walker, loop_); });
  }

  void tidy_after(const Task& task, const TaskEffects& effects, int tree) {
    const sparse::SparseLayout& layout = *kernel_.tree(tree).layout;
    const TreeEffects& changes = effects.trees[static_cast<std::size_t>(tree)];
    TreeUse& use = use_of(tree);
    for (const int node : changes.activated)
      use.claims_blocks = use.claims_blocks || layout.node(node).kind == Kind::pointer;
    for (const int node : changes.deactivated) {
      const bool may_race = effects.may_race(task, {tree, node});
      for (int pool = 0; pool < std::ssize(layout.nodes()); ++pool) {
        if (layout.node(pool).kind != Kind::pointer ||
            !layout.is_at_or_below(pool, layout.top_of(node)))
          continue;
        released_[static_cast<std::size_t>(tree)].insert(pool);
        use.releases_blocks = true;
      }
      use.may_write_released_blocks = use.may_write_released_blocks || may_race;
      if (may_race && layout.node(node).kind == Kind::bitmasked) zero_again(tree, node);
    }
  }

  void zero_again(int tree, int node) {
    add_bookkeeping(tree, true, [&](TreeWalker& walker) {
      TreeColumns& columns = walker.columns();
      GraphBuilder& b = columns.builder();
      for_each_position(columns, node, loop_, [&](Scalar cell) {
        const Element mark = columns.item(node, sparse::Role::mask, cell.value);
        b.when(b.binary(Op::equal, mark.load(), b.integer(DType::u8, sparse::cell_was_active)),
               [&] {
                 zero_masked_cell(walker, node, cell.value);
                 mark.store(b.integer(DType::u8, 0));
               });
      });
    });
  }

  // The CPU's runtime does this itself. Parents come first, since zeroing their blocks may release
  // more of their children's.
  void collect_blocks(int tree) {
    for (const int pool : released_[static_cast<std::size_t>(tree)]) {
      add_bookkeeping(tree, true, [&](TreeWalker& walker) {
        TreeColumns& columns = walker.columns();
        GraphBuilder& b = columns.builder();
        const Bounds entries{b.integer(DType::i32, 0),
                             columns.counter(pool, sparse::Counter::released).load()};
        b.open_region();
        collect_on_gpu(columns, pool, b.add_region_argument(entries.begin->type),
                       use_of(tree).may_write_released_blocks);
        b.parallel(std::array{entries}, b.close_region(), loop_);
      });
      add_bookkeeping(tree, true, [&](TreeWalker& walker) {
        TreeColumns& columns = walker.columns();
        columns.counter(pool, sparse::Counter::released)
            .store(columns.builder().integer(DType::i32, 0));
      });
    }
  }

  Kernel& kernel_;
  const Target& target_;
  Attributes loop_;  // of the loops that keep the books
  int location_ = 0;
  std::vector<std::set<int>>
      released_;  // for each tree, the pools whose blocks the kernel may release
};

}  // namespace

void lower_sparse(Kernel& kernel, const Target& target) {
  if (!kernel.trees.empty()) SparseLowerer(kernel, target).run();
}

}  // namespace taichi_lite::passes
