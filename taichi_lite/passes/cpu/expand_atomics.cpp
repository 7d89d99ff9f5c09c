#include "taichi_lite/passes/cpu/expand_atomics.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/atomics/cell.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Up to this many elements lie in the nearest cache, and each gets many updates.
constexpr std::int64_t small_target = 8192;

bool has_hardware_atomic(AtomicOp op, DType type) {
  if (op == AtomicOp::add) return !is_half(type) && type != DType::u1;
  return is_bitwise(op) || is_exchange(op);
}

bool is_run(const Node& update) { return PhysicalAccess(update).run_length() > 1; }

bool is_float_extreme(const Node& update) {
  return is_float(update.dtype()) &&
         (update.atomic == AtomicOp::min || update.atomic == AtomicOp::max);
}

class AtomicExpander : public Rewriter {
 public:
  AtomicExpander(const Kernel& kernel, const Task& task)
      : Rewriter(*task.graph),
        kernel_(kernel),
        task_(task),
        in_place_(analysis::in_place_target(task)) {}

 private:
  static bool is_copied(const Node* node) {
    return node->op == Op::update && node->sharing == Sharing::copied;
  }

  // Nothing else in the task touches a copied target, so its updates may wait for one another and
  // share one test of whether the launch made a copy.
  void rewrite_body(const Region& region) override {
    std::map<int, Values> waiting;
    const auto flush = [&] {
      for (const auto& [target, updates] : waiting) emit_copied(target, updates);
      waiting.clear();
    };
    for (const Node* node : region.body) {
      if (is_copied(node)) {
        waiting[analysis::copied_target_of(task_, *node)].push_back(node);
        continue;
      }
      flush();
      visit(*node);
    }
    flush();
  }

  void rewrite(const Node& node) override {
    if (const auto target = target_of_lone_update(node)) {
      test_outside_lanes(node, *target);
    } else if (node.op == Op::reduce_lanes) {
      replace(&node, reduce_lanes(node));
    } else if (node.op != Op::update) {
      copy(node);
    } else {
      const auto plain = [&] {
        return Values{emit_plain(node, mapped(PhysicalAccess(node).pointer()))};
      };
      replace(&node, builder().branch(is_unshared(node), plain,
                                      [&] { return Values{emit_shared(node)}; })[0]);
    }
  }

  // A target that is only updated in place is private when one thread runs the loop.
  Value is_unshared(const Node& update) {
    if (update.sharing == Sharing::exclusive) return builder().boolean(true);
    return in_place_ ? is_private(*in_place_) : builder().boolean(false);
  }

  // The target that decides how a `per_lane` loop with just one update makes it.
  [[nodiscard]] std::optional<int> target_of_lone_update(const Node& node) const {
    if (node.op != Op::per_lane || node.regions[0].body.size() != 1) return std::nullopt;
    const Node& update = *node.regions[0].body[0];
    if (update.op != Op::update || is_run(update) || update.sharing == Sharing::exclusive)
      return std::nullopt;
    return is_copied(&update) ? analysis::copied_target_of(task_, update) : in_place_;
  }

  // A body this short would spend much of its time on testing, lane by lane, for a copy.
  void test_outside_lanes(const Node& lanes, int target) {
    const auto side = [&](bool is_private) {
      known_private_ = builder().boolean(is_private);
      copy(lanes);
      known_private_ = nullptr;
      return mapped(lanes.results);
    };
    const auto ordinary_side = [&] {
      is_operand_ordinary_ = true;
      Values results = side(true);
      is_operand_ordinary_ = false;
      return results;
    };
    const auto private_side = [&] {
      return builder().branch(has_ordinary_extremes(lanes), ordinary_side,
                              [&] { return side(true); });
    };
    replace(lanes.results,
            builder().branch(is_private(target), private_side, [&] { return side(false); }));
  }

  // Whether all the lanes take a float minimum or maximum in a large target, with operands that are
  // neither NaNs nor zeros. One test then serves them all.
  Value has_ordinary_extremes(const Node& node) {
    GraphBuilder& b = builder();
    const PerLane lanes(node);
    const Node& update = *lanes.body().body[0];
    const Values& scalars = lanes.body().arguments;
    const auto operand = std::ranges::find(scalars, PhysicalAccess(update).value());
    if (!is_float_extreme(update) || operand == scalars.end() || lanes.mask()->type.varying)
      return b.boolean(false);
    const Value values =
        mapped(lanes.vectors()[static_cast<std::size_t>(operand - scalars.begin())]);
    const Value is_ordinary =
        b.binary(Op::less, b.constant(update.dtype(), 0), b.unary(Op::abs, values));
    return b.unary(Op::bit_not, b.binary(Op::bit_or, seldom_changes(update),
                                         b.any_lane(b.unary(Op::bit_not, is_ordinary))));
  }

