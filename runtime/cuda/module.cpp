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

TaskParameter::TaskParameter(const Signature& signature, const LaunchHeader& header,
                             std::span<const Slot> arguments) {
  value_.header = header;
  if (signature.argument_slots <= inline_slot_limit) {
    std::copy_n(arguments.begin(), signature.argument_slots, value_.slots.begin());
  }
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
    int local_bytes = 0;
    driver.check(driver.get_function_attribute(&local_bytes, FunctionAttribute::local_size_bytes,
                                               task.function),
                 "find a kernel's local memory");
    context.reserve_local_memory(local_bytes, signature.name);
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

KernelNode Module::describe_task(std::size_t number, const Signature& signature,
                                 std::span<const Slot> arguments, TaskParameter& parameter) {
  Task& task = tasks_[number];
  const std::int64_t shared_bytes = shared_memory_bytes(task.launch, signature, arguments);
  if (shared_bytes != task.shared_bytes) size_grid(task, signature, shared_bytes);
  return {.function = task.function,
          .grid_x = static_cast<unsigned>(
              grid_size(task.launch, arguments, shared_bytes, task.resident_blocks)),
          .block_x = static_cast<unsigned>(task.launch.block_size),
          .shared_bytes = static_cast<unsigned>(shared_bytes),
          .parameters = parameter.pointers()};
}

void Module::launch(const Signature& signature, const LaunchHeader& header,
                    std::span<const Slot> arguments, const std::function<void()>& make_way) {
  TaskParameter parameter(signature, header, arguments);
  const Driver& driver = context_.driver();
  for (std::size_t number = 0; number < tasks_.size(); ++number) {
    const KernelNode task = describe_task(number, signature, arguments, parameter);
    const auto queue = [&] {
      return driver.launch(task.function, task.grid_x, 1, 1, task.block_x, 1, 1, task.shared_bytes,
                           legacy_stream, task.parameters, nullptr);
    };
    const Status status = with_second_try(queue, make_way);
    if (status != Status::success) driver.fail(status, "launch the kernel " + signature.name);
  }
}

}  // namespace taichi_lite::cuda
