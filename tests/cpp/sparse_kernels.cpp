// Compiled kernels whose threads activate the same cells and append to the same lists.
#include <algorithm>
#include <array>

#include "sparse_testing.h"
#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/frontend/place.h"
#include "taichi_lite/frontend/sparse.h"
#include "taichi_lite/runtime/sparse/host_columns.h"
#include "testing.h"

namespace taichi_lite::sparse {
namespace {

using frontend::Binary;
using frontend::Tensor;

constexpr int iterations = 1 << 18;

// A tree with one i32 field, which is the layout's last node, and a kernel that takes it.
struct OneField {
  explicit OneField(const Layout& layout)
      : tree(Tree::create(device, describe(layout))),
        view(view_of(tree, device, layout, {layout.size() - 1})),
        holder{tracer.add_tree(tree->shared_layout()), tree->layout().node_of(layout.size() - 1)} {
    const int parameter = tracer.kernel().tree(holder.tree).parameter_of(view.sparse[0].column);
    field = tracer.add_field({.name = "x",
                              .dtype = DType::i32,
                              .rank = static_cast<int>(view.extents.size()),
                              .extents = view.extents,
                              .origin = view.origin,
                              .components = {{parameter, view.components[0].placement}},
                              .holders = {holder}});
  }

  Tensor integer(int value) { return signed_literal(tracer, DType::i32, value); }
  Tensor apply(Binary op, const Tensor& left, int right) {
    return binary(tracer, op, left, integer(right));
  }

  // Launches a parallel loop with this body twice.
  void run_twice(const std::function<void(const Tensor& index)>& body) {
    frontend::ControlFlow control(tracer);
    body(control.begin_for(std::array{frontend::Range{integer(0), integer(iterations)}})[0]);
    control.end_loop();
    codegen::JitKernel kernel(codegen::Compiler::create(device, {}), tracer.finish({}));
    std::vector<Slot> arguments;
    for (const auto& each : tree->allocations())
      arguments.push_back(reinterpret_cast<Slot>(each->address()));
    for (int launch = 0; launch < 2; ++launch) kernel.executable({}).launch(arguments, {});
  }

  [[nodiscard]] std::vector<std::int32_t> contents() const {
    std::vector<std::int32_t> host(static_cast<std::size_t>(view.element_count()));
    view.copy_to_host(host.data());
    return host;
  }

  std::shared_ptr<Device> device = cpu::CpuDevice::create({.max_threads = 8});
  frontend::Tracer tracer{"contend", {}};
  std::shared_ptr<Tree> tree;
  FieldView view;
  ir::TreeNode holder;
  int field = 0;
};

}  // namespace

TEST_CASE("a kernel's threads activate the same blocks and lose no update") {
  constexpr int cells = 1 << 16;
  Layout layout;
  const auto inner =
      layout.add_pointer(layout.add_pointer(Layout::root, Axes{{0, 64}}), Axes{{0, 128}});
  layout.add_leaf(layout.add_bitmasked(inner, Axes{{0, 16}}), DType::i32);
  OneField x(layout);
  // An odd factor visits every cell equally often, in an order that leaps from block to block.
  x.run_twice([&](const Tensor& index) {
    const Tensor cell = x.apply(Binary::floor_mod, x.apply(Binary::mul, index, 4099), cells);
    atomic(x.tracer, frontend::Atomic::add, element(x.tracer, x.field, std::array{cell}),
           x.integer(1));
  });
  const std::vector<std::int32_t> contents = x.contents();
  CHECK(std::count(contents.begin(), contents.begin() + cells, 2 * iterations / cells) == cells);
  CHECK(std::ranges::count(contents, 0) == cells);
  const std::vector<NodeUsage> usage = x.tree->usage();
  CHECK(usage[static_cast<std::size_t>(x.tree->layout().node_of(inner))].active_cells ==
        cells / 16);
  CHECK(usage[static_cast<std::size_t>(x.holder.node)].active_cells == cells);
}

TEST_CASE("a kernel's threads append to the same lists and lose no value") {
  constexpr int lists = 4;
  constexpr int length = 2 * iterations / lists;
  Layout layout;
  const auto heads = layout.add_pointer(Layout::root, Axes{{0, lists}});
  layout.add_leaf(layout.add_dynamic(heads, {1, length}, 16), DType::i32);
  OneField x(layout);
  x.run_twice([&](const Tensor& index) {
    append(x.tracer, x.holder, std::array{x.apply(Binary::floor_mod, index, lists)},
           std::array{frontend::AppendedScalar{x.field, 0, index}});
  });
  std::vector<int> times(iterations);
  int position = 0;
  for (const std::int32_t value : x.contents()) {
    if (value % lists == position++ / length) ++times.at(static_cast<std::size_t>(value));
  }
  CHECK(std::ranges::count(times, 2) == iterations);
}

TEST_CASE("a kernel's threads release the blocks that others are claiming") {
  constexpr int blocks = 64;
  Layout layout;
  const auto outer = layout.add_pointer(Layout::root, Axes{{0, blocks}});
  const auto inner = layout.add_pointer(outer, Axes{{0, 4}});
  layout.add_leaf(layout.add_dense(inner, Axes{{0, 4}}), DType::i32);
  OneField x(layout);
  const ir::TreeNode top{0, x.tree->layout().node_of(outer)};
  const ir::TreeNode below{0, x.tree->layout().node_of(inner)};
  // Every cell is activated, and those in the first half are also deactivated.
  x.run_twice([&](const Tensor& index) {
    activate(x.tracer, below, std::array{x.apply(Binary::floor_mod, index, 4 * blocks)});
    deactivate(x.tracer, top, std::array{x.apply(Binary::floor_mod, index, blocks / 2)});
  });
  with_columns(*x.tree, [&](HostColumns& columns) {
    std::vector<int> owners(static_cast<std::size_t>(first_block + (4 * blocks)));
    for (std::int64_t cell = 0; cell < blocks; ++cell) {
      const std::int64_t block = columns.item<std::int32_t>(top.node, Role::table, cell);
      REQUIRE(block >= (cell < blocks / 2 ? 0 : first_block));
      for (std::int64_t position = 4 * block; position < 4 * (block + 1); ++position) {
        ++owners.at(static_cast<std::size_t>(
            columns.item<std::int32_t>(below.node, Role::table, position)));
      }
    }
    const auto held = std::count(owners.begin() + first_block, owners.end(), 1);
    CHECK(held + owners[zero_block] == 4 * blocks);
    CHECK(held >= 2 * blocks);
    CHECK(held + columns.count(below.node, Counter::free) ==
          columns.count(below.node, Counter::used));
  });
}

}  // namespace taichi_lite::sparse
