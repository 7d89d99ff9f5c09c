#include "taichi_lite/passes/cpu/lane_batch.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "taichi_lite/analysis/effects.h"

namespace taichi_lite::passes {

using namespace ir;

// Each entry holds a vector or two on the stack until the batch runs.
constexpr std::size_t batch_limit = 256;

void LaneBatch::add(const Node& model, Values operands, Value mask) {
  if (entries_.size() == batch_limit) flush();
  expect(entries_.empty() || mask == mask_, "a batch ends before the mask changes");
  mask_ = mask;
  entries_.push_back({&model, std::move(operands)});
}

bool LaneBatch::touches(int buffer) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return analysis::may_alias(kernel_, variant_, entry.model->target, buffer);
  });
}

Value LaneBatch::flush() {
  if (entries_.empty()) return nullptr;
  Values vectors = {mask_};
  std::unordered_map<Value, Value> scalars;
  Values yields;
  const int location = builder_.location();
  builder_.open_region();
  for (auto& [model, operands] : std::exchange(entries_, {})) {
    for (Value& operand : operands) {
      if (!operand->type.varying) continue;
      Value& scalar = scalars[operand];
      if (scalar == nullptr) {
        scalar = builder_.add_region_argument(Type::of(operand->dtype()));
        vectors.push_back(operand);
      }
      operand = scalar;
    }
    builder_.set_location(model->location);
    const Node* effect = builder_.append(model->op, model->type, std::move(operands), *model);
    if (model->op == Op::update && model->used) yields.push_back(effect);
  }
  builder_.set_location(location);
  std::vector<Type> types;
  if (!yields.empty()) types.push_back(Type::of(yields[0]->dtype(), true));
  std::vector<Region> regions;
  regions.push_back(builder_.close_region(std::move(yields)));
  const Node* batch =
      builder_.append(Op::per_lane, {}, std::move(vectors), {}, std::move(regions), types);
  return types.empty() ? nullptr : batch->results[0];
}

}  // namespace taichi_lite::passes
