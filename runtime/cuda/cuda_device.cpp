#include "taichi_lite/runtime/cuda/cuda_device.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/cuda/allocator.h"
#include "taichi_lite/runtime/cuda/context.h"
#include "taichi_lite/runtime/cuda/graph_cache.h"
#include "taichi_lite/runtime/cuda/loaded_kernel.h"
#include "taichi_lite/runtime/cuda/mailbox.h"
#include "taichi_lite/runtime/cuda/pool_keeper.h"
#include "taichi_lite/runtime/cuda/reservation.h"
#include "taichi_lite/runtime/cuda/stream_order.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/replayer.h"

namespace taichi_lite::cuda {
namespace {

// A fill uploads about this much, and then doubles it on the device.
constexpr std::int64_t fill_seed_bytes = std::int64_t{64} << 10;
// A Taichi program can count on this much for its sparse fields without asking.
constexpr std::int64_t usual_spare_room = std::int64_t{1} << 30;

std::int64_t least_spare_room(SpareRoom asked, std::int64_t total) {
  const auto all = static_cast<double>(total);
  const double bytes = std::min(std::max(asked.gibibytes * 0x1p30, asked.fraction * all), all);
  return std::max(std::min(usual_spare_room, total / 4), static_cast<std::int64_t>(bytes));
}

std::int64_t bytes_of_slots(int count) { return count * std::int64_t{sizeof(Slot)}; }

bool has_period(std::span<const std::byte> pattern, std::size_t period) {
  return pattern.size() % period == 0 &&
         std::equal(pattern.begin() + static_cast<std::ptrdiff_t>(period), pattern.end(),
                    pattern.begin());
}

StreamHandle handle_of(Stream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): other libraries give their streams as integers
  return is_legacy(stream) ? legacy_stream : reinterpret_cast<StreamHandle>(stream);
}

class Gpu final : public CudaDevice, public std::enable_shared_from_this<Gpu> {
 public:
  Gpu(const DeviceOptions& options, int ordinal, SpareRoom spare)
      : context_(std::make_shared<Context>(ordinal)),
        driver_(context_->driver()),
        sink_(options.print_sink()),
        streams_(*context_),
        allocator_(context_),
        total_bytes_(context_->memory_info().total),
        spare_room_(least_spare_room(spare, total_bytes_)),
        seeds_(options.random_seed),
        pools_(*context_, allocator_, spare_room_) {}

  [[nodiscard]] Arch arch() const override { return Arch::cuda; }
  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] const std::string& name() const override { return context_->name(); }
  [[nodiscard]] int compute_capability() const override { return context_->compute_capability(); }
  LaunchSeeds& seeds() override { return seeds_; }

  std::shared_ptr<Allocation> allocate(std::int64_t bytes) override {
    return allocate(bytes, Allocator::Contents::zeroed);
  }

  std::shared_ptr<Allocation> allocate_uncleared(std::int64_t bytes) override {
    return allocate(bytes, Allocator::Contents::unspecified);
  }

  std::shared_ptr<Reservation> reserve(std::int64_t bytes, std::int64_t item_bytes) override {
    if (context_->page_bytes() == 0 || bytes <= context_->page_bytes()) {
      return Device::reserve(bytes, item_bytes);
    }
    return std::make_shared<MappedReservation>(context_, bytes, [device = weak_from_this()] {
      if (const std::shared_ptr<Gpu> gpu = device.lock()) gpu->make_way();
    });
  }

  // Without virtual memory, a pool takes all that it reserves.
  [[nodiscard]] std::int64_t reservable_bytes() const override {
    return context_->page_bytes() > 0 ? total_bytes_
                                      : std::min(spare_room_, context_->memory_info().free / 2);
  }

  void copy_to_host(void* host, const std::byte* device, std::int64_t bytes) override {
    const Turn turn(*this);
    if (bytes <= 0) return;
    pools_.report();
    driver_.check(
        driver_.copy_to_host(host, device_address(device), static_cast<std::size_t>(bytes)),
        "copy from the GPU");
  }