  Value is_private(int target) {
    if (known_private_ != nullptr) return known_private_;
    return builder().leaf(Op::is_private, Type::of(DType::u1),
                          {.subject = Subject::copied_target(target)});
  }

  Value reduce_lanes(const Node& node) {
    GraphBuilder& b = builder();
    Value value = mapped(node.operand());
    for (int distance = task_.lanes / 2; distance > 0; distance /= 2) {
      const Values other = {b.swap_lanes(value, distance)};
      value = apply_atomic(b, node.atomic, value, other);
    }
    return b.first_lane(value, b.boolean(true));
  }

  void emit_copied(int target, const Values& updates) {
    GraphBuilder& b = builder();
    b.set_location(updates[0]->location);
    const Value base =
        b.leaf(Op::private_base, Type::pointer(), {.subject = Subject::copied_target(target)});
    b.branch(
        is_private(target),
        [&] {
          for (const Value update : updates) emit_plain(*update, base);
          return Values{};
        },
        [&] {
          for (const Value update : updates) emit_shared(*update);
          return Values{};
        });
  }

  // Whether to test a running extreme before updating it. In a large target it changes more often,
  // and each mispredicted test waits for a slower cache.
  Value seldom_changes(const Node& update) {
    GraphBuilder& b = builder();
    if (!is_copied(&update)) return b.boolean(true);
    const auto target = static_cast<std::size_t>(analysis::copied_target_of(task_, update));
    return b.binary(Op::less_equal, span_count(b, kernel_, task_.copied[target]),
                    b.integer(DType::i64, small_target));
  }

  // One comparison and selection, which is one instruction, is right unless the operand is a NaN or
  // a tie between two zeros goes the wrong way. That takes a -0.0 on the losing side.
  void apply_extreme(const Node& update, const Cell& cell, Value old, Value operand) {
    GraphBuilder& b = builder();
    const Value below = update.atomic == AtomicOp::min ? old : operand;
    const Value above = update.atomic == AtomicOp::min ? operand : old;
    const auto quickly = [&] {
      cell.write(b.select(b.binary(Op::less, below, above), old, operand));
      return Values{};
    };
    const auto exactly = [&] {
      cell.write(apply_atomic(b, update.atomic, old, Values{operand}));
      return Values{};
    };
    const auto if_needed = [&] {
      b.when(b.unary(Op::bit_not, b.binary(Op::less, below, above)), exactly);
      return Values{};
    };
    const auto always = [&] {
      b.when(b.binary(Op::equal, operand, operand),
             [&] { b.branch(same_bits(b, below, b.real(old->dtype(), -0.0)), exactly, quickly); });
      return Values{};
    };
    is_operand_ordinary_ ? quickly() : b.branch(seldom_changes(update), if_needed, always);
  }

  Value emit_plain(const Node& update, Value pointer) {
    GraphBuilder& b = builder();
    const Values data = mapped(PhysicalAccess(update).data());
    const Address address{pointer, mapped(PhysicalAccess(update).offset())};
    if (is_run(update)) {
      Attributes attributes = update;
      attributes.sharing = Sharing::exclusive;
      return b.update(address, attributes, data);
    }
    const Cell cell(b, update, address);
    const Value old = cell.read();
    if (is_float_extreme(update)) {
      apply_extreme(update, cell, old, data[0]);
    } else {
      cell.write(apply_atomic(b, update.atomic, old, data));
    }
    return old;
  }

  Value emit_shared(const Node& update) {
    const Values data = mapped(PhysicalAccess(update).data());
    const Address address = mapped_address(update);
    if (is_run(update)) {
      std::int64_t displacement = update.immediate;
      for (const Value addend : data) {
        Cell(builder(), update.buffer(), update.dtype(), address, displacement++)
            .update(AtomicOp::add, {addend});
      }
      return nullptr;
    }
    const Cell cell(builder(), update, address);
    if (has_hardware_atomic(update.atomic, update.dtype())) return cell.update(update.atomic, data);
    return cell.update_by_swapping(update.atomic, data[0], cell.read_relaxed());
  }

  const Kernel& kernel_;
  const Task& task_;
  std::optional<int> in_place_;
  // What a test outside the `per_lane` loop that is being copied has settled.
  Value known_private_ = nullptr;
  bool is_operand_ordinary_ = false;
};

}  // namespace

void expand_atomics(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.parallel) task.graph = AtomicExpander(kernel, task).run();
  }
}

}  // namespace taichi_lite::passes
