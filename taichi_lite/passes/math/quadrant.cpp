#include "taichi_lite/passes/math/quadrant.h"

#include <cstdint>
#include <iterator>
#include <numbers>
#include <span>

#include "taichi_lite/passes/math/coefficients.h"
#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {
namespace {

using coefficients::chunk_bits;
using coefficients::chunks_per_word;

// Up to here the pieces of pi/2 give full precision however close the angle is to a multiple.
double short_reduction_limit(Quantity x) {
  if (x.is_f32()) return power_of_two(x.fused() ? 16 : 12);
  return power_of_two(x.fused() ? 40 : 20);
}

// Chunk number `index` of the digits of 2/pi, as an f64. The index is the same in every lane, so
// this chain of selections is scalar code.
Quantity chunk_of(std::span<const std::int64_t> words, Quantity index) {
  const Quantity word_index = index / chunks_per_word;
  Quantity word = index.integer(words[0]);
  for (int k = 1; k < std::ssize(words); ++k) word = select(equal(word_index, k), words[k], word);
  const Quantity following = (word_index * chunks_per_word) + (chunks_per_word - 1) - index;
  const Quantity chunk = (word >> (following * chunk_bits)) & ((1 << chunk_bits) - 1);
  return cast(cast(chunk, DType::i32), DType::f64);
}

// A count of quarter turns in f64: whole + fraction + error, with |fraction| <= 1/2.
struct QuarterTurns {
  Quantity whole;
  Quantity fraction;
  Quantity error;

  // Adds, modulo 4, a part of at most 48 significant bits. Parts come in falling order, so a sum
  // rounds only when no later part is large enough to cancel it.
  void add(Quantity part) {
    const double offset = rounding_offset(part);
    const Quantity relevant = select(abs(part) < power_of_two(52), part, 0.0);
    const Quantity reduced = relevant - ((relevant + (4 * offset)) - (4 * offset));
    const Pair sum = exact_sum(fraction, reduced);
    const Quantity nearest = (sum.high + offset) - offset;
    whole = whole + nearest;
    fraction = sum.high - nearest;
    error = error + sum.low;
  }
};

// Payne and Hanek's reduction, as a long multiplication by 2/pi in which every product is exact.
// Gives the quadrant and the rest.
Quantities reduce_huge_angle(Quantity angle) {
  const auto words = angle.row(coefficients::two_over_pi);
  const Quantity wide = cast(angle, DType::f64);
  const Quantity zero = wide.real(0);
  const Quantity first_index = wide.with(wide.builder().integer(DType::i64, 0));
  // The fraction starts as NaN for an infinite angle.
  const Quantities initial = {first_index, wide, zero, zero, wide * 0.0, zero};
  const Quantities total = loop(initial, [&](const Quantities& state) -> Quantities {
    const Quantity index = state[0];
    const Quantity scaled = state[1] * power_of_two(-chunk_bits);
    Quantity postponed = state[2];
    QuarterTurns turns{state[3], state[4], state[5]};
    exit_if(equal(index, std::ssize(words) * chunks_per_word),
            {turns.whole, turns.fraction, turns.error});
    const Quantity chunk = chunk_of(words, index);
    if (angle.is_f32()) {
      turns.add(scaled * chunk);
    } else {
      // The low half's product is smaller than the high half's with the next chunk, so it waits.
      const Pair halves = truncate(scaled, 27);
      turns.add(halves.high * chunk);
      turns.add(postponed);
      postponed = halves.low * chunk;
    }
    return {index + 1, scaled, postponed, turns.whole, turns.fraction, turns.error};
  });

  const auto half_pi = wide.row(coefficients::half_pi);
  const Quantity low = mul_add(total[1], half_pi[1], total[2] * half_pi[0]);
  const Quantity rest = cast(mul_add(total[1], half_pi[0], low), angle.dtype());
  return {to_bits(cast(total[0], angle.dtype()) + rounding_offset(angle)), rest};
}

}  // namespace

// Cody and Waite's reduction: subtracts the multiple of pi/2 piece by piece.
ReducedAngle reduce_angle(Quantity angle) {
  const double offset = rounding_offset(angle);
  const Quantity shifted = mul_add(angle, 2 * std::numbers::inv_pi, offset);
  const Quantity count = shifted - offset;
  Quantity rest = angle;
  const auto& pieces = angle.fused() ? coefficients::half_pi_fused : coefficients::half_pi_unfused;
  for (const double piece : angle.row(pieces)) rest = mul_add(count, -piece, rest);
  const Quantities reduced =
      unless(abs(angle) > short_reduction_limit(angle), {to_bits(shifted), rest},
             [&] { return reduce_huge_angle(angle); });
  return {reduced[0], reduced[1]};
}

}  // namespace taichi_lite::passes::math
