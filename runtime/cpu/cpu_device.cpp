#include "taichi_lite/runtime/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <future>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/core_count.h"
#include "taichi_lite/runtime/cpu/interruption.h"
#include "taichi_lite/runtime/cpu/reservation.h"
#include "taichi_lite/runtime/cpu/scheduler.h"
#include "taichi_lite/runtime/cpu/spare_memory.h"
#include "taichi_lite/runtime/cpu/stack.h"
#include "taichi_lite/runtime/cpu/waiting.h"
#include "taichi_lite/runtime/sparse/block_editor.h"

namespace taichi_lite::cpu {
namespace {

constexpr int thread_limit = 1024;
// A kernel that prints more than this is heard before it ends, which bounds the buffer.
constexpr std::size_t print_buffer_bytes = std::size_t{1} << 20;

// One run of a kernel, and the services that its code calls.
class Launch : public KernelContext {
 public:
  Launch(const Signature& signature, Scheduler& scheduler, const PrintSink& sink)
      : KernelContext{&table}, signature_(signature), scheduler_(scheduler), sink_(sink) {}

  // Frees the blocks that the kernel has released, even if it stopped early.
  void collect_blocks() const {
    for (const TreeUse& use : signature_.trees) {
      sparse::HostColumns columns(tree_of(use), true);
      sparse::BlockEditor editor(columns);
      if (stopped != 0 && use.may_write_released_blocks) editor.zero_raced_cells();
      if (use.releases_blocks) editor.collect(use.may_write_released_blocks);
    }
  }

  // Hands over what is left of the output, then throws the first failure.
  void finish() {
    if (!output_.empty()) sink_(output_);
    if (failure_) std::rethrow_exception(failure_);
    if (stopped != 0) throw Interrupted();
  }

 private:
  // No exception may cross a kernel's frame, so each becomes the launch's failure.
  template <typename Service>
  static void serve(KernelContext* context, const Service& service) noexcept {
    auto& launch = *static_cast<Launch*>(context);
    try {
      service(launch);
    } catch (...) {
      const std::scoped_lock lock(launch.mutex_);
      if (!launch.failure_) launch.failure_ = std::current_exception();
      std::atomic_ref(launch.stopped).store(1, std::memory_order_relaxed);
    }
  }

  static void parallel_for(KernelContext* context, const ParallelLoop* loop) {
    serve(context, [&](Launch& launch) {
      launch.scheduler_.run(launch, *loop, launch.growing_targets(*loop));
    });
  }

  static std::int32_t claim_block(KernelContext* context, Slot tree, std::int64_t node,
                                  std::int64_t position) {
    std::int32_t block = sparse::discard_block;
    serve(context, [&](Launch& launch) {
      if (is_stopped(launch)) return;
      sparse::HostColumns columns(sparse::Tree::of_handle(tree), true);
      block = sparse::BlockEditor(columns).claim(static_cast<int>(node), position);
    });
    return block;
  }

  static void release_block(KernelContext* context, Slot tree, std::int64_t node,
                            std::int64_t position) {
    serve(context, [&](Launch& /*launch*/) {
      sparse::HostColumns columns(sparse::Tree::of_handle(tree), true);
      sparse::BlockEditor(columns).release(static_cast<int>(node), position);
    });
  }

  [[nodiscard]] sparse::Tree& tree_of(const TreeUse& use) const {
    const Parameter& handle = signature_.parameters[static_cast<std::size_t>(use.parameter)];
    return sparse::Tree::of_handle(arguments[handle.slot]);
  }

  // For each of the loop's targets, the column of a pool that it lies in, or null. Empty if the
  // kernel has no sparse tree.
  [[nodiscard]] std::vector<PageReservation*> growing_targets(const ParallelLoop& loop) const {
    std::vector<PageReservation*> found;
    for (const TreeUse& use : signature_.trees) {
      found.resize(static_cast<std::size_t>(loop.target_count));
      const sparse::Tree& tree = tree_of(use);
      for (int number = 0; number < std::ssize(tree.layout().columns()); ++number) {
        if (tree.layout().column(number).pool == sparse::none) continue;
        auto& column = static_cast<PageReservation&>(tree.column(number));
        for (std::size_t k = 0; k < found.size(); ++k) {
          if (loop.targets[k].base == column.address() && loop.targets[k].count > 0)
            found[k] = &column;
        }
      }
    }
    return found;
  }

  static void print(KernelContext* context, std::int64_t number, const Bits* values) {
    serve(context, [&](Launch& launch) {
      const Message& message = launch.message(number);
      const std::string text = format(message, {values, message.value_count()});
      const std::scoped_lock lock(launch.mutex_);
      launch.output_ += text;
      if (launch.output_.size() >= print_buffer_bytes) {
        // A sink may run an interpreter, which expects to be on its thread's own stack.
        std::async(std::launch::async, launch.sink_, std::exchange(launch.output_, {})).get();
      }
    });
  }

  static void fail(KernelContext* context, std::int64_t number, const Bits* values) {
    serve(context, [&](Launch& launch) {
      if (is_stopped(launch)) return;
      const Message& message = launch.message(number);
      throw_failure(message, {values, message.value_count()});
    });
  }

  [[nodiscard]] const Message& message(std::int64_t number) const {
    return signature_.messages.at(static_cast<std::size_t>(number));
  }

  static constexpr KernelServices table = {parallel_for, print, fail, claim_block, release_block};

