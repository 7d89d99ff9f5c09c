#include "taichi_lite/runtime/graph_arrays.h"

#include <algorithm>
#include <string>

#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/footprint.h"

namespace taichi_lite {
namespace {

Slot& at(std::span<Slot> slots, int slot) { return slots[static_cast<std::size_t>(slot)]; }

std::int64_t checked_product(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) {
    throw Error(ErrorKind::out_of_memory, "a temporary array of a graph is too large");
  }
  return product;
}

}  // namespace

GraphArrays::GraphArrays(const GraphOutline& outline, std::span<const Signature* const> kernels)
    : all_(signature_with_temporaries(outline, kernels)),
      argument_count_(outline.arguments.size()),
      temporaries_(outline.temporaries),
      matched_(outline.matched) {}

void GraphArrays::lay_out(int number, std::span<Slot> slots) const {
  const Parameter& array = parameter(number);
  const auto& [like, length] = temporaries_[~static_cast<std::size_t>(number)];
  std::int64_t share = 0;
  if (length.divisor != 0) share = ArrayAxes(parameter(like), slots).extent(0) / length.divisor;
  if (length.most != 0) share = std::min(share, length.most);
  at(slots, array.extent_slot(0)) = static_cast<Slot>(share) + static_cast<Slot>(length.extra);
  for (int axis = 1; axis < array.rank; ++axis) {
    at(slots, array.extent_slot(axis)) = at(slots, parameter(like).extent_slot(axis));
  }
  const ArrayAxes axes(array, slots);
  std::int64_t stride = 1;
  for (int axis = axes.count() - 1; axis >= 0; --axis) {
    at(slots, array.stride_slot(axis)) = static_cast<Slot>(stride);
    stride = checked_product(stride, axes.extent(axis));
  }
}

void GraphArrays::check_match(std::span<const int> arrays, std::span<const Slot> slots) const {
  const auto refuse = [&](const Parameter& array, const std::string& problem) {
    throw Error(ErrorKind::argument,
                concatenate("the argument '", array.name, "' of ", all_.name, " ", problem));
  };
  for (const int number : arrays) {
    if (number < 0) continue;
    const Parameter& array = parameter(number);
    const ArrayAxes axes(array, slots);
    const Footprint footprint = footprint_of(array, slots);
    if (array.written && footprint.strided && axes.may_repeat()) {
      refuse(array, "has elements that share memory");
    }
    for (const int other_number : arrays) {
      const Parameter& other = parameter(other_number);
      const std::int64_t length = ArrayAxes(other, slots).extent(0);
      const std::string partner = other_number < 0 ? "the field" : "'" + other.name + "'";
      if (length != axes.extent(0)) {
        refuse(array, concatenate("has length ", axes.extent(0), ", but ", partner,
                                  " that goes with it has length ", length));
      }
      if (other_number > number && footprint.overlaps(footprint_of(other, slots))) {
        refuse(array, "overlaps " + partner + "; pass arrays that lie apart");
      }
    }
  }
}

std::pmr::vector<Slot> GraphArrays::complete(std::span<const Slot> arguments,
                                             std::pmr::memory_resource* memory) const {
  std::pmr::vector<Slot> slots(static_cast<std::size_t>(all_.argument_slots), memory);
  expect(arguments.size() <= slots.size(), "a graph gets the slots of its own signature");
  std::ranges::copy(arguments, slots.begin());
  for (int k = 0; k < std::ssize(temporaries_); ++k) lay_out(~k, slots);
  for (const std::vector<int>& arrays : matched_) check_match(arrays, slots);
  return slots;
}

void GraphArrays::allocate(Device& device, std::span<Slot> slots, Memory& temporaries) const {
  temporaries.reserve(temporaries_.size());
  for (int k = 0; k < std::ssize(temporaries_); ++k) {
    const Parameter& array = parameter(~k);
    const ArrayAxes axes(array, slots);
    const std::int64_t bytes =
        checked_product(axes.extent(0) * axes.stride(0), byte_size(array.dtype));
    temporaries.push_back(device.allocate_uncleared(bytes));
    at(slots, array.slot) = reinterpret_cast<Slot>(temporaries.back()->address());
  }
}

}  // namespace taichi_lite
