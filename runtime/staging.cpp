#include "taichi_lite/runtime/staging.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/runtime/array_argument.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/footprint.h"

namespace taichi_lite {
namespace {

std::byte* pointer(Slot address) { return reinterpret_cast<std::byte*>(address); }

// The kernel may hold a bound in an i32, so only an extent that fits one counts as equal to it.
bool overwrites_all(const Parameter& array, std::span<const Slot> arguments) {
  if (std::ssize(array.overwritten) != array.rank + 1) return false;
  for (int axis = 0; const auto& [slot, constant] : array.overwritten) {
    const Slot extent = axis < array.rank
                            ? arguments[static_cast<std::size_t>(array.extent_slot(axis++))]
                            : static_cast<Slot>(array.shape.count());
    const bool is_argument = slot >= 0 && slot < std::ssize(arguments);
    const Slot bound =
        is_argument ? arguments[static_cast<std::size_t>(slot)] : static_cast<Slot>(constant);
    if (bound != extent || !std::in_range<std::int32_t>(extent)) return false;
  }
  return true;
}

}  // namespace

struct StagedLaunch::HostArray {
  HostArray(const Parameter& given, std::span<const Slot> arguments)
      : parameter(&given),
        address(arguments[static_cast<std::size_t>(given.slot)]),
        footprint(footprint_of(given, arguments)),
        size(byte_size(given.dtype)) {
    if (span_bytes() == 0) return;
    const ArrayAxes axes(given, arguments);
    may_repeat = axes.may_repeat();
    for (int axis = 0; axis < axes.count(); ++axis) {
      const std::int64_t stride = axes.stride(axis) * size;
      // Repeating one scalar along a broadcast axis would copy nothing new.
      loops.push_back({stride == 0 ? 1 : axes.extent(axis), stride, stride});
      if (!may_repeat) scalars *= axes.extent(axis);
    }
  }

  [[nodiscard]] std::int64_t span_bytes() const {
    return static_cast<std::int64_t>(footprint.end - footprint.begin);
  }
  [[nodiscard]] bool is_dense() const { return !may_repeat && scalars * size == span_bytes(); }

