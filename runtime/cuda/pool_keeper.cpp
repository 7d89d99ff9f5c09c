#include "taichi_lite/runtime/cuda/pool_keeper.h"

#include <algorithm>
#include <iomanip>
#include <limits>
#include <numeric>
#include <utility>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

using sparse::Counter;
using sparse::SparseLayout;
using sparse::Tree;

// Reading the counters waits for the GPU, which then idles for some microseconds.
constexpr std::int64_t longest_interval = 32;
// At the rate last seen, the launches between two reads claim at most this fraction of the room.
constexpr std::int64_t growth_divisor = 4;
// A pool forgets how large it was after one or two periods of this many launches.
constexpr int period = 64;
// The driver, other libraries and rounding to pages get at least this fraction of what is free.
constexpr std::int64_t headroom_divisor = 8;
// In a trial, a pool's share goes by the bytes that it uses, plus these.
constexpr double least_weight = 1 << 20;

const std::shared_ptr<Reservation>& counters_of(const Tree& tree) {
  return tree.shared_column(tree.layout().column_of(SparseLayout::root, sparse::Role::counters));
}

void set_counter(const Driver& driver, const Allocation& counters, int pool, Counter counter,
                 std::int64_t value) {
  const std::byte* const word =
      counters.address() + (SparseLayout::counter_index(pool, counter) * std::int64_t{4});
  driver.check(
      driver.set_words(device_address(word), static_cast<unsigned>(value), 1, legacy_stream),
      "update a sparse field");
}

struct Request {
  std::int64_t bytes = 0;
  double weight = 1;
};

// Cuts the requests down to the budget. What a modest one leaves of its share goes to the others.
void ration(std::vector<Request>& requests, std::int64_t budget) {
  std::vector<Request*> in_order;
  double weights = 0;
  for (Request& request : requests) {
    in_order.push_back(&request);
    weights += request.weight;
  }
  std::ranges::sort(in_order, {}, [](const Request* request) {
    return static_cast<double>(request->bytes) / request->weight;
  });
  for (Request* request : in_order) {
    const double share = static_cast<double>(budget) * std::min(request->weight / weights, 1.0);
    request->bytes = std::min(request->bytes, static_cast<std::int64_t>(share));
    budget -= request->bytes;
    weights -= request->weight;
  }
}

std::string describe_failure(const Context& context, std::int64_t blocks,
                             std::int64_t block_bytes) {
  const MemoryInfo memory = context.memory_info();
  const auto gibibytes = [](std::int64_t bytes) { return static_cast<double>(bytes) * 0x1p-30; };
  return concatenate(
      std::fixed, std::setprecision(2), "a kernel found no room in a sparse field for more than ",
      blocks, " blocks of ", block_bytes, " bytes (", gibibytes(blocks * block_bytes),
      " GiB), so its writes to further blocks were dropped. It may be an earlier kernel, since "
      "launches are asynchronous. The GPU, ",
      context.name(), ", has ", gibibytes(memory.free), " GiB free of ", gibibytes(memory.total),
      " GiB. If that is little, activate fewer cells or use smaller blocks. If the field grew "
      "suddenly, keep more room ahead of it with ti.init(device_memory_GB=...)");
}

}  // namespace

void PoolKeeper::Pool::expect_use(std::int64_t blocks) {
  period_peak = std::max(period_peak, blocks);
  peak = std::max(peak, blocks);
}

PoolKeeper::KeptTree& PoolKeeper::keep(Tree& tree) {
  KeptTree& kept = trees_[&tree];
  if (!kept.tree.expired() && !kept.is_stale) return kept;
  kept.tree = tree.weak_from_this();
  // The host may have extended the tree.
  const SparseLayout& layout = tree.layout();
  for (int node = kept.pools.empty() ? 0 : kept.pools.back().node + 1;
       node < std::ssize(layout.nodes()); ++node) {
    if (layout.node(node).kind != sparse::Kind::pointer) continue;
    kept.pools.push_back({.node = node,
                          .capacity = tree.capacity(node),
                          .cells = layout.most_blocks(node) - sparse::first_block});
  }
  for (Pool& pool : kept.pools) pool.block_bytes = tree.block_bytes(pool.node);
  return kept;
}