  void copy_from_host(std::byte* device, const void* host, std::int64_t bytes) override {
    const Turn turn(*this);
    if (bytes <= 0) return;
    driver_.check(
        driver_.copy_from_host(device_address(device), host, static_cast<std::size_t>(bytes)),
        "copy to the GPU");
  }

  void copy_within(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    const Turn turn(*this);
    if (bytes <= 0) return;
    driver_.check(driver_.copy(device_address(to), device_address(from),
                               static_cast<std::size_t>(bytes), legacy_stream),
                  "copy on the GPU");
  }

  void fill(std::byte* address, std::span<const std::byte> pattern, std::int64_t count) override {
    const Turn turn(*this);
    const std::int64_t size = std::ssize(pattern);
    const std::int64_t bytes = size * count;
    if (bytes <= 0) return;
    const DeviceAddress start = device_address(address);
    if (has_period(pattern, 1)) {
      driver_.check(driver_.set_bytes(start, std::to_integer<unsigned char>(pattern[0]),
                                      static_cast<std::size_t>(bytes), legacy_stream),
                    "fill GPU memory");
    } else if (unsigned word = 0; has_period(pattern, sizeof(word)) && start % sizeof(word) == 0) {
      std::memcpy(&word, pattern.data(), sizeof(word));
      driver_.check(driver_.set_words(start, word, static_cast<std::size_t>(bytes) / sizeof(word),
                                      legacy_stream),
                    "fill GPU memory");
    } else {
      const std::int64_t uploaded = std::clamp<std::int64_t>(fill_seed_bytes / size, 1, count);
      Device::fill(address, pattern, uploaded);
      for (std::int64_t done = uploaded * size; done < bytes; done *= 2) {
        copy_within(address + done, address, std::min(done, bytes - done));
      }
    }
  }

  // Each word of the scalar, or else each byte, is a rectangle that is one wide.
  void fill_strided(std::byte* address, std::span<const std::byte> scalar, std::int64_t stride,
                    std::int64_t count) override {
    if (stride == std::ssize(scalar)) return fill(address, scalar, count);
    const Turn turn(*this);
    if (count <= 0) return;
    const DeviceAddress start = device_address(address);
    const auto pitch = static_cast<std::size_t>(stride);
    const auto rows = static_cast<std::size_t>(count);
    const std::size_t step =
        (start | pitch | scalar.size()) % sizeof(unsigned) == 0 ? sizeof(unsigned) : 1;
    for (std::size_t at = 0; at < scalar.size(); at += step) {
      unsigned part = 0;
      std::memcpy(&part, &scalar[at], step);
      driver_.check(step == 1
                        ? driver_.set_byte_rows(start + at, pitch, static_cast<unsigned char>(part),
                                                1, rows, legacy_stream)
                        : driver_.set_word_rows(start + at, pitch, part, 1, rows, legacy_stream),
                    "fill GPU memory");
    }
  }

  // The span may hold other fields, which no launch must change between its two copies.
  void run_on_host(const HostPass& pass) override {
    const Turn turn(*this);
    Device::run_on_host(pass);
  }

  void exclusively(const std::function<void()>& work) override {
    const Turn turn(*this);
    pools_.report();
    pools_.note_host_access();
    work();
  }

  void synchronize() override {
    const Turn turn(*this);
    driver_.check(driver_.synchronize_stream(legacy_stream), "finish the work on the GPU");
    pools_.report();
  }

  void follow(Stream stream) override { streams_.chain(handle_of(stream), legacy_stream); }
  void precede(Stream stream) override { streams_.chain(legacy_stream, handle_of(stream)); }
  void precede_all() override { streams_.precede_all(); }

  void call_in_context(const std::function<void()>& work) const override {
    const Context::Scope scope(*context_);
    work();
  }

  std::unique_ptr<Executable> load(Signature signature, const Program& program) override;