  const Parameter* parameter;
  Slot address;
  Footprint footprint;
  int size;
  bool may_repeat = false;
  std::int64_t scalars = 1;              // unless they may repeat
  std::vector<StridedCopy::Loop> loops;  // one for each axis, with the host's strides on both sides
};

StagedLaunch::StagedLaunch(Stager& stager, const Signature& signature, std::span<Slot> arguments,
                           std::span<const int> host_arrays)
    : stager_(stager), arguments_(arguments) {
  std::vector<HostArray> arrays;
  for (const int number : host_arrays) {
    const Parameter& parameter = signature.parameters.at(static_cast<std::size_t>(number));
    expect(parameter.kind == Parameter::Kind::array, "only arrays are staged");
    HostArray array(parameter, arguments);
    if (array.span_bytes() > 0) {
      arrays.push_back(std::move(array));
    } else {
      arguments[static_cast<std::size_t>(parameter.slot)] =
          reinterpret_cast<Slot>(allocate(empty_array_bytes) + (empty_array_bytes / 2));
    }
  }
  std::ranges::sort(arrays, {}, [](const HostArray& array) { return array.footprint.begin; });
  for (auto first = arrays.begin(); first != arrays.end();) {
    Slot end = first->footprint.end;
    auto last = first + 1;
    for (; last != arrays.end() && last->footprint.begin < end; ++last) {
      end = std::max(end, last->footprint.end);
    }
    if (last == first + 1 && !first->may_repeat && !first->is_dense()) {
      stage_packed(*first);
    } else {
      stage_in_place({first, last}, end);
    }
    first = last;
  }
}

std::byte* StagedLaunch::allocate(std::int64_t bytes) {
  return blocks_.emplace_back(stager_.device_->allocate_uncleared(bytes))->address();
}

// An array that aliases nothing leaves its gaps behind, so a column costs only its own size.
void StagedLaunch::stage_packed(const HostArray& array) {
  const std::int64_t bytes = array.scalars * array.size;
  Transfer transfer{pointer(array.address), allocate(bytes), bytes, array.loops, array.size};
  const Parameter& parameter = *array.parameter;
  arguments_[static_cast<std::size_t>(parameter.slot)] = reinterpret_cast<Slot>(transfer.device);
  std::int64_t stride = 1;
  for (int axis = static_cast<int>(transfer.loops.size()) - 1; axis >= 0; --axis) {
    StridedCopy::Loop& loop = transfer.loops[static_cast<std::size_t>(axis)];
    loop.source_stride = stride * array.size;
    arguments_[static_cast<std::size_t>(parameter.stride_slot(axis))] = static_cast<Slot>(stride);
    stride *= loop.extent;
  }
  transfer.is_overwritten = overwrites_all(parameter, arguments_);
  if (parameter.written) downloads_.push_back(transfer);
  if (!transfer.is_overwritten) uploads_.push_back(std::move(transfer));
}

void StagedLaunch::stage_in_place(std::span<const HostArray> group, Slot end) {
  const Slot begin = group.front().footprint.begin;
  const auto bytes = static_cast<std::int64_t>(end - begin);
  // Arrays of different types may share the block, and each stays aligned for its own.
  const int largest = std::ranges::max_element(group, {}, &HostArray::size)->size;
  const auto skew = static_cast<std::int64_t>(begin % static_cast<Slot>(largest));
  std::byte* const block = allocate(skew + bytes) + skew;
  const bool is_overwritten =
      group.size() == 1 && overwrites_all(*group.front().parameter, arguments_);
  if (!is_overwritten) uploads_.push_back({pointer(begin), block, bytes});
  for (const HostArray& array : group) {
    arguments_[static_cast<std::size_t>(array.parameter->slot)] =
        reinterpret_cast<Slot>(block + (array.address - begin));
    if (!array.parameter->written) continue;
    const Slot lowest = array.footprint.begin;
    Transfer transfer{pointer(lowest), block + (lowest - begin), array.span_bytes()};
    transfer.is_overwritten = is_overwritten;
    if (!array.is_dense()) {
      transfer.host = pointer(array.address);
      transfer.loops = array.loops;
      transfer.size = array.size;
      transfer.first = static_cast<std::int64_t>(array.address - lowest);
    }
    downloads_.push_back(std::move(transfer));
  }
}

void StagedLaunch::copy_in() const {
  Device& device = *stager_.device_;
  for (const Transfer& transfer : uploads_) {
    if (transfer.loops.empty()) {
      device.copy_from_host(transfer.device, transfer.host, transfer.bytes);
      continue;
    }
    std::vector<StridedCopy::Loop> loops = transfer.loops;
    for (StridedCopy::Loop& loop : loops) std::swap(loop.target_stride, loop.source_stride);
    const StridedCopy copy(transfer.size, loops);
    device.run_on_host({transfer.device, transfer.bytes, HostPass::Access::overwrite, copy.count(),
                        [&](std::byte* span, std::int64_t begin, std::int64_t end) {
                          copy.run(span + transfer.first, transfer.host, begin, end);
                        }});
  }
}

void StagedLaunch::copy_back(bool has_finished) const {
  Device& device = *stager_.device_;
  for (const Transfer& transfer : downloads_) {
    // No kernel with a check is marked so, but a module's manifest is not the compiler's word.
    if (transfer.is_overwritten && !has_finished) continue;
    if (transfer.loops.empty()) {
      device.copy_to_host(transfer.host, transfer.device, transfer.bytes);
      continue;
    }
    const StridedCopy copy(transfer.size, transfer.loops);
    device.run_on_host({transfer.device, transfer.bytes, HostPass::Access::read, copy.count(),
                        [&](std::byte* span, std::int64_t begin, std::int64_t end) {
                          copy.run(transfer.host, span + transfer.first, begin, end);
                        }});
  }
}

void StagedLaunch::run(Executable& executable, std::span<Slot> results) {
  const std::scoped_lock lock(stager_.mutex_);
  copy_in();
  try {
    executable.launch(arguments_, results);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::assertion) copy_back(false);
    throw;
  } catch (const std::exception&) {
    // The print sink has thrown, after the kernel ran to its end.
    copy_back(true);
    throw;
  }
  copy_back(true);
}

}  // namespace taichi_lite
