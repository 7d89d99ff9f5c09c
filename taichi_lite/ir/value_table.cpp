#include "taichi_lite/ir/value_table.h"

#include <algorithm>
#include <utility>

namespace taichi_lite::ir {
namespace {

constexpr std::size_t fewest_entries = 256;

std::uint64_t hash_of(Value node) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  };
  mix(static_cast<std::uint64_t>(node->op) | (static_cast<std::uint64_t>(node->dtype()) << 8) |
      (static_cast<std::uint64_t>(node->subject.number) << 16));
  mix(node->bits());
  for (const Value operand : node->operands) mix(static_cast<std::uint64_t>(operand->id));
  return hash;
}

bool are_equal(Value left, Value right) {
  return left->op == right->op && left->type == right->type && left->operands == right->operands &&
         static_cast<const Attributes&>(*left) == static_cast<const Attributes&>(*right);
}

}  // namespace

Value& ValueTable::entry_for(Value node) {
  if (2 * used_ >= entries_.size()) grow();
  const std::uint64_t hash = hash_of(node);
  for (std::uint64_t position = hash;; ++position) {
    Entry& entry = entries_[position & (entries_.size() - 1)];
    if (entry.node == nullptr) {
      entry = {hash, node};
      ++used_;
      return entry.node;
    }
    if (entry.hash == hash && are_equal(entry.node, node)) return entry.node;
  }
}

void ValueTable::grow() {
  const std::size_t size = std::max(fewest_entries, 2 * entries_.size());
  for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(size))) {
    if (entry.node == nullptr) continue;
    std::uint64_t position = entry.hash;
    while (entries_[position & (size - 1)].node != nullptr) ++position;
    entries_[position & (size - 1)] = entry;
  }
}

}  // namespace taichi_lite::ir
