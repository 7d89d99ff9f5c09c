#include "taichi_lite/runtime/cuda/context.h"

#include <array>
#include <iomanip>

#include "taichi_lite/runtime/cpu/waiting.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

constexpr int oldest_compute_capability = 75;

// The first driver that reads the PTX version which is emitted for a GPU.
int oldest_driver_for(int compute_capability) {
  if (compute_capability >= 89) return 11080;
  if (compute_capability >= 86) return 11010;
  return compute_capability >= 80 ? 11000 : 10000;
}

DeviceHandle find_device(const Driver& driver, int ordinal) {
  int count = 0;
  driver.check(driver.get_device_count(&count), "count the GPUs");
  if (count == 0) driver.fail(Status::no_device, "find a GPU");
  if (ordinal < 0 || ordinal >= count) {
    throw Error(ErrorKind::device, concatenate("there is no GPU number ", ordinal,
                                               "; the driver sees ", count, ", numbered from 0"));
  }
  DeviceHandle device = 0;
  driver.check(driver.get_device(&device, ordinal), "open the GPU");
  return device;
}

}  // namespace

Context::Context(int ordinal)
    : driver_(Driver::load()), fork_generation_(cpu::fork_generation()), ordinal_(ordinal) {
  const DeviceHandle device = find_device(driver_, ordinal);
  const auto read = [&](DeviceAttribute attribute) {
    int value = 0;
    driver_.check(driver_.get_device_attribute(&value, attribute, device), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  driver_.check(driver_.get_device_name(name.data(), name.size() - 1, device), "query the GPU");
  name_ = name.data();
  compute_capability_ = (10 * read(DeviceAttribute::compute_capability_major)) +
                        read(DeviceAttribute::compute_capability_minor);
  multiprocessors_ = read(DeviceAttribute::multiprocessor_count);
  resident_threads_ = multiprocessors_ * read(DeviceAttribute::max_threads_per_multiprocessor);

  if (compute_capability_ < oldest_compute_capability) {
    throw Error(ErrorKind::device,
                concatenate("the GPU is too old: ", name_, " is sm_", compute_capability_,
                            ", and sm_", oldest_compute_capability, " or later is needed"));
  }
  if (const int needed = oldest_driver_for(compute_capability_); driver_.version < needed) {
    throw Error(ErrorKind::device,
                concatenate("the NVIDIA driver is too old: it supports CUDA ",
                            version_text(driver_.version), ", and sm_", compute_capability_,
                            " needs ", version_text(needed), " or later; update it"));
  }
  driver_.check(driver_.retain_primary_context(&handle_, device), "create a context on the GPU");
  if (driver_.has_mapping_functions &&
      read(DeviceAttribute::virtual_memory_management_supported) != 0) {
    const MemoryProperties properties = memory_properties();
    std::size_t bytes = 0;
    driver_.check(driver_.get_granularity(&bytes, &properties, Granularity::minimum),
                  "query the GPU");
    page_bytes_ = static_cast<std::int64_t>(bytes);
  }
}

MemoryInfo Context::memory_info() const {
  const Scope scope(*this);
  std::size_t free = 0;
  std::size_t total = 0;
  driver_.check(driver_.get_memory_info(&free, &total), "query the GPU's memory");
  return {static_cast<std::int64_t>(free), static_cast<std::int64_t>(total)};
}

void Context::reserve_local_memory(int bytes, const std::string& kernel) const {
  const Scope scope(*this);
  const auto wanted = static_cast<std::size_t>(bytes);
  std::size_t reserved = 0;
  driver_.check(driver_.get_limit(&reserved, Limit::stack_size), "query the GPU");
  if (wanted <= reserved) return;
  const Status status = driver_.set_limit(Limit::stack_size, wanted);
  // The driver calls a size invalid if even an empty GPU would be too small.
  if (status != Status::out_of_memory && status != Status::invalid_value) {
    return driver_.check(status, "reserve local memory on the GPU");
  }
  throw Error(
      ErrorKind::out_of_memory,
      concatenate(std::fixed, std::setprecision(2), "the kernel ", kernel, " needs ", bytes,
                  " bytes of local memory for each of the ", resident_threads_, " threads that ",
                  name_, " holds, which is ", 0x1p-30 * bytes * resident_threads_, " GiB, but ",
                  0x1p-30 * static_cast<double>(memory_info().free),
                  " GiB are free. Use smaller local vectors and matrices or, for a recursion, a "
                  "lower ti.init(cuda_stack_limit=...)"));
}

bool Context::is_inherited() const { return cpu::fork_generation() != fork_generation_; }

void Context::pop() const noexcept {
  // After a push this fails only if the driver has shut down or faulted, which the next call sees.
  ContextHandle popped = nullptr;
  driver_.pop_context(&popped);
}

Context::Scope::Scope(const Context& context) : context_(context) {
  if (context.is_inherited()) {
    throw Error(ErrorKind::device,
                "the GPU cannot be used in the forked child of a process that has used it; start "
                "workers with the 'spawn' method, or run them on the CPU");
  }
  context.driver_.check(context.driver_.push_context(context.handle_), "use the GPU");
}

}  // namespace taichi_lite::cuda
