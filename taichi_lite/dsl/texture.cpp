#include "taichi_lite/dsl/texture.h"

#include "taichi_lite/dsl/trace.h"

namespace taichi_lite::dsl::detail {
namespace {

Trace& trace_of(const BufferHandle& texels, Where where) {
  Trace& trace = texels.trace->at(where);
  if (trace.tracer().kernel().buffer(texels.number).kind != ir::Buffer::Kind::array) {
    throw Error(ErrorKind::type, "a texture needs an array parameter, not a field");
  }
  return trace;
}

Tensor first_level(Trace& trace) { return frontend::signed_literal(trace.tracer(), DType::i32, 0); }

}  // namespace

Term sample_texture(const BufferHandle& texels, const Term& coordinates, Where where) {
  Trace& trace = trace_of(texels, where);
  const Tensor at = trace.read(coordinates);
  return trace.wrap(
      frontend::sample_texture(trace.tracer(), texels.number, at, first_level(trace)));
}

Term fetch_texel(const BufferHandle& texels, const Term& index, Where where) {
  Trace& trace = trace_of(texels, where);
  const Tensor at = trace.read(index);
  return trace.wrap(frontend::fetch_texel(trace.tracer(), texels.number, at, first_level(trace)));
}

void store_texel(const BufferHandle& texels, ChannelFormat format, const Term& index,
                 const Term& value, Where where) {
  Trace& trace = trace_of(texels, where);
  const Tensor at = trace.read(index);
  frontend::store_texel(trace.tracer(), texels.number, format, at, trace.read(value));
}

}  // namespace taichi_lite::dsl::detail
