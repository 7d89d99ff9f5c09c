// Reads and writes a buffer of floats as a texture.
#pragma once

#include <type_traits>

#include "taichi_lite/dsl/buffer.h"
#include "taichi_lite/frontend/texture.h"

namespace taichi_lite::dsl {

using frontend::ChannelFormat;

namespace detail {

Term sample_texture(const BufferHandle& texels, const Term& coordinates, Where where);
Term fetch_texel(const BufferHandle& texels, const Term& index, Where where);
void store_texel(const BufferHandle& texels, ChannelFormat format, const Term& index,
                 const Term& value, Where where);

}  // namespace detail

// The buffer is an array parameter that is indexed [x, y, ..., channel], with one to four channels.
// frontend/texture.h says what lies beyond its edges and in its missing channels.
template <typename T, int BufferRank, typename Index>
class Texture {
  static_assert(std::same_as<std::remove_const_t<T>, float>, "a texture's buffer holds floats");
  static_assert(BufferRank >= 2 && BufferRank <= 4,
                "a texture's buffer has 1, 2 or 3 axes, and then one for its channels");
  using Where = detail::Where;
  using Texel = Value<Vector<float, 4>>;

 public:
  // `store` rounds to the format.
  explicit Texture(const Buffer<T, BufferRank, Index>& texels,
                   ChannelFormat format = ChannelFormat::f32)
      : texels_(detail::Access::handle(texels)), format_(format) {}

  // Interpolates linearly, at coordinates from 0 to 1.
  template <detail::Operand Coordinates>
  Texel sample(const Coordinates& coordinates, Where where = Where::current()) const {
    return detail::Access::make<Texel>(
        detail::sample_texture(texels_, detail::term_of(coordinates), where));
  }

  template <detail::Operand Position>
  Texel fetch(const Position& index, Where where = Where::current()) const {
    return detail::Access::make<Texel>(detail::fetch_texel(texels_, detail::term_of(index), where));
  }

  template <detail::Operand Position, detail::Operand Channels>
  void store(const Position& index, const Channels& value, Where where = Where::current()) const {
    static_assert(!std::is_const_v<T>, "a texture over a const buffer is read-only");
    detail::store_texel(texels_, format_, detail::term_of(index), detail::term_of(value), where);
  }

 private:
  detail::BufferHandle texels_;
  ChannelFormat format_;
};

}  // namespace taichi_lite::dsl
