#include "taichi_lite/frontend/texture.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/ir/element.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Values;
using Channels = std::span<const Scalar>;  // the indices of those to read

constexpr int most_channels = 4;
constexpr int alpha = 3;

constexpr std::array<std::string_view, 11> format_names = {
    "unorm8", "unorm16", "srgb8", "u8", "i8", "u16", "i16", "u32", "i32", "f16", "f32"};

// A NaN becomes `low`.
Scalar clamp(Scalar x, double low, double high) {
  return max(x, x.constant(low)).apply(Op::min, x.constant(high));
}

Scalar to_multiple(Scalar x, double steps) {
  return (clamp(x, 0, 1) * steps).apply(Op::round_even) * (1 / steps);
}

Scalar to_integer(Scalar x, DType type) {
  const bool is_signed = is_signed_integer(type);
  const double end = std::ldexp(1.0, bit_width(type) - (is_signed ? 1 : 0));
  const Scalar whole = clamp(x, is_signed ? -end : 0, end - 1).apply(Op::trunc);
  return select(x.apply(Op::equal, x), whole, x.constant(0));
}

Scalar to_half(Scalar x) {
  constexpr double largest = 65504;
  const Scalar nearest = clamp(x, -largest, largest).as(DType::f16).as(DType::f32);
  return select(abs(x) < std::numeric_limits<double>::infinity(), nearest, x);
}

// Encodes, rounds to a byte and decodes, by the curves of IEC 61966-2-1.
Scalar to_srgb(Scalar x) {
  const auto power = [](Scalar base, double exponent) {
    return base.apply(Op::pow, base.constant(exponent));
  };
  const Scalar linear = clamp(x, 0, 1);
  const Scalar encoded = to_multiple(
      select(linear < 0.0031308, linear * 12.92, (power(linear, 1 / 2.4) * 1.055) - 0.055), 255);
  // Written so that white stays exactly 1.
  const Scalar base = ((encoded - 1) * (1 / 1.055)) + 1;
  return select(encoded < 0.04045, encoded * (1 / 12.92), power(base, 2.4));
}

// The value that a channel of this format holds for `x`.
Scalar rounded(Scalar x, ChannelFormat format, int channel) {
  switch (format) {
    case ChannelFormat::unorm8: return to_multiple(x, 255);
    case ChannelFormat::unorm16: return to_multiple(x, 65535);
    case ChannelFormat::srgb8: return channel == alpha ? to_multiple(x, 255) : to_srgb(x);
    case ChannelFormat::u8: return to_integer(x, DType::u8);
    case ChannelFormat::i8: return to_integer(x, DType::i8);
    case ChannelFormat::u16: return to_integer(x, DType::u16);
    case ChannelFormat::i16: return to_integer(x, DType::i16);
    case ChannelFormat::u32: return to_integer(x, DType::u32);
    case ChannelFormat::i32: return to_integer(x, DType::i32);
    case ChannelFormat::f16: return to_half(x);
    case ChannelFormat::f32: break;
  }
  return x;
}

// The two texels around a coordinate on one axis, and the share of the second.
struct Neighbours {
  Scalar first;
  Scalar second;
  Scalar weight;
};

Neighbours neighbours(Scalar coordinate, Scalar extent) {
  const Scalar within = coordinate - coordinate.apply(Op::floor);
  const Scalar position = (within * extent.as(DType::f32)) - 0.5;
  const Scalar below = position.apply(Op::floor);
  // The cast of a NaN gives any integer. As unsigned numbers, -1 and all else that is out of range
  // lie above the last index.
  const DType index = extent.value->dtype();
  const DType natural = unsigned_integer(bit_width(index));
  const Scalar first =
      below.as(index).as(natural).apply(Op::min, (extent - 1).as(natural)).as(index);
  const Scalar next = first + 1;
  return {first, select(next < extent, next, next.constant(0)), position - below};
}

