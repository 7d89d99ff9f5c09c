// Gives the pools of sparse trees room ahead of the launches that claim blocks, since a pool cannot
// grow during one, and reports a launch that found too little. docs/cuda.md gives the rules.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "taichi_lite/runtime/cuda/allocator.h"
#include "taichi_lite/runtime/cuda/context.h"
#include "taichi_lite/runtime/sparse/tree.h"

namespace taichi_lite::cuda {

// The context must be current to use it, and one thread uses it at a time.
class PoolKeeper {
 public:
  using Trees = std::span<sparse::Tree* const>;

  // Each pool has at least `least_spare` bytes beyond what it uses, where the GPU has them.
  PoolKeeper(const Context& context, Allocator& allocator, std::int64_t least_spare)
      : context_(context), allocator_(allocator), least_spare_(least_spare) {}

  // Comes before a launch that may claim blocks of these trees. If it gives true, the launch has
  // most of the GPU's memory, and `after_trial` must follow it.
  [[nodiscard]] bool before_launch(std::uint64_t kernel, Trees trees);
  // Waits for the launch, and takes back what it did not need.
  void after_trial(std::uint64_t kernel, Trees trees);

  // The host may have claimed or freed blocks.
  void note_host_access();
  // Whether `report` has anything to do.
  [[nodiscard]] bool has_news() const;
  // Waits for the launches that could have run out of room. If one did, it throws an Error of kind
  // `out_of_memory`, once.
  void report();
  // Frees the room that holds no block, but for that of a tree which the host is working on, and
  // of those `in_use` by a launch that is only partly queued.
  void give_back_spare(Trees in_use);

 private:
  // All of these count blocks.
  struct Pool {
    int node = 0;
    std::int64_t block_bytes = 0;
    std::int64_t capacity = 0;
    std::int64_t cells = 0;        // of its pointer, so no launch can want more blocks
    std::int64_t used = 0;         // when the counters were last read
    std::int64_t peak = 0;         // of `used`, in this period and the one before
    std::int64_t period_peak = 0;  // in this one alone
    std::int64_t served = -1;      // the greatest peak that its room is enough for
    bool is_short = false;         // it got less room than it wanted

    void expect_use(std::int64_t blocks);
  };

  struct KeptTree {
    std::weak_ptr<sparse::Tree> tree;
    std::vector<Pool> pools;
    // Held while there are unread launches, whose failure counts even if the tree is destroyed.
    std::shared_ptr<Allocation> counters;
    int unread_launches = 0;
    int interval = 1;  // how many there may be
    int period_launches = 0;
    bool is_stale = true;  // `Pool::used` may be wrong for another reason
    // The blocks of each pool that each kernel claimed in its trial.
    std::map<std::uint64_t, std::vector<std::int64_t>> trials;
  };

  // A tree that is alive, and that the host is not working on.
  struct HeldTree {
    std::shared_ptr<sparse::Tree> tree;
    KeptTree* kept;
  };

  KeptTree& keep(sparse::Tree& tree);
  [[nodiscard]] std::vector<HeldTree> read_all(Trees except = {});
  void read_counters(KeptTree& kept, const Allocation& counters);
  void count_launch(KeptTree& kept, sparse::Tree& tree);
  [[nodiscard]] std::int64_t wanted_room(const Pool& pool) const;
  [[nodiscard]] bool has_memory_come_free() const;
  void share_out(Trees on_trial);
  void resize(sparse::Tree& tree, const Pool& pool, std::int64_t blocks);

  const Context& context_;
  Allocator& allocator_;
  std::int64_t least_spare_;
  // A weak pointer keeps its tree's address from being used again.
  std::map<const sparse::Tree*, KeptTree> trees_;
  std::int64_t left_free_ = 0;  // bytes, after the memory was last shared out
  std::string failure_;         // not reported yet
  bool is_resizing_ = false;
};

}  // namespace taichi_lite::cuda