void PoolKeeper::read_counters(KeptTree& kept, const Allocation& counters) {
  const Driver& driver = context_.driver();
  std::vector<std::int32_t> words(
      static_cast<std::size_t>(SparseLayout::counter_index(kept.pools.back().node + 1, {})));
  driver.check(driver.copy_to_host(words.data(), device_address(counters.address()),
                                   words.size() * sizeof(std::int32_t)),
               "finish a kernel");
  const std::int64_t launches = std::exchange(kept.unread_launches, 0);
  std::int64_t interval = std::min(kept.interval + launches, longest_interval);
  for (Pool& pool : kept.pools) {
    const auto count = [&](Counter counter) -> std::int64_t {
      return words[static_cast<std::size_t>(SparseLayout::counter_index(pool.node, counter))];
    };
    const std::int64_t growth =
        count(Counter::used) - std::exchange(pool.used, count(Counter::used));
    const std::int64_t room = count(Counter::room);
    pool.expect_use(pool.used);
    if (launches > 0 && growth > 0 && room < pool.capacity) {
      interval = std::min(interval, (room - pool.used) * launches / (growth * growth_divisor));
    }
    if (count(Counter::exhausted) == 0) continue;
    set_counter(driver, counters, pool.node, Counter::exhausted, 0);
    if (failure_.empty()) failure_ = describe_failure(context_, room, pool.block_bytes);
    kept.trials.clear();
  }
  kept.interval = static_cast<int>(std::max<std::int64_t>(interval, 1));
  kept.is_stale = false;
  kept.counters.reset();
}

std::vector<PoolKeeper::HeldTree> PoolKeeper::read_all(Trees except) {
  std::vector<HeldTree> held;
  for (auto& [address, kept] : trees_) {
    std::shared_ptr<Tree> tree = kept.tree.lock();
    if (!tree || tree->is_open() || std::ranges::count(except, address) > 0) continue;
    if (kept.is_stale || kept.unread_launches > 0) read_counters(keep(*tree), *counters_of(*tree));
    held.push_back({std::move(tree), &kept});
  }
  return held;
}

std::int64_t PoolKeeper::wanted_room(const Pool& pool) const {
  return std::min(pool.capacity, (2 * pool.peak) + (least_spare_ / pool.block_bytes) + 1);
}

// Where the memory is not to be had after all, the pool gets as much as is.
void PoolKeeper::resize(Tree& tree, const Pool& pool, std::int64_t blocks) {
  const std::int64_t before = tree.room(pool.node);
  while (true) {
    try {
      is_resizing_ = true;
      tree.hold_room(pool.node, blocks);
      is_resizing_ = false;
      break;
    } catch (const Error& error) {
      is_resizing_ = false;
      if (error.kind() != ErrorKind::out_of_memory || blocks <= before) throw;
      blocks = std::midpoint(before, blocks);
    }
  }
  if (blocks == before) return;
  set_counter(context_.driver(), *counters_of(tree), pool.node, Counter::room, blocks);
}

// Decides for every pool at once, so that two trees never take the same memory from each other in
// turn. During a trial, the trees that are not on it have no spare room.
void PoolKeeper::share_out(Trees on_trial) {
  struct Plan {
    Tree* tree;
    Pool* pool;
    std::int64_t room;
  };
  const std::vector<HeldTree> held = read_all();
  std::int64_t available = 0;
  std::int64_t wanted = 0;
  std::vector<Plan> plans;
  std::vector<Request> requests;
  for (const auto& [tree, kept] : held) {
    const bool is_on_trial = std::ranges::count(on_trial, tree.get()) > 0;
    for (Pool& pool : kept->pools) {
      std::int64_t room = wanted_room(pool);
      if (!on_trial.empty()) room = is_on_trial ? pool.capacity : pool.used;
      available += (tree->room(pool.node) - pool.used) * pool.block_bytes;
      plans.push_back({tree.get(), &pool, room});
      const double weight = static_cast<double>(pool.peak * pool.block_bytes) + least_weight;
      requests.push_back({(room - pool.used) * pool.block_bytes, is_on_trial ? weight : 1});
      wanted += requests.back().bytes;
    }
  }
  if (2 * wanted > available + context_.memory_info().free) allocator_.release_cache();
  available += context_.memory_info().free;
  // Without virtual memory, every pool has had all its memory from the start.
  if (context_.page_bytes() > 0) {
    const std::int64_t most = available - (available / headroom_divisor);
    ration(requests, on_trial.empty() ? std::clamp(least_spare_, available / 2, most) : most);
  }
  for (std::size_t k = 0; k < plans.size(); ++k) {
    auto& [tree, pool, room] = plans[k];
    room = pool->used + (requests[k].bytes / pool->block_bytes);
    if (room <= tree->room(pool->node)) resize(*tree, *pool, room);
  }
  for (const auto& [tree, pool, planned] : plans) {
    if (planned > tree->room(pool->node)) resize(*tree, *pool, planned);
    const std::int64_t room = tree->room(pool->node);
    pool->is_short = room < wanted_room(*pool);
    if (room == pool->capacity) {
      pool->served = std::numeric_limits<std::int64_t>::max();
    } else if (!pool->is_short) {
      pool->served = std::min(room / 2, room - (least_spare_ / pool->block_bytes));
    } else {
      pool->served = std::max(pool->peak, std::midpoint(pool->used, room));
    }
  }
  left_free_ = context_.memory_info().free;
}

