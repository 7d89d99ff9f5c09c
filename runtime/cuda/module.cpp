#include "taichi_lite/runtime/cuda/module.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

constexpr std::size_t log_bytes = 16384;
// Several times the resident blocks let the GPU even out iterations of unequal cost, while a
// reduction still ends in few atomics.
constexpr std::int64_t waves = 4;

// The driver copies only as much of this as the entry function declares.
struct TaskParameter {
  LaunchHeader header;
  std::array<Slot, inline_slot_limit> slots;
};
static_assert(sizeof(TaskParameter) <= 4096, "every driver allows 4 KiB of parameters");

ModuleHandle compile(const Driver& driver, const std::string& name, const std::string& ptx) {
  std::vector<char> log(log_bytes);
  std::array options = {JitOption::error_log_buffer, JitOption::error_log_buffer_size_bytes};
  // A numeric option travels in place of the pointer, not behind it.
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log_bytes)};
  ModuleHandle module = nullptr;
  const Status status =
      driver.load_module(&module, ptx.c_str(), options.size(), options.data(), values.data());
  if (status != Status::success) driver.fail(status, "load the kernel " + name, log.data());
  return module;
}

}  // namespace

std::int64_t shared_memory_bytes(const TaskLaunch& task, const Signature& signature,
                                 std::span<const Slot> arguments) {
  // Every size beyond the limit is as good as any other, so products saturate just above it.
  constexpr std::int64_t too_large = shared_memory_limit + 1;
  std::int64_t total = task.array_bytes;
  for (const SharedTarget& target : task.shared_targets) {
    std::int64_t bytes = std::min(target.bytes, too_large);
    if (target.array >= 0) {
      const Parameter& array = signature.parameters.at(static_cast<std::size_t>(target.array));
      for (int axis = 0; axis < array.rank; ++axis) {
        const Slot extent = arguments[static_cast<std::size_t>(array.extent_slot(axis))];
        bytes *= static_cast<std::int64_t>(std::min<Slot>(extent, too_large));
        bytes = std::min(bytes, too_large);
      }
    }
    bytes = (bytes + 15) / 16 * 16;
    if (total + bytes <= shared_memory_limit) total += bytes;
  }
  return total;
}

std::int64_t grid_size(const TaskLaunch& task, std::int64_t resident_blocks) {
  if (task.block_size == 1) return 1;
  // An unknown count may be tiny, and then every further block is pure cost.
  if (task.iterations < 0) return resident_blocks;
  const std::int64_t needed =
      ((std::max<std::int64_t>(task.iterations, 1) - 1) / task.block_size) + 1;
  // Each block clears and merges its own copies of the shared targets.
  return std::min(needed, task.shared_targets.empty() ? waves * resident_blocks : resident_blocks);
}

Module::Module(const Context& context, const Signature& signature, const Program& program)
    : context_(context),
      handle_(compile(context.driver(), signature.name, program.ptx), Unload{&context}) {
  const Driver& driver = context.driver();
  for (const TaskLaunch& launch : program.tasks) {
    Task& task = tasks_.emplace_back(Task{launch});
    driver.check(driver.get_function(&task.function, handle_.get(), launch.entry.c_str()),
                 concatenate("find ", launch.entry, " in the kernel ", signature.name));
    // A task that cannot run is refused here, before any earlier one has had its effects.
    if (launch.array_bytes > 0 &&
        driver.set_function_attribute(task.function,
                                      FunctionAttribute::max_dynamic_shared_size_bytes,
                                      static_cast<int>(launch.array_bytes)) != Status::success) {
      throw Error(ErrorKind::limit,
                  concatenate("the shared arrays of the kernel ", signature.name, " take ",
                              launch.array_bytes, " bytes, which is more than ", context.name(),
                              " has for a block"));
    }
    size_grid(task, signature, launch.array_bytes);
  }
}

void Module::size_grid(Task& task, const Signature& signature, std::int64_t shared_bytes) const {
  const Driver& driver = context_.driver();
  int blocks = 0;
  driver.check(driver.get_occupancy(&blocks, task.function, task.launch.block_size,
                                    static_cast<std::size_t>(shared_bytes)),
               "find a kernel's occupancy");
  if (blocks == 0) {
    throw Error(
        ErrorKind::limit,
        concatenate("the kernel ", signature.name, " needs more registers or shared memory ",
                    "than ", context_.name(), " has for a block of ", task.launch.block_size,
                    " threads; choose a smaller block_dim"));
  }
  const std::int64_t resident = std::int64_t{blocks} * context_.multiprocessors();
  task.blocks = static_cast<unsigned>(grid_size(task.launch, resident));
  task.shared_bytes = shared_bytes;
}

void Module::launch(const Signature& signature, const LaunchHeader& header,
                    std::span<const Slot> arguments) {
  TaskParameter parameter;  // not cleared, which would be slow
  parameter.header = header;
  if (signature.argument_slots <= inline_slot_limit) {
    std::copy_n(arguments.begin(), signature.argument_slots, parameter.slots.begin());
  }
  std::array<void*, 1> parameters = {&parameter};
  const Driver& driver = context_.driver();
  for (Task& task : tasks_) {
    const std::int64_t shared_bytes = shared_memory_bytes(task.launch, signature, arguments);
    if (shared_bytes != task.shared_bytes) size_grid(task, signature, shared_bytes);
    const Status status = driver.launch(
        task.function, task.blocks, 1, 1, static_cast<unsigned>(task.launch.block_size), 1, 1,
        static_cast<unsigned>(shared_bytes), legacy_stream, parameters.data(), nullptr);
    if (status != Status::success) driver.fail(status, "launch the kernel " + signature.name);
  }
}

}  // namespace taichi_lite::cuda
