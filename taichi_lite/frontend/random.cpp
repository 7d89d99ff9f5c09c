#include "taichi_lite/frontend/random.h"

#include <cmath>

#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {

using ir::Scalar;
namespace {

// 2^64 over the golden ratio. It is odd, so adding it visits every 64-bit value.
constexpr Bits weyl_step = 0x9e3779b97f4a7c15;

// SplitMix64's finaliser, a bijection in which each input bit reaches every output bit.
Scalar mix(Scalar x) {
  x = (x ^ (x >> 30)) * x.with_bits(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * x.with_bits(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

Tensor pair(Scalar low, Scalar high) {
  return {DType::u32, Shape::vector(2), {low.value, high.value}};
}

// The top bits of a word as a float. Converting a signed integer is one instruction.
Scalar top_bits(Scalar word, int count, DType type) {
  return (word >> (32 - count)).as(DType::i32).as(type);
}

}  // namespace

RandomStream::RandomStream(Tracer& tracer, int loop, ir::Value iteration) {
  ir::GraphBuilder& builder = tracer.builder();
  const Scalar seed{&builder, builder.leaf(ir::Op::seed, ir::Type::of(DType::u64))};
  const Scalar key = mix(mix(seed) + seed.with_bits(weyl_step * static_cast<Bits>(loop + 1)));
  const Scalar start = mix(key + Scalar{&builder, iteration});
  const Scalar low = start.as(DType::u32);
  state_ = declare(tracer, "random_state", pair(low, (start >> 32).as(DType::u32)));
}

ir::Value RandomStream::next_word(Tracer& tracer) const {
  const Tensor state = load(tracer, state_);
  Scalar low{&tracer.builder(), state[0]};
  Scalar high{&tracer.builder(), state[1]};
  const Scalar low_step = low.with_bits(weyl_step & 0xffffffff);
  low = low + low_step;
  high = high + high.with_bits(weyl_step >> 32) + (low < low_step).as(DType::u32);
  store(tracer, state_, pair(low, high));

  Scalar x = ((high ^ (high >> 16)) * high.with_bits(0x85ebca6b)) + low;
  x = (x ^ (x >> 16)) * x.with_bits(0x85ebca6b);
  x = (x ^ (x >> 13)) * x.with_bits(0xc2b2ae35);
  return (x ^ (x >> 16)).apply(ir::Op::random_bits).value;
}

Tensor RandomStream::draw(Tracer& tracer, DType type) const {
  tracer.mark_random();
  const auto next = [&] { return Scalar{&tracer.builder(), next_word(tracer)}; };
  const Scalar word = next();
  if (type == DType::f64) {
    const Scalar high = top_bits(word, 27, type) * std::ldexp(1.0, 26);
    return Tensor::of(((high + top_bits(next(), 26, type)) * std::ldexp(1.0, -53)).value);
  }
  if (is_float(type)) {
    // No more bits than the type holds exactly, or the result could round up to 1.
    const int half_digits = type == DType::f16 ? 11 : 8;
    const int digits = type == DType::f32 ? 24 : half_digits;
    const Scalar fraction = top_bits(word, digits, DType::f32) * std::ldexp(1.0, -digits);
    return Tensor::of(fraction.as(type).value);
  }
  if (bit_width(type) < 64) return Tensor::of((word >> (32 - bit_width(type))).as(type).value);
  const Scalar high = word.as(DType::u64) << 32;
  return Tensor::of((high | next().as(DType::u64)).as(type).value);
}

}  // namespace taichi_lite::frontend
