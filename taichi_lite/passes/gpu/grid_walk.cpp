#include "taichi_lite/passes/gpu/grid_walk.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Scalars = std::vector<Scalar>;

constexpr std::int64_t largest_narrow = std::numeric_limits<std::int32_t>::max();

bool is_small_constant(Value count) {
  const std::int64_t known = count->integer().value_or(-1);
  return known >= 0 && known <= largest_narrow;
}

// Unsigned, and of 32 bits wherever that is sure to hold it.
Scalar extent_of(GraphBuilder& b, Bounds axis) {
  const Value extent = axis_extent(b, axis);
  const bool is_narrow = bit_width(axis.begin->dtype()) <= 32 || is_small_constant(extent);
  return Scalar{&b, extent}.as(is_narrow ? DType::u32 : DType::u64);
}

// The axes of a box, apart from those that are known to have one index.
class MovingAxes {
 public:
  MovingAxes(GraphBuilder& b, std::span<const Bounds> box) {
    for (const Bounds axis : box) {
      const Scalar extent = extent_of(b, axis);
      const bool is_last_chance = numbers_.empty() && begins_.size() + 1 == box.size();
      if (extent.value->integer() != 1 || is_last_chance) {
        numbers_.push_back(begins_.size());
        extents_.push_back(extent);
      }
      begins_.push_back(axis.begin);
    }
  }

  [[nodiscard]] const Scalars& extents() const { return extents_; }

  // Of all the axes, given how far each moving one is from its start.
  [[nodiscard]] Values indices(const Scalars& distances) const {
    Values all = begins_;
    for (std::size_t k = 0; k < numbers_.size(); ++k) {
      const Scalar begin{distances[k].builder, begins_[numbers_[k]]};
      all[numbers_[k]] = (begin + distances[k].as(begin.value->dtype())).value;
    }
    return all;
  }

 private:
  Values begins_;
  std::vector<std::size_t> numbers_;
  Scalars extents_;
};

// The u32 position's distance from the start of each axis, in the type of that axis's extent.
Scalars split(Scalar position, const Scalars& extents) {
  Scalars parts(extents.size());
  for (std::size_t axis = extents.size(); axis-- > 1;) {
    const Scalar extent = extents[axis];
    const DType type = extent.value->dtype();
    // Any divisor above the position gives the same, so 32 bits do.
    const Scalar divisor =
        type == DType::u32 ? extent : extent.apply(Op::min, extent.constant(0x1p31)).as(DType::u32);
    const Scalar quotient = position / divisor;
    parts[axis] = (position - (quotient * divisor)).as(type);
    position = quotient;
  }
  parts[0] = position.as(extents[0].value->dtype());
  return parts;
}

// Every test comes before its addition, since an extent may fill its type.
void count_through(GraphBuilder& b, const Scalars& extents, Scalar start, Scalar stride,
                   const std::function<void(const Scalars&)>& body) {
  const Scalars steps = split(stride, extents);
  Scalars room;
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    room.push_back(extents[axis] - extents[axis].apply(Op::min, steps[axis]));
  Values initial;
  for (const Scalar part : split(start, extents)) initial.push_back(part.value);
  const auto trip = [&](const Values& carried) {
    Scalars at;
    for (const Value value : carried) at.push_back({&b, value});
    body(at);
    Values next(at.size());
    Scalar carry{&b, b.boolean(false)};
    for (std::size_t axis = at.size(); axis-- > 0;) {
      const Scalar moved = at[axis] + carry.as(at[axis].value->dtype());
      carry = room[axis].apply(Op::less_equal, moved);
      next[axis] = (moved + (axis == 0 ? steps[0] : select(carry, -room[axis], steps[axis]))).value;
    }
    b.exit_if(carry.value, {});
    return next;
  };
  // A thread makes few trips, so unrolling them only adds code.
  b.loop(initial, trip, {.rolled = true});
}

}  // namespace

Value count_indices(GraphBuilder& b, std::span<const Bounds> box) {
  Value count = b.integer(DType::i64, 1);
  for (const Bounds axis : box) count = b.binary(Op::mul, count, axis_extent(b, axis));
  return count;
}

Values indices_at(GraphBuilder& b, std::span<const Bounds> box, Value position) {
  const MovingAxes axes(b, box);
  return axes.indices(split({&b, position}, axes.extents()));
}

void walk_grid(GraphBuilder& b, std::span<const Bounds> box, Value start, Value stride,
               const std::function<void(const Values&)>& body) {
  const MovingAxes axes(b, box);
  const Scalar count{&b, count_indices(b, box)};
  const Scalar first{&b, start};
  b.when((first.as(DType::u64) < count.as(DType::u64)).value, [&] {
    // A division by a constant is a product or a shift, which costs no more than a carry.
    const bool divides = is_small_constant(count.value);
    count_through(b, divides ? Scalars{count.as(DType::u32)} : axes.extents(), first, {&b, stride},
                  [&](const Scalars& at) {
                    body(axes.indices(divides ? split(at[0], axes.extents()) : at));
                  });
  });
}

}  // namespace taichi_lite::passes
