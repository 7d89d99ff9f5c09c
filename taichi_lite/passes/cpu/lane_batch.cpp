#include "taichi_lite/passes/cpu/lane_batch.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::passes {

using namespace ir;

// Each entry holds a vector or two on the stack until the batch runs.
constexpr std::size_t batch_limit = 256;

void LaneBatch::add(const Node& model, Address address, Values data, Value mask) {
  if (entries_.size() == batch_limit) flush();
  expect(entries_.empty() || mask == mask_, "a batch ends before the mask changes");
  mask_ = mask;
  entries_.push_back({&model, address, std::move(data)});
}

bool LaneBatch::touches(int buffer) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return analysis::may_alias(kernel_, variant_, entry.model->buffer(), buffer);
  });
}

Value LaneBatch::flush() {
  if (entries_.empty()) return nullptr;
  Values vectors;
  std::unordered_map<Value, Value> scalars;
  const auto take_one_lane = [&](Value& operand) {
    if (!operand->type.varying) return;
    Value& scalar = scalars[operand];
    if (scalar == nullptr) {
      scalar = builder_.add_region_argument(Type::of(operand->dtype()));
      vectors.push_back(operand);
    }
    operand = scalar;
  };
  Values yields;
  const int location = builder_.location();
  builder_.open_region();
  for (auto& [model, address, data] : std::exchange(entries_, {})) {
    take_one_lane(address.offset);
    std::ranges::for_each(data, take_one_lane);
    builder_.set_location(model->location);
    if (model->op == Op::write) {
      builder_.write(address, builder_.boolean(true), *model, data);
    } else if (const Value old = builder_.update(address, *model, data); model->used) {
      yields.push_back(old);
    }
  }
  builder_.set_location(location);
  const Values results =
      builder_.per_lane(mask_, vectors, builder_.close_region(std::move(yields)));
  return results.empty() ? nullptr : results[0];
}

}  // namespace taichi_lite::passes
