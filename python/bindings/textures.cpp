// Gives the Python tracer the frontend's textures.
#include "frontend_session.h"
#include "taichi_lite/frontend/texture.h"

namespace taichi_lite::python {
namespace {

using frontend::Tensor;
using pybind11::handle;

template <auto function>
Handle read_texture(Session& s, int buffer, handle position, handle level) {
  const Tensor first = s.read(position);
  return s.wrap(function(s.tracer(), buffer, first, s.read(level)));
}

void store_texel(Session& s, int buffer, std::string_view channels, handle index, handle value) {
  const auto format = frontend::channel_format_named(channels);
  if (!format) throw InternalError("a format is called by a name that the frontend knows");
  const Tensor first = s.read(index);
  frontend::store_texel(s.tracer(), buffer, *format, first, s.read(value));
}

}  // namespace

void bind_textures(pybind11::class_<Session>& session) {
  session.def("sample_texture", &read_texture<frontend::sample_texture>)
      .def("fetch_texel", &read_texture<frontend::fetch_texel>)
      .def("store_texel", &store_texel);
}

}  // namespace taichi_lite::python