bool PoolKeeper::has_memory_come_free() const {
  return context_.memory_info().free > (2 * left_free_) + context_.page_bytes();
}

void PoolKeeper::count_launch(KeptTree& kept, Tree& tree) {
  const auto may_run_out = [&](const Pool& pool) { return tree.room(pool.node) < pool.cells; };
  if (std::ranges::none_of(kept.pools, may_run_out)) {
    kept.is_stale = true;
    return;
  }
  if (kept.unread_launches++ == 0) kept.counters = counters_of(tree);
  if (++kept.period_launches < period) return;
  kept.period_launches = 0;
  for (Pool& pool : kept.pools) {
    pool.peak = std::exchange(pool.period_peak, pool.used);
    if (2 * wanted_room(pool) < tree.room(pool.node)) pool.served = -1;
  }
}

bool PoolKeeper::before_launch(std::uint64_t kernel, Trees trees) {
  bool is_trial = false;
  bool lacks_room = false;
  bool is_short = false;
  for (Tree* const tree : trees) {
    KeptTree& kept = keep(*tree);
    const auto has_all = [&](const Pool& pool) { return tree->room(pool.node) >= pool.cells; };
    if (std::ranges::all_of(kept.pools, has_all)) continue;
    if (kept.is_stale || kept.unread_launches >= kept.interval) {
      read_counters(kept, *counters_of(*tree));
    }
    const auto trial = kept.trials.find(kernel);
    for (std::size_t k = 0; k < kept.pools.size(); ++k) {
      Pool& pool = kept.pools[k];
      if (trial == kept.trials.end()) {
        is_trial = is_trial || pool.is_short || wanted_room(pool) < pool.capacity;
      } else if (k < trial->second.size()) {
        pool.expect_use(trial->second[k]);
      }
      lacks_room = lacks_room || pool.peak > pool.served;
      is_short = is_short || pool.is_short;
    }
  }
  if (is_trial || lacks_room || (is_short && has_memory_come_free())) {
    share_out(is_trial ? trees : Trees{});
  }
  for (Tree* const tree : trees) count_launch(trees_.at(tree), *tree);
  return is_trial;
}

void PoolKeeper::after_trial(std::uint64_t kernel, Trees trees) {
  for (Tree* const tree : trees) {
    KeptTree& kept = trees_.at(tree);
    std::vector<std::int64_t> claimed;
    claimed.reserve(kept.pools.size());
    for (const Pool& pool : kept.pools) claimed.push_back(-pool.used);
    read_counters(kept, *counters_of(*tree));
    for (std::size_t k = 0; k < claimed.size(); ++k) claimed[k] += kept.pools[k].used;
    if (failure_.empty()) kept.trials[kernel] = std::move(claimed);
    kept.interval = 1;
  }
  share_out({});
}

void PoolKeeper::note_host_access() {
  for (auto& [address, kept] : trees_) kept.is_stale = true;
}

bool PoolKeeper::has_news() const {
  return !failure_.empty() || std::ranges::any_of(trees_, [](const auto& entry) {
    return entry.second.unread_launches > 0;
  });
}

void PoolKeeper::report() {
  for (auto& [address, kept] : trees_) {
    if (const std::shared_ptr<Allocation> counters = kept.counters) read_counters(kept, *counters);
  }
  std::erase_if(trees_, [](const auto& entry) { return entry.second.tree.expired(); });
  if (!failure_.empty()) throw Error(ErrorKind::out_of_memory, std::exchange(failure_, {}));
}

void PoolKeeper::give_back_spare(Trees in_use) {
  if (is_resizing_ || context_.page_bytes() == 0) return;
  for (const auto& [tree, kept] : read_all(in_use)) {
    for (Pool& pool : kept->pools) {
      resize(*tree, pool, pool.used);
      pool.served = -1;
    }
  }
}

}  // namespace taichi_lite::cuda