class Texels {
 public:
  Texels(Tracer& tracer, int buffer)
      : tracer_(tracer),
        builder_(tracer.builder()),
        buffer_(buffer),
        rank_(tracer.kernel().buffer(buffer).rank - 1) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] Scalar extent(int axis) const {
    return {&builder_, tracer_.array_extent(buffer_, axis)};
  }
  [[nodiscard]] Scalar has_channel(int channel) const { return channel < extent(rank_); }

  // Throws unless there is a number of the right kind for each axis.
  void require_position(const Tensor& position, bool of_floats) const {
    if (is_float(position.dtype) == of_floats && position.shape.count() == rank_) return;
    const std::string_view kind = of_floats ? " float" : " integer";
    throw Error(ErrorKind::type,
                concatenate(of_floats ? "the coordinates in a " : "the index of a ", rank_,
                            "-D texture must be a vector of ", rank_, kind, rank_ == 1 ? "" : "s",
                            ", not ", position.describe()));
  }

  // The indices of a texel, and whether it exists.
  [[nodiscard]] std::pair<Values, Scalar> locate(const Tensor& index) const {
    require_position(index, false);
    Values indices;
    Scalar exists = has_channel(0);
    for (int axis = 0; axis < rank_; ++axis) {
      const Scalar end = extent(axis);
      const DType type = bit_width(index.dtype) > 32 ? DType::i64 : end.value->dtype();
      const Scalar at = Scalar{&builder_, index[axis]}.as(type);
      exists = exists & at.constant(0).apply(Op::less_equal, at) & (at < end.as(type));
      indices.push_back(at.as(end.value->dtype()).value);
    }
    return {indices, exists};
  }

  [[nodiscard]] ir::Element element(Values indices, Scalar channel) const {
    indices.push_back(channel.value);
    return {builder_, buffer_, DType::f32, builder_.integer(DType::i32, 0), std::move(indices)};
  }

  [[nodiscard]] Values load(const Values& indices, Channels channels) const {
    Values loaded;
    for (const Scalar channel : channels) loaded.push_back(element(indices, channel).load());
    return loaded;
  }

  // Reads only under the condition, and gives the missing channels their values.
  Tensor read_if(Scalar condition, const std::function<Values(Channels)>& read) const {
    const Values zeros(most_channels, builder_.real(DType::f32, 0));
    const Scalar last = extent(rank_) - 1;
    // With `capped`, the last channel stands in for those after it.
    const auto read_first = [&](int count, bool capped) {
      std::vector<Scalar> channels;
      channels.reserve(count);
      for (int k = 0; k < count; ++k) {
        channels.push_back(capped ? last.apply(Op::min, last.constant(k)) : last.constant(k));
      }
      Values values = read(channels);
      values.resize(most_channels, zeros[0]);
      return values;
    };
    // Where the number of channels stays unknown, as in a saved module, the usual ones get code of
    // their own: one load for each texel, instead of four.
    const auto read_few = [&] {
      return builder_.branch(
          has_channel(1).value, [&] { return read_first(most_channels - 1, true); },
          [&] { return read_first(1, false); });
    };
    const auto read_any = [&] {
      return builder_.branch(
          has_channel(alpha).value, [&] { return read_first(most_channels, false); }, read_few);
    };
    const Values found = builder_.branch(condition.value, read_any, [&] { return Values(zeros); });
    return generate(Shape::vector(most_channels), [&](int k) {
      const Scalar value{&builder_, found[k]};
      return select(has_channel(k), value, value.constant(k == alpha ? 1 : 0)).value;
    });
  }

  // Along the axes that `indices` has not fixed yet.
  [[nodiscard]] Values interpolate(std::span<const Neighbours> axes, Values indices,
                                   Channels channels) const {
    if (indices.size() == axes.size()) return load(indices, channels);
    const Neighbours& along = axes[indices.size()];
    indices.push_back(along.first.value);
    Values result = interpolate(axes, indices, channels);
    indices.back() = along.second.value;
    const Values other = interpolate(axes, indices, channels);
    for (std::size_t k = 0; k < channels.size(); ++k) {
      const Scalar first{&builder_, result[k]};
      result[k] = (first + (along.weight * (Scalar{&builder_, other[k]} - first))).value;
    }
    return result;
  }

 private:
  Tracer& tracer_;
  ir::GraphBuilder& builder_;
  int buffer_;
  int rank_;
};

void require_level(const Tensor& level) {
  if (level.is_scalar()) return;
  throw Error(ErrorKind::type,
              concatenate("the level of detail must be a scalar, not ", level.describe()));
}

}  // namespace

std::optional<ChannelFormat> channel_format_named(std::string_view name) {
  const auto* const found = std::ranges::find(format_names, name);
  if (found == format_names.end()) return std::nullopt;
  return static_cast<ChannelFormat>(found - format_names.begin());
}

Tensor sample_texture(Tracer& tracer, int buffer, const Tensor& coordinates, const Tensor& level) {
  const Texels texels(tracer, buffer);
  texels.require_position(coordinates, true);
  require_level(level);
  const Tensor singles = cast(tracer, coordinates, DType::f32);
  std::vector<Neighbours> axes;
  Scalar has_texels = texels.has_channel(0);
  for (int axis = 0; axis < texels.rank(); ++axis) {
    axes.push_back(neighbours({&tracer.builder(), singles[axis]}, texels.extent(axis)));
    has_texels = has_texels & (0 < texels.extent(axis));
  }
  return texels.read_if(has_texels,
                        [&](Channels channels) { return texels.interpolate(axes, {}, channels); });
}

Tensor fetch_texel(Tracer& tracer, int buffer, const Tensor& index, const Tensor& level) {
  const Texels texels(tracer, buffer);
  const auto [indices, exists] = texels.locate(index);
  require_level(level);
  const Scalar given{&tracer.builder(), level[0]};
  const Scalar wanted = is_float(level.dtype) ? given.as(DType::i32) : given;
  return texels.read_if(exists & wanted.apply(Op::equal, wanted.constant(0)),
                        [&](Channels channels) { return texels.load(indices, channels); });
}

void store_texel(Tracer& tracer, int buffer, ChannelFormat format, const Tensor& index,
                 const Tensor& value) {
  const Texels texels(tracer, buffer);
  const auto [indices, exists] = texels.locate(index);
  const bool holds_integers = format >= ChannelFormat::u8 && format <= ChannelFormat::i32;
  if (value.shape.count() != most_channels || !(holds_integers || is_float(value.dtype))) {
    throw Error(ErrorKind::type,
                concatenate("a texel is stored as a vector of 4 ",
                            holds_integers ? "numbers" : "floats", ", not ", value.describe()));
  }
  ir::GraphBuilder& builder = tracer.builder();
  Values stored = cast(tracer, value, DType::f32).elements;
  const bool fast_math = builder.fast_math();
  builder.set_fast_math(false);
  for (int k = 0; k < most_channels && format != ChannelFormat::f32; ++k) {
    const Scalar given{&builder, stored[k]};
    // Rounding would hide from a tape that a derivative flows into the texture, and is lost there.
    stored[k] = with_derivative(rounded(given, format, k), given).value;
  }
  builder.set_fast_math(fast_math);
  tracer.mark_written(buffer, builder.integer(DType::i32, 0));
  builder.when(exists.value, [&] {
    for (int k = 0; k < most_channels; ++k) {
      builder.when(texels.has_channel(k).value, [&] {
        texels.element(indices, texels.extent(texels.rank()).constant(k)).store(stored[k]);
      });
    }
  });
}

}  // namespace taichi_lite::frontend
