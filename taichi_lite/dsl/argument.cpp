#include "taichi_lite/dsl/argument.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <string>
#include <utility>

#include "taichi_lite/runtime/argument_binder.h"

namespace taichi_lite::dsl::detail {
namespace {

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... problem) {
  throw Error(ErrorKind::argument, concatenate(problem...));
}

std::string as_text(std::span<const std::int64_t> extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += concatenate(text.empty() ? "" : ", ", extent);
  return "(" + text + ")";
}

void read_value(const Parameter& parameter, const Argument& argument, std::span<Slot> slots) {
  const auto* value = std::get_if<Constant>(&argument);
  if (value == nullptr || value->shape() != parameter.shape) {
    refuse("expected ", describe(parameter.dtype, parameter.shape), ", not ",
           value == nullptr ? "an array" : describe(value->dtype(), value->shape()));
  }
  const Constant converted = value->to(parameter.dtype, {});
  std::ranges::copy(converted.entries(), slots.begin());
}

// A view as the kernel sees it, with a stride for each axis. A column-major buffer, and its
// element, are declared to the frontend transposed.
class StoredArray {
 public:
  StoredArray(const BufferType& type, const ArrayView& view)
      : view_(view),
        extents_(view.extents.begin(), view.extents.end(), &memory_),
        strides_(view.strides.begin(), view.strides.end(), &memory_) {
    if (strides_.size() != extents_.size()) make_contiguous();
    if (type.order == Order::column_major && std::ssize(extents_) >= type.rank) {
      transpose(extents_, type.rank);
      transpose(strides_, type.rank);
    }
  }

  [[nodiscard]] ArrayArgument argument() const {
    return {.address = view_.data,
            .dtype = view_.dtype,
            .extents = extents_,
            .strides = strides_,
            .read_only = view_.read_only,
            .on_host = view_.device == nullptr || view_.device->arch() == Arch::x64};
  }

 private:
  using Sizes = std::pmr::vector<std::int64_t>;

  void make_contiguous() {
    strides_.resize(extents_.size());
    Slot stride = 1;  // unsigned, since the extents are not checked yet
    for (std::size_t axis = extents_.size(); axis-- > 0;) {
      strides_[axis] = static_cast<std::int64_t>(stride);
      stride *= static_cast<Slot>(extents_[axis]);
    }
  }

  static void transpose(Sizes& sizes, int rank) {
    std::reverse(sizes.begin(), sizes.begin() + rank);
    std::reverse(sizes.begin() + rank, sizes.end());
  }

  const ArrayView& view_;
  alignas(std::int64_t) std::array<std::byte, 256> buffer_;  // an ordinary rank allocates nothing
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  Sizes extents_;
  Sizes strides_;
};

void check_array(const BufferType& type, const ArrayView& view, const ArrayFaults& faults) {
  if (faults.dtype) {
    refuse("expected an array of ", name(type.dtype), ", not of ", name(view.dtype));
  }
  const std::vector<std::int64_t>& extents = view.extents;
  if (faults.rank || faults.element) {
    refuse("expected a ", type.rank, "-D array of ", describe(type.dtype, type.element),
           ", not one of shape ", as_text(extents));
  }
  if (!view.strides.empty() && view.strides.size() != extents.size()) {
    refuse("the array has ", extents.size(), " axes but ", view.strides.size(), " strides");
  }
  if (faults.negative_extent) refuse("the shape ", as_text(extents), " has a negative extent");
  for (const std::int64_t extent : extents) {
    if (type.index == DType::i32 && extent >= wide_extent) {
      refuse("the extent ", extent, " needs a buffer whose index type is int64_t");
    }
  }
  if (faults.read_only) refuse("it is read-only, but the kernel writes to it");
  if (faults.null || faults.misaligned) {
    refuse("its address is null, or is not aligned for ", name(type.dtype));
  }
}

}  // namespace

void bind_arguments(ArgumentBinder& binder, const Definition& kernel, const Device& device,
                    std::span<const Argument> arguments) {
  const Signature& signature = kernel.traced.signature;
  if (arguments.size() != kernel.parameters.size()) {
    refuse(signature.name, " takes ", kernel.parameters.size(), " arguments, not ",
           arguments.size());
  }
  binder.bind_memory(kernel.memory);
  std::size_t passed = 0;
  for (int number = 0; passed < arguments.size(); ++number) {
    const Parameter& parameter = signature.parameters[number];
    if (parameter.kind == Parameter::Kind::memory) continue;
    const std::optional<BufferType>& type = kernel.parameters[passed];
    const Argument& argument = arguments[passed++];
    try {
      if (!type) {
        read_value(parameter, argument, binder.value_slots(number));
        continue;
      }
      const auto* view = std::get_if<ArrayView>(&argument);
      if (view == nullptr) refuse("expected an array, not a value");
      const StoredArray stored(*type, *view);
      const ArrayArgument array = stored.argument();
      check_array(*type, *view, faults_of(array, parameter));
      if (!array.on_host && view->device != &device) refuse("the array is on another device");
      binder.bind_array(number, array);
    } catch (const Error& error) {
      refuse("argument '", parameter.name, "' of ", signature.name, ": ", error.what());
    }
  }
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
