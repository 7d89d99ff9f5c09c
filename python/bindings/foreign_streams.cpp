#include "foreign_streams.h"

#include <algorithm>

#include "taichi_lite/runtime/cuda/cuda_device.h"

namespace taichi_lite::python {

std::optional<std::uintptr_t> StreamFinder::find(py::handle object, int gpu) {
  if (!stream_of_) {
    stream_of_ = py::module_::import("taichi_lite._interop.streams").attr("stream_of");
  }
  const py::object stream = stream_of_(object, gpu);
  if (stream.is_none()) return std::nullopt;
  return stream.cast<std::uintptr_t>();
}

void ForeignStreams::add(StreamFinder& finder, py::handle object, const ImportedArray& array) {
  has_managed_ |= array.is_managed;
  const std::optional<cuda::Stream> stream = finder.find(object, array.gpu.value());
  if (!stream) {
    has_unnamed_ = true;
  } else if (!cuda::is_legacy(*stream) && std::ranges::count(named_, *stream) == 0) {
    named_.push_back(*stream);
  }
}

// A library that names no stream has ordered its earlier work itself, as DLPack asks of it.
void ForeignStreams::run_in_order(Device& device, const std::function<void()>& work) const {
  auto& gpu = dynamic_cast<cuda::CudaDevice&>(device);
  const auto hand_back = [&] {
    // The host can reach managed memory, and no event holds the host up.
    if (has_managed_) return gpu.synchronize();
    if (has_unnamed_) return gpu.precede_all();
    for (const cuda::Stream stream : named_) gpu.precede(stream);
  };
  for (const cuda::Stream stream : named_) gpu.follow(stream);
  try {
    work();
  } catch (const std::exception&) {
    hand_back();
    throw;
  }
  hand_back();
}

}  // namespace taichi_lite::python
