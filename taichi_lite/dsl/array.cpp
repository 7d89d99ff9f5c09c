#include "taichi_lite/dsl/array.h"

#include <utility>

namespace taichi_lite::dsl::detail {
namespace {

std::byte* address_of(const FieldView& array) {
  const FieldView::Component& first = array.components.front();
  return first.memory->address() + first.placement.offset;
}

}  // namespace

FieldView allocate(std::shared_ptr<Device> device, Form element,
                   std::span<const std::int64_t> extents, Where where) {
  if (!device) throw error_at(ErrorKind::argument, "an array needs a device", where);
  try {
    return FieldView::allocate(std::move(device), element.dtype, element.shape,
                               {extents.begin(), extents.end()});
  } catch (const Error& error) {
    throw placed(error, location_of(where));
  }
}

ArrayView view_of_whole(const FieldView& array) {
  ArrayView view =
      dense_view(address_of(array), {array.dtype, array.element}, Order::row_major, array.extents);
  view.device = array.device.get();
  return view;
}

void require_count(const FieldView& array, std::size_t count, Where where) {
  if (std::cmp_equal(count, array.element_count())) return;
  throw error_at(ErrorKind::argument,
                 concatenate("the array has ", array.element_count(), " elements, not ", count),
                 where);
}

void* host_address(const FieldView& array, Where where) {
  if (array.device->arch() != Arch::x64) {
    throw error_at(ErrorKind::argument,
                   "the host cannot address an array that is on a GPU; copy it with to_vector()",
                   where);
  }
  array.device->synchronize();
  return address_of(array);
}

}  // namespace taichi_lite::dsl::detail
