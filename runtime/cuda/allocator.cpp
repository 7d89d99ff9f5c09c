#include "taichi_lite/runtime/cuda/allocator.h"

#include <iomanip>
#include <map>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "taichi_lite/runtime/cuda/stream_order.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

// The driver maps memory in pages of 2 MiB, and packs smaller requests into shared ones.
constexpr std::size_t page = std::size_t{2} << 20;
constexpr std::size_t small_step = 512;
// Unused blocks hold at most this fraction of the GPU, since other libraries cannot reclaim them.
constexpr std::size_t cache_share = 8;

struct Extent {
  DeviceAddress start = 0;
  std::size_t size = 0;
  bool may_be_in_use = false;  // by work that another library has queued
};

std::size_t padded_size(std::int64_t bytes) {
  const std::size_t size = static_cast<std::size_t>(bytes) + (2 * Allocator::padding);
  const std::size_t step = size < page ? small_step : page;
  return (size + step - 1) / step * step;
}

}  // namespace

void refuse_allocation(const Context& context, std::int64_t bytes) {
  const MemoryInfo info = context.memory_info();
  const auto gibibytes = [](auto count) { return static_cast<double>(count) * 0x1p-30; };
  throw Error(ErrorKind::out_of_memory,
              concatenate(std::fixed, std::setprecision(1), "cannot allocate ", bytes, " bytes (",
                          gibibytes(bytes), " GiB); the GPU, ", context.name(), ", has ",
                          gibibytes(info.free), " GiB free of ", gibibytes(info.total), " GiB"));
}

class Allocator::Pool {
 public:
  explicit Pool(std::shared_ptr<const Context> context)
      : context_(std::move(context)),
        streams_(*context_),
        total_(static_cast<std::size_t>(context_->memory_info().total)),
        capacity_(total_ / cache_share) {}

  [[nodiscard]] const Context& context() const { return *context_; }

  // The context is current.
  std::optional<Extent> take(std::size_t size) {
    if (size > total_) return std::nullopt;
    if (const std::optional<Extent> cached = take_cached(size)) return cached;
    const Driver& driver = context_->driver();
    Extent extent{.size = size};
    Status status = driver.allocate(&extent.start, size);
    if (status == Status::out_of_memory) {
      release_cache();
      status = driver.allocate(&extent.start, size);
    }
    if (status == Status::out_of_memory) return std::nullopt;
    driver.check(status, "allocate memory on the GPU");
    return extent;
  }

  void give_back(Extent extent) noexcept {
    if (context_->is_inherited()) return;
    if (!cache(extent)) context_->dispose(context_->driver().free, extent.start);
  }

  void release_cache() noexcept {
    if (context_->is_inherited()) return;
    const std::scoped_lock lock(mutex_);
    for (const auto& [size, extent] : unused_)
      context_->dispose(context_->driver().free, extent.start);
    unused_.clear();
    cached_ = 0;
  }

  // Blocks that are still in use go straight to the driver from now on.
  void close() noexcept {
    if (context_->is_inherited()) return;
    {
      const std::scoped_lock lock(mutex_);
      capacity_ = 0;
    }
    release_cache();
  }

 private:
  // The smallest unused block that is large enough, unless it wastes more than a quarter.
  std::optional<Extent> take_cached(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = unused_.lower_bound(size);
    if (found == unused_.end() || found->first > size + (size / 4)) return std::nullopt;
    if (found->second.may_be_in_use) {
      streams_.follow_all();
      for (auto& [other_size, other] : unused_) other.may_be_in_use = false;
    }
    const Extent extent = found->second;
    unused_.erase(found);
    cached_ -= extent.size;
    return extent;
  }

  // Larger blocks make way, or a cache full of sizes that never recur would be of no use again.
  bool cache(Extent extent) noexcept {
    const std::scoped_lock lock(mutex_);
    if (extent.size > capacity_) return false;
    while (cached_ + extent.size > capacity_) {
      const auto largest = unused_.extract(std::prev(unused_.end()));
      cached_ -= largest.key();
      context_->dispose(context_->driver().free, largest.mapped().start);
    }
    try {
      unused_.emplace(extent.size, extent);
    } catch (const std::bad_alloc&) {
      return false;
    }
    cached_ += extent.size;
    return true;
  }

  std::shared_ptr<const Context> context_;
  StreamOrder streams_;
  std::size_t total_;
  std::mutex mutex_;  // guards what follows
  std::size_t capacity_;
  std::size_t cached_ = 0;
  std::multimap<std::size_t, Extent> unused_;  // by size
};

class Allocator::Block final : public Allocation {
 public:
  Block(std::shared_ptr<Pool> pool, Extent extent, std::int64_t bytes)
      : Allocation(reinterpret_cast<std::byte*>(extent.start + padding), bytes),
        pool_(std::move(pool)),
        extent_(extent) {}
  ~Block() override { pool_->give_back({extent_.start, extent_.size, was_exported}); }

 private:
  std::shared_ptr<Pool> pool_;
  Extent extent_;
};

Allocator::Allocator(std::shared_ptr<const Context> context)
    : pool_(std::make_shared<Pool>(std::move(context))) {}

Allocator::~Allocator() { pool_->close(); }

std::shared_ptr<Allocation> Allocator::allocate(std::int64_t bytes, Contents contents) {
  if (bytes < 0) {
    throw Error(ErrorKind::argument, concatenate("cannot allocate ", bytes, " bytes"));
  }
  const Context& context = pool_->context();
  const Context::Scope scope(context);
  const std::optional<Extent> extent = pool_->take(padded_size(bytes));
  if (!extent) refuse_allocation(context, bytes);
  auto block = std::make_shared<Block>(pool_, *extent, bytes);
  if (contents == Contents::zeroed) {
    const Driver& driver = context.driver();
    const auto size = static_cast<std::size_t>(bytes + (2 * padding));
    driver.check(driver.set_bytes(extent->start, 0, size, legacy_stream), "clear GPU memory");
  }
  return block;
}

void Allocator::release_cache() { pool_->release_cache(); }

}  // namespace taichi_lite::cuda
