// Blocks that many threads claim and release at once, and the pools that grow under them.
#include <algorithm>
#include <atomic>
#include <set>

#include "sparse_testing.h"
#include "taichi_lite/runtime/cpu/reservation.h"
#include "taichi_lite/runtime/cpu/thread_copies.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/sparse/block_editor.h"
#include "testing.h"

namespace taichi_lite::sparse {
namespace {

constexpr int threads = 8;

// Two levels of pointers, and blocks of 1 KiB, so that the pool grows many times.
struct TwoLevels {
  static constexpr std::int64_t fan_out = 64;
  static constexpr std::int64_t leaves = fan_out * fan_out;
  static constexpr std::int64_t block_cells = 256;

  TwoLevels() {
    Layout layout;
    const auto top = layout.add_pointer(Layout::root, Axes{{0, fan_out}});
    const auto middle = layout.add_pointer(top, Axes{{0, fan_out}});
    const auto leaf = layout.add_leaf(layout.add_dense(middle, Axes{{0, block_cells}}), DType::i32);
    tree = tree_on_cpu(layout);
    outer = tree->layout().node_of(top);
    inner = tree->layout().node_of(middle);
    data = tree->layout().column_of_leaf(leaf);
  }

  [[nodiscard]] std::int32_t claim(std::int64_t number) const {
    HostColumns columns(*tree, true);
    BlockEditor editor(columns);
    return editor.claim(inner,
                        (editor.claim(outer, number / fan_out) * fan_out) + (number % fan_out));
  }
  void release(int pointer, std::int64_t position) const {
    HostColumns columns(*tree, true);
    BlockEditor(columns).release(pointer, position);
  }
  void collect() const {
    HostColumns columns(*tree, true);
    BlockEditor(columns).collect(true);
  }
  [[nodiscard]] std::span<std::int32_t> cells(std::int32_t block) const {
    return {reinterpret_cast<std::int32_t*>(tree->column(data).address()) + (block * block_cells),
            block_cells};
  }
  [[nodiscard]] std::int32_t count(int pool, Counter counter) const {
    return HostColumns(*tree, true).count(pool, counter);
  }
  [[nodiscard]] std::int64_t active(int pool) const {
    return tree->usage()[static_cast<std::size_t>(pool)].active_cells;
  }

  std::shared_ptr<Tree> tree;
  int outer = none;
  int inner = none;
  int data = none;
};

// Each thread goes through all the numbers, and half of them start at the same place.
std::int64_t in_turn(int thread, std::int64_t step, std::int64_t count) {
  return (step + (thread % 2 == 0 ? 0 : thread * count / threads)) % count;
}

// A device whose pools end at 64 KiB.
class SmallDevice final : public Device {
 public:
  [[nodiscard]] Arch arch() const override { return Arch::x64; }
  std::shared_ptr<Allocation> allocate(std::int64_t bytes) override {
    return cpu_->allocate(bytes);
  }
  [[nodiscard]] std::int64_t reservable_bytes() const override { return 1 << 16; }
  void copy_to_host(void* host, const std::byte* device, std::int64_t bytes) override {
    cpu_->copy_to_host(host, device, bytes);
  }
  void copy_from_host(std::byte* device, const void* host, std::int64_t bytes) override {
    cpu_->copy_from_host(device, host, bytes);
  }
  void synchronize() override { cpu_->synchronize(); }

