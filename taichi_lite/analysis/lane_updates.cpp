#include "taichi_lite/analysis/lane_updates.h"

namespace taichi_lite::analysis {
namespace {

bool is_product_of_index(ir::Value value, const ir::NodeMap<Variation>& variation, int steps) {
  using ir::Op;
  if (!variation[value].varying) return true;
  return steps > 0 && (value->op == Op::add || value->op == Op::sub || value->op == Op::mul) &&
         is_product_of_index(value->left(), variation, steps - 1) &&
         is_product_of_index(value->right(), variation, steps - 1);
}

}  // namespace

bool may_repeat(ir::Value offset, const ir::NodeMap<Variation>& variation) {
  return !is_product_of_index(offset, variation, 5);
}

LaneUpdate classify_update(const ir::Node& update, Variation offsets) {
  constexpr std::int64_t largest_element = 16;  // scalars
  const DType type = update.dtype();
  if (offsets.varying || ir::is_exchange(update.atomic)) return LaneUpdate::scattered;
  if (offsets.stride != 0) {
    // Only the updates of a copy can wait for the other components of their element.
    const std::int64_t longest = update.sharing == ir::Sharing::copied ? largest_element : 1;
    const bool is_near = offsets.stride >= -1 && offsets.stride <= longest;
    return is_near && !update.used ? LaneUpdate::dense : LaneUpdate::scattered;
  }
  // If lanes were combined, halves would lose accuracy and a product of floats could overflow.
  const bool multiplies =
      update.atomic == ir::AtomicOp::mul && is_float(type) && update.sharing != ir::Sharing::copied;
  if (!update.used)
    return is_half(type) || multiplies ? LaneUpdate::scattered : LaneUpdate::combined;
  const bool counts = update.atomic == ir::AtomicOp::add && is_integer(type) && type != DType::u1;
  return counts ? LaneUpdate::counted : LaneUpdate::scattered;
}

}  // namespace taichi_lite::analysis
