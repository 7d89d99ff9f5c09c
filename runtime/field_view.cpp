#include "taichi_lite/runtime/field_view.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>

#include "taichi_lite/runtime/cuda/cuda_device.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/layout.h"
#include "taichi_lite/runtime/quant/packed_view.h"
#include "taichi_lite/runtime/sparse/field_access.h"
#include "taichi_lite/runtime/strided_copy.h"

namespace taichi_lite {
namespace {

static_assert(std::endian::native == std::endian::little, "a scalar is the first bytes of Bits");

std::string as_tuple(std::span<const std::int64_t> values) {
  std::string text = "(";
  for (const std::int64_t value : values) {
    text += concatenate(text.size() > 1 ? ", " : "", value);
  }
  return text + (values.size() == 1 ? ",)" : ")");
}

void check_range(const FieldView& view, std::span<const std::int64_t> indices) {
  if (indices.size() != view.extents.size()) {
    throw Error(ErrorKind::index,
                concatenate("the shape ", as_tuple(view.extents), " takes ", view.extents.size(),
                            " indices, not ", indices.size()));
  }
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const std::int64_t first = view.origin[axis];
    const auto distance = static_cast<std::uint64_t>(indices[axis]) - static_cast<Bits>(first);
    if (indices[axis] >= first && std::cmp_less(distance, view.extents[axis])) continue;
    const bool shifted = std::ranges::any_of(view.origin, [](std::int64_t at) { return at != 0; });
    throw Error(ErrorKind::index,
                concatenate("the index ", as_tuple(indices), " is out of range for the shape ",
                            as_tuple(view.extents),
                            shifted ? " with the offset " + as_tuple(view.origin) : ""));
  }
}

// Whether each element's scalars lie side by side, so that one pass can move them all.
bool is_packed(const FieldView& view) {
  const int size = byte_size(view.dtype);
  return component_spacing(view.components, size) == size;
}

std::int64_t total_bytes(const FieldView& view) {
  return view.element_count() * view.element.count() * byte_size(view.dtype);
}

// The start of a view that a GPU can handle as one block, with no pass on the host. Otherwise null.
std::byte* gpu_block(const FieldView& view) {
  if (view.device->arch() == Arch::x64 || !view.is_contiguous()) return nullptr;
  const FieldView::Component& first = view.components.front();
  return first.memory->address() + first.placement.offset;
}

// The host's side of a transfer.
struct HostArray {
  std::byte* address;
  std::int64_t element_stride;  // bytes; 0 repeats one element throughout
  std::int64_t scalar_stride;
};

enum class Direction : std::uint8_t { to_host, from_host };

// Moves `scalars` neighbouring components of every element, starting with `component`.
void transfer_run(const FieldView& view, const FieldView::Component& component, int scalars,
                  HostArray host, Direction direction) {
  const int size = byte_size(view.dtype);
  std::vector<std::int64_t> host_strides(view.extents.size());
  std::int64_t stride = host.element_stride;
  for (std::size_t axis = view.extents.size(); axis-- > 0; stride *= view.extents[axis]) {
    host_strides[axis] = stride;
  }
  const Placement& placement = component.placement;
  HostPass pass{
      .address = component.memory->address() + placement.offset,
      .bytes = placement.last_offset() - placement.offset + (std::int64_t{scalars} * size)};
  std::vector<StridedCopy::Loop> loops = placement.loops_from(host_strides);
  loops.push_back({scalars, size, host.scalar_stride});
  if (direction == Direction::to_host) {
    for (StridedCopy::Loop& loop : loops) std::swap(loop.target_stride, loop.source_stride);
  }
  const StridedCopy copy(size, loops);
  pass.items = copy.count();
  if (direction == Direction::to_host) {
    pass.access = HostPass::Access::read;
    pass.body = [&](std::byte* span, std::int64_t begin, std::int64_t end) {
      copy.run(host.address, span, begin, end);
    };
  } else {
    if (pass.items * size == pass.bytes) pass.access = HostPass::Access::overwrite;
    pass.body = [&](std::byte* span, std::int64_t begin, std::int64_t end) {
      copy.run(span, host.address, begin, end);
    };
  }
  view.device->run_on_host(pass);
}

void transfer(const FieldView& view, HostArray host, Direction direction) {
  if (view.element_count() == 0) return;
  if (is_packed(view)) {
    transfer_run(view, view.components.front(), view.element.count(), host, direction);
    return;
  }
  for (const FieldView::Component& component : view.components) {
    transfer_run(view, component, 1, host, direction);
    host.address += host.scalar_stride;
  }
}

// Gives false, and does nothing, unless the scalars of each component are evenly spaced on a GPU.
bool fill_on_gpu(const FieldView& view, std::span<const Bits> value) {
  auto* const gpu = dynamic_cast<cuda::CudaDevice*>(view.device.get());
  const auto stride_of = [&](const Placement& placement) {
    std::int64_t stride = 0;
    for (const Level& level : placement.levels) {
      if (level.extent > 1 && (stride == 0 || level.stride < stride)) stride = level.stride;
    }
    return std::max<std::int64_t>(stride, byte_size(view.dtype));
  };
  const std::int64_t count = view.element_count();
  const auto is_even = [&](const FieldView::Component& component) {
    const Placement& placement = component.placement;
    return placement.last_offset() - placement.offset == (count - 1) * stride_of(placement);
  };
  if (gpu == nullptr || !std::ranges::all_of(view.components, is_even)) return false;
  for (std::size_t k = 0; k < value.size(); ++k) {
    const auto& [memory, placement] = view.components[k];
    gpu->fill_strided(memory->address() + placement.offset,
                      std::as_bytes(value.subspan(k)).first(byte_size(view.dtype)),
                      stride_of(placement), count);
  }
  return true;
}

enum class Activation : std::uint8_t { nonzero_elements, all_elements };

void load_sparse(const FieldView& view, const std::byte* host, Activation activation) {
  const std::int64_t size = byte_size(view.dtype);
  const std::int64_t stride = view.element.count() * size;
  const auto chosen = [&](std::int64_t element) {
    const std::byte* const start = host + (element * stride);
    return activation == Activation::all_elements ||
           std::any_of(start, start + stride, [](std::byte each) { return each != std::byte{0}; });
  };
  for (int k = 0; k < std::ssize(view.sparse); ++k) {
    view.sparse_access(k).copy_from_host(host + (k * size), stride, chosen);
  }
}

// The transfers from the host share their code with those to it, and never write through this.
std::byte* as_source(const void* host) { return static_cast<std::byte*>(const_cast<void*>(host)); }

}  // namespace