  const Signature& signature_;
  Scheduler& scheduler_;
  const PrintSink& sink_;
  std::mutex mutex_;
  std::string output_;
  std::exception_ptr failure_;
};

struct LoadedKernel {
  Signature signature;
  KernelFunction function;
  std::shared_ptr<void> code;
  std::vector<Slot> scratch;  // guarded by the device's lock
};

// The CpuDevice that `create` gives. It runs one launch at a time on its pool of threads.
class ThreadedDevice final : public CpuDevice, public std::enable_shared_from_this<ThreadedDevice> {
 public:
  ThreadedDevice(const DeviceOptions& options, int cores)
      : sink_(options.print_sink()),
        seeds_(options.random_seed),
        scheduler_(std::min(options.max_threads > 0 ? options.max_threads : cores, thread_limit),
                   cores) {}

  [[nodiscard]] Arch arch() const override { return Arch::x64; }
  [[nodiscard]] int thread_count() const override { return scheduler_.threads(); }
  LaunchSeeds& seeds() override { return seeds_; }
  bool borrow_threads_of(const std::string& library) override {
    const std::optional<OpenMpTeam> team = OpenMpTeam::of(library);
    if (team) scheduler_.borrow(*team);
    return team.has_value();
  }

  std::shared_ptr<Allocation> allocate(std::int64_t bytes) override {
    return allocator_.allocate(bytes);
  }
  std::shared_ptr<Allocation> allocate_uncleared(std::int64_t bytes) override {
    return allocator_.allocate_uncleared(bytes);
  }

  std::shared_ptr<Reservation> reserve(std::int64_t bytes, std::int64_t item_bytes) override {
    return PageReservation::create(budget_, bytes, item_bytes);
  }

  // Under a limit on address space, other pools and the threads' copies need a share of it too.
  [[nodiscard]] std::int64_t reservable_bytes() const override {
    return std::min(memory_limits().total, spare_address_space() / 4);
  }

  void exclusively(const std::function<void()>& work) override {
    const std::scoped_lock lock(mutex_);
    work();
  }

  void copy_to_host(void* host, const std::byte* device, std::int64_t bytes) override {
    copy(host, device, bytes);
  }

  void copy_from_host(std::byte* device, const void* host, std::int64_t bytes) override {
    copy(device, host, bytes);
  }

  void run_on_host(const HostPass& pass) override {
    struct Context : KernelContext {
      const HostPass* pass;
    };
    const RangeFunction body = [](KernelContext* context, std::int64_t begin, std::int64_t end,
                                  std::byte* const* /*bases*/) {
      const HostPass& work = *static_cast<Context*>(context)->pass;
      work.body(work.address, begin, end);
    };
    Context context{{}, &pass};
    const std::scoped_lock lock(mutex_);
    scheduler_.run(context, {.body = body, .count = pass.items, .step = 1024, .cost = 4});
  }

  void synchronize() override { const std::scoped_lock lock(mutex_); }

  std::unique_ptr<Executable> load(Signature signature, KernelFunction function,
                                   std::shared_ptr<void> code) override;

  void launch(LoadedKernel& kernel, std::span<const Slot> arguments, std::span<Slot> results) {
    const Signature& signature = kernel.signature;
    expect(std::cmp_greater_equal(arguments.size(), signature.argument_slots) &&
               std::cmp_greater_equal(results.size(), signature.result_slots),
           "a launch is given all the slots of its signature");
    Launch launch(signature, scheduler_, sink_);
    launch.arguments = arguments.data();
    launch.scratch = kernel.scratch.data();
    {
      const std::scoped_lock lock(mutex_);
      if (signature.uses_random) launch.seed = seeds_.next();
      std::ranges::fill(kernel.scratch, 0);
      Interruptible::watch(&launch);
      stack_.call<KernelContext>(kernel.function, &launch);
      Interruptible::watch(nullptr);
      launch.collect_blocks();
      std::copy_n(kernel.scratch.begin(), signature.result_slots, results.begin());
    }
    launch.finish();
  }

 private:
  void copy(void* to, const void* from, std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (bytes > 0) std::memmove(to, from, static_cast<std::size_t>(bytes));
  }

  PrintSink sink_;
  Allocator allocator_;
  std::shared_ptr<MemoryBudget> budget_ = std::make_shared<MemoryBudget>();
  ForkSafeMutex mutex_;  // guards what follows
  LaunchSeeds seeds_;
  Scheduler scheduler_;
  // The launching thread's stack may be too small for a kernel's locals. The entry's frame stays
  // on this one during a task, so it has room for two.
  Stack stack_{frame_limit + kernel_stack_bytes};
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::shared_ptr<ThreadedDevice> device, LoadedKernel kernel)
      : device_(std::move(device)), kernel_(std::move(kernel)) {}

  void launch(std::span<const Slot> arguments, std::span<Slot> results) override {
    device_->launch(kernel_, arguments, results);
  }

 private:
  std::shared_ptr<ThreadedDevice> device_;
  LoadedKernel kernel_;
};

std::unique_ptr<Executable> ThreadedDevice::load(Signature signature, KernelFunction function,
                                                 std::shared_ptr<void> code) {
  std::vector<Slot> scratch(
      static_cast<std::size_t>(std::max(signature.scratch_slots, signature.result_slots)));
  return std::make_unique<CpuExecutable>(
      shared_from_this(),
      LoadedKernel{std::move(signature), function, std::move(code), std::move(scratch)});
}

}  // namespace

std::shared_ptr<CpuDevice> CpuDevice::create(const DeviceOptions& options) {
  if (options.max_threads < 0) {
    throw Error(ErrorKind::argument,
                concatenate("the number of threads cannot be ", options.max_threads));
  }
  return std::make_shared<ThreadedDevice>(options, usable_cores());
}

}  // namespace taichi_lite::cpu