  void launch(LoadedKernel& kernel, std::span<const Slot> arguments, std::span<Slot> results) {
    const Signature& signature = kernel.signature;
    expect(std::cmp_greater_equal(arguments.size(), signature.argument_slots) &&
               std::cmp_greater_equal(results.size(), signature.result_slots),
           "a launch is given all the slots of its signature");
    Mail mail;
    bool has_news = false;
    {
      const Turn turn(*this);
      const LaunchHeader header = prepare(kernel, arguments);
      const bool has_waited = launch_with_room(kernel, header, arguments) || header.mailbox != 0 ||
                              signature.result_slots > 0;
      has_news = has_waited && pools_.has_news();
      if (header.mailbox != 0) mail = Mail::collect(driver_, header.mailbox);
      if (signature.result_slots > 0) {
        driver_.check(driver_.copy_to_host(results.data(), header.scratch,
                                           results.first(signature.result_slots).size_bytes()),
                      "finish a kernel");
      }
    }
    // The sink may wait for a thread that is itself waiting for its turn.
    mail.deliver(signature, sink_);
    if (has_news) {
      const Turn turn(*this);
      pools_.report();
    }
  }

  // Frees all that is kept only for the future. The trees `in_use` keep their room.
  void make_way(PoolKeeper::Trees in_use = {}) {
    const Turn turn(*this);
    pools_.give_back_spare(in_use);
    allocator_.release_cache();
  }

  // One thread's use of the stream, so that nothing comes between the steps of a launch. The scope
  // comes first because it refuses a forked child, in which the lock may be held for ever.
  class Turn {
   public:
    explicit Turn(Gpu& gpu) : scope_(*gpu.context_), lock_(gpu.mutex_) {}

   private:
    Context::Scope scope_;
    std::scoped_lock<std::recursive_mutex> lock_;
  };

 private:
  // Gives whether it has waited for the launch.
  bool launch_with_room(LoadedKernel& kernel, const LaunchHeader& header,
                        std::span<const Slot> arguments) {
    const Signature& signature = kernel.signature;
    kernel.trees.clear();
    for (const TreeUse& use : signature.trees) {
      if (!use.claims_blocks) continue;
      const int slot = signature.parameters[static_cast<std::size_t>(use.parameter)].slot;
      kernel.trees.push_back(&sparse::Tree::of_handle(arguments[static_cast<std::size_t>(slot)]));
    }
    const bool is_trial = pools_.before_launch(kernel.number, kernel.trees);
    kernel.module.launch(signature, header, arguments, [&] { make_way(kernel.trees); });
    if (is_trial) pools_.after_trial(kernel.number, kernel.trees);
    return is_trial;
  }

  LaunchHeader prepare(const LoadedKernel& kernel, std::span<const Slot> arguments) {
    const Signature& signature = kernel.signature;
    LaunchHeader header = kernel.header;
    if (!signature.messages.empty()) {
      if (!mailbox_) mailbox_ = allocate_uncleared(sizeof(Mailbox));
      header.mailbox = device_address(mailbox_->address());
      Mail::clear(driver_, header.mailbox);
    }
    if (kernel.scratch) {
      driver_.check(
          driver_.set_bytes(header.scratch, 0, static_cast<std::size_t>(kernel.scratch->bytes()),
                            legacy_stream),
          "start a kernel");
    }
    if (kernel.arguments) {
      // The driver takes a copy of pageable memory before it returns.
      driver_.check(driver_.queue_copy_from_host(
                        header.arguments, arguments.data(),
                        static_cast<std::size_t>(kernel.arguments->bytes()), legacy_stream),
                    "start a kernel");
    }
    if (signature.uses_random) header.seed = seeds_.next();
    return header;
  }

  std::shared_ptr<Allocation> allocate(std::int64_t bytes, Allocator::Contents contents) {
    try {
      return allocator_.allocate(bytes, contents);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory || bytes > total_bytes_) throw;
    }
    make_way();
    return allocator_.allocate(bytes, contents);
  }

  Module compile(const Signature& signature, const Program& program) {
    try {
      return {*context_, signature, program};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
    }
    make_way();
    return {*context_, signature, program};
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  PrintSink sink_;
  StreamOrder streams_;
  Allocator allocator_;
  std::int64_t total_bytes_;
  std::int64_t spare_room_;
  std::atomic<std::uint64_t> loaded_kernels_ = 0;
  std::recursive_mutex mutex_;  // guards what follows, and every loaded kernel
  LaunchSeeds seeds_;
  PoolKeeper pools_;
  std::shared_ptr<Allocation> mailbox_;  // made for the first kernel that has messages
};

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(std::shared_ptr<Gpu> device, LoadedKernel kernel)
      : device_(std::move(device)), kernel_(std::move(kernel)) {}

  void launch(std::span<const Slot> arguments, std::span<Slot> results) override {
    device_->launch(kernel_, arguments, results);
  }

  std::unique_ptr<Replayer> make_replayer() override;

  // Null unless it can be part of a CUDA graph on this device.
  LoadedKernel* for_graph(const Gpu& device) {
    return device_.get() == &device && Graph::can_hold(kernel_) ? &kernel_ : nullptr;
  }

 private:
  std::shared_ptr<Gpu> device_;
  LoadedKernel kernel_;
};

