#include "taichi_lite/passes/cpu/dense_updates.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "taichi_lite/analysis/footprint.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A load waits for a masked store to reach the cache, which takes as long as this many updates.
constexpr int few_lanes = 4;

// Whether the updates fall into runs that are as long as the stride. What lies between shorter runs
// may be another field's, which other threads change.
bool leaves_no_gaps(const std::vector<DenseUpdates::Update>& group) {
  std::set<std::int64_t> displacements;
  for (const DenseUpdates::Update& update : group) {
    for (std::int64_t k = 0; k < std::ssize(update.data); ++k)
      displacements.insert(update.model->immediate + k);
  }
  while (!displacements.empty()) {
    const std::int64_t first = *displacements.begin();
    for (std::int64_t k = 0; k < std::abs(group[0].stride); ++k) {
      if (displacements.erase(first + k) == 0) return false;
    }
  }
  return true;
}

}  // namespace

void DenseUpdates::add(Update update) {
  auto group = std::ranges::find_if(groups_, [&](const Group& held) {
    return held[0].model->buffer() == update.model->buffer() && held[0].address == update.address &&
           held[0].stride == update.stride;
  });
  if (group == groups_.end()) group = groups_.emplace(group);
  group->push_back(std::move(update));
}

void DenseUpdates::apply_to_vectors(const Group& group, Value mask) {
  GraphBuilder& b = builder_;
  const Node& model = *group[0].model;
  std::multimap<std::int64_t, Value> operands;  // by displacement
  for (const Update& update : group) {
    std::int64_t displacement = update.model->immediate;
    for (const Value operand : update.data) operands.emplace(displacement++, operand);
  }
  Address address = group[0].address;
  if (model.sharing == Sharing::copied) {
    const Subject target = Subject::copied_target(analysis::copied_target_of(task_, model));
    address.pointer = b.leaf(Op::private_base, Type::pointer(), {.subject = target});
  }
  const std::int64_t length = std::abs(group[0].stride);
  for (auto next = operands.begin(); next != operands.end();) {
    const Attributes run{.immediate = next->first,
                         .subject = model.subject,
                         .lane_stride = static_cast<int>(group[0].stride)};
    Values values =
        b.read(address, mask, run, Type::of(model.dtype(), true), static_cast<std::size_t>(length));
    for (; next != operands.end() && next->first < run.immediate + length; ++next) {
      Value& value = values[static_cast<std::size_t>(next->first - run.immediate)];
      value = apply_atomic(b, model.atomic, value, Values{next->second});
    }
    b.write(address, mask, run, values);
  }
}

void DenseUpdates::apply_by_lanes(const Group& group, Value mask) {
  for (const Update& update : group)
    batch_.add(*update.model, {update.address.pointer, update.offsets}, update.data, mask);
}

Value DenseUpdates::is_private(const Node& update) {
  if (update.sharing == Sharing::exclusive) return builder_.boolean(true);
  const std::optional<int> target = update.sharing == Sharing::copied
                                        ? analysis::copied_target_of(task_, update)
                                        : analysis::in_place_target(task_);
  if (!target) return builder_.boolean(false);
  return builder_.leaf(Op::is_private, Type::of(DType::u1),
                       {.subject = Subject::copied_target(*target)});
}

void DenseUpdates::apply(const Group& group, Value mask) {
  GraphBuilder& b = builder_;
  const Node& model = *group[0].model;
  const auto by_lanes = [&] {
    apply_by_lanes(group, mask);
    batch_.flush();
    return Values{};
  };
  const auto in_vectors = [&](Value lanes) {
    apply_to_vectors(group, lanes);
    return Values{};
  };
  const auto if_private = [&](Value condition) {
    return b.binary(Op::bit_and, is_private(model), condition);
  };
  const auto partly = [&] {
    if (!mask->type.varying || !target_.masks_access(model.dtype())) return by_lanes();
    const Value has_many =
        b.binary(Op::less, b.integer(DType::i32, few_lanes), b.count_lanes(mask));
    return b.branch(if_private(has_many), [&] { return in_vectors(mask); }, by_lanes);
  };
  const Value is_full = b.unary(Op::bit_not, b.any_lane(b.unary(Op::bit_not, mask)));
  b.branch(if_private(is_full), [&] { return in_vectors(b.boolean(true)); }, partly);
}

void DenseUpdates::flush(Value mask) {
  const std::vector<Group> groups = std::exchange(groups_, {});
  for (const Group& group : groups) {
    if (!leaves_no_gaps(group)) apply_by_lanes(group, mask);
  }
  batch_.flush();
  const int location = builder_.location();
  const bool fast = builder_.fast_math();
  for (const Group& group : groups) {
    builder_.set_location(group[0].model->location);
    builder_.set_fast_math(group[0].model->fast);
    if (leaves_no_gaps(group)) apply(group, mask);
  }
  builder_.set_location(location);
  builder_.set_fast_math(fast);
}

}  // namespace taichi_lite::passes