 private:
  std::shared_ptr<Device> cpu_ = cpu::CpuDevice::create({.max_threads = 1});
};

}  // namespace

TEST_CASE_METHOD(TwoLevels, "threads that claim the same cells agree on one block for each") {
  std::vector<std::vector<std::int32_t>> seen(threads, std::vector<std::int32_t>(leaves));
  on_threads(threads, [&](int thread) {
    for (std::int64_t step = 0; step < leaves; ++step) {
      const std::int64_t number = in_turn(thread, step, leaves);
      const std::int32_t block = claim(number);
      seen[static_cast<std::size_t>(thread)][static_cast<std::size_t>(number)] = block;
      ++cells(block)[static_cast<std::size_t>(thread)];
    }
  });
  CHECK(std::ranges::count(seen, seen.front()) == threads);
  CHECK(std::set(seen[0].begin(), seen[0].end()).size() == leaves);
  CHECK(std::ranges::min(seen[0]) == first_block);
  CHECK(std::ranges::all_of(
      seen[0], [&](std::int32_t block) { return std::ranges::count(cells(block), 1) == threads; }));
  CHECK(count(outer, Counter::used) == fan_out);
  CHECK(count(inner, Counter::used) == leaves);
  CHECK(count(inner, Counter::room) <= tree->room(inner));
}

TEST_CASE_METHOD(TwoLevels, "freed blocks come back zeroed, each to one thread") {
  for (std::int64_t number = 0; number < leaves / 2; ++number)
    std::ranges::fill(cells(claim(number)), 7);
  on_threads(threads, [&](int thread) {
    for (std::int64_t step = 0; step < fan_out / 4; ++step)
      release(outer, in_turn(thread, step, fan_out / 4));
  });
  collect();
  CHECK(active(inner) == leaves / 4);
  CHECK(count(inner, Counter::free) == leaves / 4);

  std::atomic<int> dirty = 0;
  on_threads(threads, [&](int thread) {
    for (std::int64_t number = (leaves / 2) + thread; number < leaves; number += threads) {
      dirty += cells(claim(number)).back()++;
    }
  });
  CHECK(dirty == 0);
  CHECK(active(inner) == 3 * leaves / 4);
  CHECK(count(inner, Counter::used) == 3 * leaves / 4);
}

TEST_CASE_METHOD(TwoLevels, "claims and releases of the same cells lose no block") {
  constexpr std::int64_t contended = 4 * fan_out;
  for (int round = 0; round < 4; ++round) {
    on_threads(threads, [&](int thread) {
      for (std::int64_t step = 0; step < 4 * contended; ++step) {
        const std::int64_t number = in_turn(thread, step, contended);
        std::ignore = claim(number);
        if ((step + thread) % 37 == 0) release(outer, number / fan_out);
      }
    });
    collect();
    for (const int pool : {outer, inner}) {
      CHECK(count(pool, Counter::released) == 0);
      CHECK(active(pool) + count(pool, Counter::free) == count(pool, Counter::used));
    }
    CHECK(count(inner, Counter::used) <= contended);
  }
  std::set<std::int32_t> blocks;
  for (std::int64_t number = 0; number < contended; ++number) blocks.insert(claim(number));
  CHECK(blocks.size() == contended);
  CHECK(active(inner) == contended);
}

TEST_CASE_METHOD(TwoLevels, "clearing a tree keeps room for twice what it held") {
  for (std::int64_t number = 0; number < leaves; ++number) cells(claim(number)).front() = 1;
  tree->deactivate_all(outer);
  CHECK(tree->room(inner) == leaves);
  for (std::int64_t number = 0; number < 10; ++number) CHECK(cells(claim(number)).front() == 0);
  tree->deactivate_all(outer);
  CHECK(tree->room(inner) == 20);
  tree->hold_room(inner, 100);
  tree->deactivate_all(outer);
  CHECK(tree->room(inner) == 100);
}

TEST_CASE("a pool that runs out under contention keeps the blocks that it gave") {
  Layout layout;
  const auto top = layout.add_pointer(Layout::root, Axes{{0, 1000}});
  layout.add_leaf(layout.add_dense(top, Axes{{0, 256}}), DType::i32);
  const auto tree = Tree::create(std::make_shared<SmallDevice>(), describe(layout));
  const int pool = tree->layout().node_of(top);
  std::atomic<int> refused = 0;
  on_threads(threads, [&](int thread) {
    HostColumns columns(*tree, true);
    for (std::int64_t cell = thread; cell < 1000; cell += threads) {
      try {
        BlockEditor(columns).claim(pool, cell);
      } catch (const Error& error) {
        refused += error.kind() == ErrorKind::out_of_memory ? 1 : 0;
      }
    }
  });
  CHECK(tree->capacity(pool) > 50);
  CHECK(refused == 1000 - tree->capacity(pool));
  CHECK(tree->usage()[static_cast<std::size_t>(pool)].active_cells == tree->capacity(pool));
  tree->deactivate_all(pool);
  HostColumns columns(*tree, true);
  CHECK(BlockEditor(columns).claim(pool, 999) == first_block);
}

TEST_CASE_METHOD(TwoLevels, "thread copies of a column take in the blocks that it gains") {
  const auto [reduction, expected] = GENERATE(
      std::pair(Reduction::add, threads * (threads + 1) / 2), std::pair(Reduction::max, threads));
  auto* const column = &dynamic_cast<cpu::PageReservation&>(tree->column(data));
  const cpu::ReductionTarget target{column->address(), 0,   column->bytes() / 4, 1, DType::i32,
                                    reduction,         true};
  cpu::ThreadCopies copies(threads);
  // The second loop finds the first one's copies, and a column that has grown.
  for (const std::int64_t end : {200, 600}) {
    const std::int64_t begin = active(inner);
    copies.describe({.count = 1 << 30, .target_count = 1, .targets = &target},
                    std::span(&column, 1));
    copies.plan(threads, threads);
    copies.reserve();
    on_threads(threads, [&, reduction = reduction](int thread) {
      auto* const copy = reinterpret_cast<std::int32_t*>(copies.enter(thread)[0]);
      for (std::int64_t number = begin; number < end; ++number) {
        std::int32_t& cell = copy[(claim(number) * block_cells) + 3];
        cell = reduction == Reduction::add ? cell + thread + 1 : std::max(cell, thread + 1);
      }
    });
    REQUIRE(copies.needs_merge(0));
    const std::int64_t span = copies.merged_count(0);
    on_threads(2, [&](int half) { copies.merge(0, half * span / 2, (half + 1) * span / 2); });
    std::int64_t right = 0;
    for (std::int64_t number = 0; number < end; ++number) {
      const std::span<std::int32_t> block = cells(claim(number));
      right += block[3] == expected && std::ranges::count(block, 0) == block_cells - 1 ? 1 : 0;
    }
    CHECK(right == end);
  }
}

}  // namespace taichi_lite::sparse
