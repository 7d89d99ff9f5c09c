#include "taichi_lite/runtime/module/view.h"

namespace taichi_lite::aot {

View::View(DType type, void* address, std::span<const std::int64_t> given_extents,
           std::span<const std::int64_t> given_strides)
    : dtype(type), data(address), rank(static_cast<int>(given_extents.size())) {
  if (given_extents.size() > max_rank) {
    throw Error(ErrorKind::argument,
                concatenate("a view has at most ", max_rank, " axes, not ", given_extents.size()));
  }
  if (!given_strides.empty() && given_strides.size() != given_extents.size()) {
    throw Error(ErrorKind::argument, concatenate("a view with ", rank, " axes cannot have ",
                                                 given_strides.size(), " strides"));
  }
  std::ranges::copy(given_extents, extents.begin());
  std::ranges::copy(given_strides, strides.begin());
  if (given_strides.empty()) make_contiguous();
}

void View::make_contiguous() {
  // Extents that make this wrap are refused when the view is used.
  std::uint64_t stride = 1;
  for (auto axis = static_cast<std::size_t>(rank); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(extents[axis]);
  }
}

}  // namespace taichi_lite::aot