FieldView FieldView::allocate(std::shared_ptr<Device> device, DType dtype, Shape element,
                              std::vector<std::int64_t> extents, Contents contents) {
  std::vector<Layout::Axis> axes;
  axes.reserve(extents.size());
  for (const std::int64_t extent : extents) axes.push_back({static_cast<int>(axes.size()), extent});
  Layout layout;
  const Layout::NodeId grid = layout.add_dense(Layout::root, axes);
  const Layout::NodeId first = layout.add_leaf(grid, dtype);
  for (int scalar = 1; scalar < element.count(); ++scalar) layout.add_leaf(grid, dtype);

  Component component{contents == Contents::zeroed ? device->allocate(layout.bytes())
                                                   : device->allocate_uncleared(layout.bytes()),
                      layout.placement(first)};
  FieldView view{std::move(device), dtype, element, std::move(extents),
                 std::vector<std::int64_t>(axes.size())};
  for (int scalar = 0; scalar < element.count(); ++scalar) {
    view.components.push_back(component);
    component.placement.offset += byte_size(dtype);
  }
  return view;
}

std::int64_t FieldView::element_count() const {
  if (std::ranges::find(extents, 0) != extents.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count *= extent;
  return count;
}

bool FieldView::is_contiguous() const {
  const std::int64_t element_bytes = std::int64_t{element.count()} * byte_size(dtype);
  return !is_sparse() && !packed && components.front().placement.is_contiguous(element_bytes) &&
         is_packed(*this);
}

sparse::ComponentAccess FieldView::sparse_access(int component) const {
  const auto k = static_cast<std::size_t>(component);
  return {*sparse[k].tree, sparse[k].column, components[k].placement.offset, byte_size(dtype),
          extents};
}

std::vector<std::int64_t> FieldView::from_origin(std::span<const std::int64_t> indices) const {
  std::vector<std::int64_t> counted(indices.size());
  std::ranges::transform(indices, origin, counted.begin(), std::minus{});
  return counted;
}

FieldView FieldView::around(const Box& box) const {
  expect(box.size() == extents.size() && !is_sparse(), "a box has a range for each dense axis");
  FieldView part = *this;
  if (packed) return part;
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    std::int64_t block = 1;
    for (const Component& component : components) {
      block = std::lcm(block, component.placement.block_extent(static_cast<int>(axis)));
    }
    const std::int64_t first = (box[axis].first - origin[axis]) / block * block;
    const std::int64_t end = (box[axis].second - origin[axis] + block - 1) / block * block;
    expect(0 <= first && first < end && end <= extents[axis], "a box lies within its view");
    part.origin[axis] += first;
    part.extents[axis] = end - first;
    for (Component& component : part.components) {
      component.placement.slice(static_cast<int>(axis), first, end);
    }
  }
  return part;
}

void FieldView::check_indices(std::span<const std::int64_t> indices, int component) const {
  check_range(*this, indices);
  if (component < 0 || component >= element.count()) {
    throw Error(ErrorKind::index,
                concatenate("a ", describe(dtype, element), " has no component ", component));
  }
}