// Each row of launches that needs no help from the host is a CUDA graph.
class CudaReplayer final : public Replayer {
 public:
  explicit CudaReplayer(std::shared_ptr<Gpu> device)
      : device_(std::move(device)), graphs_(device_->context()) {}

  void launch(std::span<const BoundLaunch> steps, std::span<const std::size_t> order,
              std::span<Slot> results) override {
    while (!order.empty()) {
      const auto [length, is_queued] = replay_row(steps, order);
      const std::span<const std::size_t> row = order.first(length);
      order = order.subspan(length);
      if (is_queued) continue;
      // Not during a turn, since the sink for a kernel's prints may wait for another thread.
      for (const std::size_t step : row) steps[step].code->launch(steps[step].arguments, results);
    }
  }

 private:
  struct Row {
    std::size_t length;  // at least 1
    bool is_queued;
  };

  // Finds the row at the start of `order`, and queues it if it has a CUDA graph.
  Row replay_row(std::span<const BoundLaunch> steps, std::span<const std::size_t> order) {
    const Gpu::Turn turn(*device_);
    row_.clear();
    for (const std::size_t step : order) {
      auto* const code = dynamic_cast<CudaExecutable*>(steps[step].code);
      LoadedKernel* const kernel = code != nullptr ? code->for_graph(*device_) : nullptr;
      if (kernel == nullptr) break;
      row_.push_back({kernel, steps[step].arguments});
    }
    if (row_.size() < 2) return {1, false};
    Graph* const graph = graphs_.find(row_, order);
    if (graph != nullptr) graph->launch(row_, device_->seeds(), [&] { device_->make_way(); });
    return {row_.size(), graph != nullptr};
  }

  std::shared_ptr<Gpu> device_;
  // The device's turn guards these.
  GraphCache graphs_;
  std::vector<Graph::Launch> row_;
};

std::unique_ptr<Replayer> CudaExecutable::make_replayer() {
  if (!device_->context().driver().has_graph_functions) return nullptr;
  return std::make_unique<CudaReplayer>(device_);
}

std::unique_ptr<Executable> Gpu::load(Signature signature, const Program& program) {
  const Context::Scope scope(*context_);
  Module module = compile(signature, program);
  LoadedKernel kernel{std::move(signature), std::move(module), {}};
  kernel.number = loaded_kernels_++;
  if (const int slots = std::max(kernel.signature.scratch_slots, kernel.signature.result_slots);
      slots > 0) {
    kernel.scratch = allocate_uncleared(bytes_of_slots(slots));
    kernel.header.scratch = device_address(kernel.scratch->address());
  }
  if (kernel.signature.argument_slots > inline_slot_limit) {
    kernel.arguments = allocate_uncleared(bytes_of_slots(kernel.signature.argument_slots));
    kernel.header.arguments = device_address(kernel.arguments->address());
  }
  return std::make_unique<CudaExecutable>(shared_from_this(), std::move(kernel));
}

}  // namespace

std::shared_ptr<CudaDevice> CudaDevice::create(const DeviceOptions& options, int ordinal,
                                               SpareRoom spare) {
  auto gpu = std::make_shared<Gpu>(options, ordinal, spare);
  // The context is shared and long-lived, so an earlier fault may already have ruined it.
  gpu->synchronize();
  return gpu;
}

}  // namespace taichi_lite::cuda
