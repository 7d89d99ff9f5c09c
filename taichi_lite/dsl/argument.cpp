#include "taichi_lite/dsl/argument.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <utility>

namespace taichi_lite::dsl::detail {
namespace {

// Stands in for the address of an empty array, since a kernel may load ahead of its loop's test.
alignas(64) constexpr std::array<std::byte, 1024> readable_nothing{};

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... problem) {
  throw Error(ErrorKind::argument, concatenate(problem...));
}

std::string as_text(std::span<const std::int64_t> extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += concatenate(text.empty() ? "" : ", ", extent);
  return "(" + text + ")";
}

void pack_value(const Parameter& parameter, const Argument& argument, std::span<Slot> slots) {
  const auto* value = std::get_if<Constant>(&argument);
  if (value == nullptr || value->shape() != parameter.shape) {
    refuse("expected ", describe(parameter.dtype, parameter.shape), ", not ",
           value == nullptr ? "an array" : describe(value->dtype(), value->shape()));
  }
  const Constant converted = value->to(parameter.dtype, {});
  std::ranges::copy(converted.entries(), slots.begin() + parameter.slot);
}

void check_array(const Parameter& parameter, const BufferType& type, const ArrayView& view) {
  if (view.dtype != type.dtype) {
    refuse("expected an array of ", name(type.dtype), ", not of ", name(view.dtype));
  }
  const std::vector<std::int64_t>& extents = view.extents;
  const Shape element = type.element;
  if (std::ssize(extents) != type.rank + element.rank ||
      (element.rank > 0 && extents[type.rank] != element.rows) ||
      (element.rank > 1 && extents[type.rank + 1] != element.columns)) {
    refuse("expected a ", type.rank, "-D array of ", describe(type.dtype, element),
           ", not one of shape ", as_text(extents));
  }
  if (!view.strides.empty() && view.strides.size() != extents.size()) {
    refuse("the array has ", extents.size(), " axes but ", view.strides.size(), " strides");
  }
  for (const std::int64_t extent : extents) {
    if (extent < 0) refuse("the shape ", as_text(extents), " has a negative extent");
    if (type.index == DType::i32 && extent > std::numeric_limits<std::int32_t>::max()) {
      refuse("the extent ", extent, " needs a buffer whose index type is int64_t");
    }
  }
  if (view.read_only && parameter.written) refuse("it is read-only, but the kernel writes to it");
}

void pack_array(const Parameter& parameter, const BufferType& type, const ArrayView& view,
                std::span<Slot> slots) {
  const bool empty = std::ranges::find(view.extents, 0) != view.extents.end();
  const auto address =
      reinterpret_cast<Slot>(empty ? &readable_nothing[readable_nothing.size() / 2] : view.data);
  if (address == 0 || address % static_cast<Slot>(byte_size(type.dtype)) != 0) {
    refuse("its address is null, or is not aligned for ", name(type.dtype));
  }
  slots[parameter.slot] = address;

  const int axes = type.rank + type.element.rank;
  Slot contiguous = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    // The kernel sees a column-major buffer, and its element, transposed.
    int stored = axis;
    if (type.order == Order::column_major) {
      stored = axis < type.rank ? type.rank - 1 - axis : axes - 1 - (axis - type.rank);
    }
    const auto extent = static_cast<Slot>(view.extents[axis]);
    if (axis < type.rank) slots[parameter.extent_slot(stored)] = extent;
    slots[parameter.stride_slot(stored)] =
        view.strides.empty() ? contiguous : static_cast<Slot>(view.strides[axis]);
    contiguous *= extent;
  }
}

// Whether the device needs a copy of the array, as a GPU does of the host's memory.
bool needs_staging(const ArrayView& view, const Device& device, Slot address) {
  const bool on_host = view.device == nullptr || view.device->arch() == Arch::x64;
  if (!on_host && view.device != &device) refuse("the array is on another device");
  return device.arch() != Arch::x64 && (on_host || address != reinterpret_cast<Slot>(view.data));
}

}  // namespace

PackedArguments pack(const Definition& kernel, const Device& device,
                     std::span<const Argument> arguments) {
  const Signature& signature = kernel.traced.signature;
  if (arguments.size() != signature.parameters.size()) {
    refuse(signature.name, " takes ", signature.parameters.size(), " arguments, not ",
           arguments.size());
  }
  PackedArguments packed{std::vector<Slot>(static_cast<std::size_t>(signature.argument_slots))};
  for (int number = 0; number < std::ssize(arguments); ++number) {
    const Parameter& parameter = signature.parameters[number];
    try {
      const std::optional<BufferType>& type = kernel.parameters[number];
      if (!type) {
        pack_value(parameter, arguments[number], packed.slots);
        continue;
      }
      const auto* view = std::get_if<ArrayView>(&arguments[number]);
      if (view == nullptr) refuse("expected an array, not a value");
      check_array(parameter, *type, *view);
      pack_array(parameter, *type, *view, packed.slots);
      if (needs_staging(*view, device, packed.slots[parameter.slot])) {
        packed.host_arrays.push_back(number);
      }
    } catch (const Error& error) {
      refuse("argument '", parameter.name, "' of ", signature.name, ": ", error.what());
    }
  }
  return packed;
}

std::vector<Constant> unpack(const Signature& signature, std::span<const Slot> results) {
  std::vector<Constant> values;
  for (const Result& result : signature.results) {
    std::vector<Bits> entries(results.begin(), results.begin() + result.shape.count());
    for (Bits& entry : entries) entry &= bit_mask(result.dtype);
    results = results.subspan(entries.size());
    values.emplace_back(result.dtype, result.shape, std::move(entries));
  }
  return values;
}

}  // namespace taichi_lite::dsl::detail