std::byte* FieldView::address(std::span<const std::int64_t> indices, int component) const {
  check_indices(indices, component);
  if (packed) throw Error(ErrorKind::argument, "a quantised field's elements have no address");
  if (is_sparse())
    throw Error(ErrorKind::argument, "a sparse field's elements have no fixed address");
  const auto& [memory, placement] = components[static_cast<std::size_t>(component)];
  return memory->address() + placement.offset_of(indices, origin);
}

Bits FieldView::read(std::span<const std::int64_t> indices, int component) const {
  if (packed) return quant::read(*this, indices, component);
  if (is_sparse()) {
    check_indices(indices, component);
    return sparse_access(component).read(from_origin(indices));
  }
  Bits value = 0;
  device->copy_to_host(&value, address(indices, component), byte_size(dtype));
  return value;
}

void FieldView::write(std::span<const std::int64_t> indices, int component, Bits value) const {
  if (packed) return quant::write(*this, indices, component, {&value, 1});
  if (is_sparse()) {
    check_indices(indices, component);
    return sparse_access(component).write(from_origin(indices), value);
  }
  device->copy_from_host(address(indices, component), &value, byte_size(dtype));
}

void FieldView::copy_to_host(void* host) const {
  if (packed) return quant::copy_to_host(*this, host);
  if (const std::byte* block = gpu_block(*this)) {
    return device->copy_to_host(host, block, total_bytes(*this));
  }
  const std::int64_t size = byte_size(dtype);
  if (is_sparse()) {
    std::memset(host, 0, static_cast<std::size_t>(total_bytes(*this)));
    for (int k = 0; k < std::ssize(sparse); ++k) {
      sparse_access(k).copy_to_host(static_cast<std::byte*>(host) + (k * size),
                                    element.count() * size);
    }
    return;
  }
  transfer(*this, {static_cast<std::byte*>(host), element.count() * size, size},
           Direction::to_host);
}

void FieldView::copy_from_host(const void* host) const {
  if (packed) return quant::copy_from_host(*this, host, false);
  if (is_sparse()) return load_sparse(*this, as_source(host), Activation::nonzero_elements);
  if (std::byte* block = gpu_block(*this)) {
    return device->copy_from_host(block, host, total_bytes(*this));
  }
  const std::int64_t size = byte_size(dtype);
  transfer(*this, {as_source(host), element.count() * size, size}, Direction::from_host);
}

void FieldView::copy_from(const FieldView& source) const {
  expect(source.dtype == dtype && source.element == element && source.extents == extents,
         "a copy is between views of one type and shape");
  const Component& first = source.components.front();
  const bool shares_memory = std::ranges::count(components, first.memory, &Component::memory) > 0;
  if (source.device->arch() == Arch::x64 && source.is_contiguous() && !shares_memory &&
      !is_sparse()) {
    copy_from_host(first.memory->address() + first.placement.offset);
    return;
  }
  if (device->arch() == Arch::x64 && is_contiguous() && !shares_memory) {
    return source.copy_to_host(components.front().memory->address() +
                               components.front().placement.offset);
  }
  if (source.device == device && gpu_block(*this) && gpu_block(source) && !shares_memory) {
    return device->copy_within(gpu_block(*this), gpu_block(source), total_bytes(*this));
  }
  const auto bytes = static_cast<std::size_t>(total_bytes(*this));
  const auto staged = std::make_unique_for_overwrite<std::byte[]>(bytes);
  source.copy_to_host(staged.get());
  if (packed) return quant::copy_from_host(*this, staged.get(), true);
  if (is_sparse()) return load_sparse(*this, staged.get(), Activation::all_elements);
  copy_from_host(staged.get());
}

void FieldView::fill(std::span<const Bits> value) const {
  expect(value.size() == components.size(), "a fill is given a word for each component");
  if (packed) return quant::fill(*this, value);
  if (is_sparse()) {
    for (int k = 0; k < std::ssize(sparse); ++k) sparse_access(k).fill(value[k]);
    return;
  }
  if (std::byte* block = gpu_block(*this)) {
    std::vector<std::byte> pattern;
    for (const Bits& scalar : value) {
      std::copy_n(reinterpret_cast<const std::byte*>(&scalar), byte_size(dtype),
                  std::back_inserter(pattern));
    }
    return device->fill(block, pattern, element_count());
  }
  if (fill_on_gpu(*this, value)) return;
  const bool is_uniform = std::ranges::adjacent_find(value, std::not_equal_to{}) == value.end();
  transfer(*this, {as_source(value.data()), 0, is_uniform ? 0 : std::int64_t{sizeof(Bits)}},
           Direction::from_host);
}

}  // namespace taichi_lite
