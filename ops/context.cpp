#include "taichi_lite/ops/context.h"

#include <mutex>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/strided_copy.h"

namespace taichi_lite::ops {
namespace {

void copy_on_host(const Array& target, const Array& source) {
  const int size = byte_size(target.dtype);
  std::vector<StridedCopy::Loop> loops;
  loops.reserve(target.rank());
  for (int axis = 0; axis < target.rank(); ++axis) {
    loops.push_back(
        {target.extents[axis], target.strides[axis] * size, source.strides[axis] * size});
  }
  const StridedCopy copy(size, loops);
  copy.run(target.address, source.address, 0, copy.count());
}

Array array_in(std::shared_ptr<Allocation> memory, DType dtype, const Sizes& extents) {
  Array array = Array::contiguous(memory->address(), dtype, extents);
  array.memory = std::move(memory);
  return array;
}

}  // namespace

Context::Context(std::shared_ptr<Device> device, std::shared_ptr<codegen::Compiler> compiler,
                 CompileGuard guard)
    : device_(std::move(device)), compiler_(std::move(compiler)), guard_(std::move(guard)) {
  if (const auto* host = dynamic_cast<const cpu::CpuDevice*>(device_.get())) {
    threads_ = host->thread_count();
  }
  if (!guard_) guard_ = [](const std::function<void()>& work) { work(); };
}

Array Context::allocate(DType dtype, const Sizes& extents) const {
  return array_in(device_->allocate(product(extents) * byte_size(dtype)), dtype, extents);
}

Array Context::allocate_uncleared(DType dtype, const Sizes& extents) const {
  return array_in(device_->allocate_uncleared(product(extents) * byte_size(dtype)), dtype, extents);
}

Array Context::allocate_temporary(DType dtype, const Sizes& extents) const {
  // From this size on, a new mapping lies mostly in huge pages, which are quick to fault in.
  constexpr std::int64_t least_mapped_bytes = std::int64_t{8} << 20;
  const bool is_mapped = !is_gpu() && product(extents) * byte_size(dtype) >= least_mapped_bytes;
  return is_mapped ? allocate(dtype, extents) : allocate_uncleared(dtype, extents);
}

Bits Context::read(const Array& array, std::int64_t position) const {
  if (array.constant) return *array.constant;
  std::int64_t offset = 0;
  for (int axis = array.rank() - 1; axis >= 0; --axis) {
    offset += position % array.extents[axis] * array.strides[axis];
    position /= array.extents[axis];
  }
  Bits bits = 0;
  const int size = byte_size(array.dtype);
  device_->copy_to_host(&bits, array.address + (offset * size), size);
  return bits;
}

Array Context::upload(const Array& host) const {
  const Array distinct = host.without_repeats();
  const Array uploaded = allocate_uncleared(host.dtype, distinct.extents);
  const std::int64_t bytes = uploaded.count() * byte_size(uploaded.dtype);
  if (distinct.is_contiguous()) {
    device_->copy_from_host(uploaded.address, distinct.address, bytes);
  } else {
    std::vector<std::byte> packed(bytes);
    copy_on_host(Array::contiguous(packed.data(), uploaded.dtype, uploaded.extents), distinct);
    device_->copy_from_host(uploaded.address, packed.data(), bytes);
  }
  return uploaded.resized(host.extents);
}

void Context::download(const Array& contiguous, const Array& host) const {
  const std::int64_t bytes = host.count() * byte_size(host.dtype);
  if (host.is_contiguous()) {
    device_->copy_to_host(host.address, contiguous.address, bytes);
    return;
  }
  std::vector<std::byte> packed(bytes);
  device_->copy_to_host(packed.data(), contiguous.address, bytes);
  copy_on_host(host, Array::contiguous(packed.data(), host.dtype, host.extents));
}

std::size_t Context::Hash::operator()(const KernelKey& key) const {
  const std::string_view choices(reinterpret_cast<const char*>(key.choices.data()),
                                 key.choices.size());
  return std::hash<std::string_view>()(choices) + key.name.size();
}

Executable& Context::kernel(const KernelKey& key, const Compile& compile) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = kernels_.find(key); found != kernels_.end()) return *found->second;
  }
  // The guard may wait for a thread that wants the table, so two threads may both compile this.
  std::unique_ptr<Executable> compiled;
  guard_([&] { compiled = compile(*compiler_); });
  const std::scoped_lock lock(mutex_);
  return *kernels_.try_emplace(key, std::move(compiled)).first->second;
}

std::size_t Context::kernel_count() {
  const std::scoped_lock lock(mutex_);
  return kernels_.size();
}

}  // namespace taichi_lite::ops
