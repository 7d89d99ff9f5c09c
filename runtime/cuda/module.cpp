#include "taichi_lite/runtime/cuda/module.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "taichi_lite/runtime/cuda/grid.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

constexpr std::size_t log_bytes = 16384;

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
  task.resident_blocks = std::int64_t{blocks} * context_.multiprocessors();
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
    const auto blocks =
        static_cast<unsigned>(grid_size(task.launch, arguments, task.resident_blocks));
    const Status status = driver.launch(
        task.function, blocks, 1, 1, static_cast<unsigned>(task.launch.block_size), 1, 1,
        static_cast<unsigned>(shared_bytes), legacy_stream, parameters.data(), nullptr);
    if (status != Status::success) driver.fail(status, "launch the kernel " + signature.name);
  }
}

}  // namespace taichi_lite::cuda
