// Textures, as code over an array.
//
// A texture of N dimensions is an array of f32 with N + 1 axes, indexed [x, y, ..., channel]. Its
// format takes effect when a texel is stored, by rounding it. So the code that reads a texture
// serves every format, in a saved module too. The number of channels is an extent like any other,
// of which `fix_short_rows` makes a constant.
//
// No index or coordinate reaches outside the array, whatever its extents.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

// The values that one channel can hold.
enum class ChannelFormat : std::uint8_t {
  unorm8,   // the multiples of 1/255 from 0 to 1
  unorm16,  // those of 1/65535
  srgb8,    // the 256 linear intensities of sRGB, and unorm8 in the fourth channel
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f16,
  f32,
};

// By the name above.
std::optional<ChannelFormat> channel_format_named(std::string_view name);

// Each of these gives four f32. A missing channel reads as 0, and a missing fourth one as 1.

// Interpolates linearly between texels, whose centres lie at (i + 0.5) / extent. The texture
// repeats outside [0, 1). It has one level of detail, which stands for every other.
Tensor sample_texture(Tracer& tracer, int buffer, const Tensor& coordinates, const Tensor& level);
// A texel outside the texture, or of any level but 0, has zeros in its channels.
Tensor fetch_texel(Tracer& tracer, int buffer, const Tensor& index, const Tensor& level);

// Takes four channels. Outside the texture it does nothing.
void store_texel(Tracer& tracer, int buffer, ChannelFormat format, const Tensor& index,
                 const Tensor& value);

}  // namespace taichi_lite::frontend
