// Interleaves the warps of the resident blocks in a seeded order.
#include "machine/launch.h"

#include <cfenv>
#include <memory>
#include <numeric>

#include "failure.h"
#include "machine/synchronization.h"
#include "machine/warp.h"

namespace simulator {
namespace {

// The calling program may round differently or flush subnormals.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

class Grid {
 public:
  explicit Grid(Launch& launch)
      : launch_(launch),
        kernel_(*launch.kernel),
        random_(*launch.random),
        block_count_(launch.grid.volume()),
        threads_(static_cast<int>(launch.block.volume())),
        blocks_(std::min<std::uint64_t>(block_count_, launch.resident_blocks)),
        warps_(blocks_.size() * warps_per_block()),
        warp_lines_((kernel_.register_bytes + kernel_.local.bytes * warp_size) / sizeof(CacheLine) +
                    1),
        storage_(std::make_unique_for_overwrite<CacheLine[]>(warps_.size() * warp_lines_)),
        next_block_(random_.next() % block_count_),
        block_stride_(random_.next() % block_count_) {
    while (std::gcd(block_stride_, block_count_) != 1) ++block_stride_;
    for (std::size_t index = 0; index < blocks_.size(); ++index) furnish(index);
  }

  void run() {
    for (Block& block : blocks_) start(block);
    while (!runnable_.empty()) {
      const std::uint32_t choice = random_.below(runnable_.size());
      Warp& warp = *runnable_[choice];
      Block& block = *warp.block;
      const bool others_wait = block.threads_at_barrier != 0;
      // Short turns split a load from its store; long ones let a warp get far ahead.
      warp.run(1 + static_cast<int>(random_.below(4U << random_.below(9))));
      if (warp.paths.empty()) {
        warp.scheduled = false;
        runnable_[choice] = runnable_.back();
        runnable_.pop_back();
      }
      if (block.live_threads == 0) {
        if (started_ < block_count_) start(block);
      } else if (others_wait) {
        schedule(block);
      }
    }
    for (const Block& block : blocks_) {
      if (block.live_threads == 0) continue;
      fail(Status::launch_timeout, "deadlock in block ", block.number, ":", describe_waits(block));
    }
  }

 private:
  int warps_per_block() const { return (threads_ + warp_size - 1) / warp_size; }

  void furnish(std::size_t index) {
    Block& block = blocks_[index];
    block.multiprocessor = static_cast<int>(index) % launch_.multiprocessors;
    block.warps = std::span(warps_).subspan(index * warps_per_block(), warps_per_block());
    block.shared_segments = kernel_.shared;
    block.shared_segments.segments[0] = {kernel_.shared.bytes, launch_.dynamic_shared_bytes};
    block.shared.resize(kernel_.shared.bytes + launch_.dynamic_shared_bytes);
    for (Warp& warp : block.warps) {
      std::byte* registers = storage_[(&warp - warps_.data()) * warp_lines_].bytes.data();
      warp.banks = {const_cast<std::byte*>(kernel_.constants.front().bytes.data()), registers};
      warp.local = registers + kernel_.register_bytes;
      warp.launch = &launch_;
      warp.block = &block;
      warp.number = static_cast<int>(&warp - block.warps.data());
    }
  }

  void start(Block& block) {
    ++started_;
    block.number = next_block_;
    next_block_ = (next_block_ + block_stride_) % block_count_;
    block.live_threads = threads_;
    random_.fill_with_garbage(block.shared);
    for (Warp& warp : block.warps) {
      random_.fill_with_garbage({warp.banks[1], warp_lines_ * sizeof(CacheLine)});
      warp.live = all_lanes >> std::max(0, (warp.number + 1) * warp_size - threads_);
      for (const SpecialRegister& special : kernel_.special_registers) {
        std::uint32_t* values = warp.row<std::uint32_t>(special.operand);
        for_each_lane(warp.live, [&](int lane) { values[lane] = special.value(warp, lane); });
      }
      warp.resume(0, warp.live);
    }
    schedule(block);
  }

  void schedule(Block& block) {
    for (Warp& warp : block.warps) {
      if (warp.scheduled || warp.paths.empty()) continue;
      warp.scheduled = true;
      runnable_.push_back(&warp);
    }
  }

  Launch& launch_;
  const Kernel& kernel_;
  Random& random_;
  std::uint64_t block_count_;
  int threads_;
  std::vector<Block> blocks_;
  std::vector<Warp> warps_;
  std::size_t warp_lines_;
  std::unique_ptr<CacheLine[]> storage_;
  std::vector<Warp*> runnable_;
  // Blocks start in no promised order. A stride coprime to their count visits each once.
  std::uint64_t next_block_;
  std::uint64_t block_stride_;
  std::uint64_t started_ = 0;
};

}  // namespace

void run_grid(Launch& launch) {
  const DefaultFloatEnvironment environment;
  try {
    Grid(launch).run();
  } catch (const Failure& failure) {
    fail(failure.status, "kernel ", launch.kernel->name, ", ", failure.what());
  }
}

}  // namespace simulator
