#include "taichi_lite/passes/atomics/privatize_atomics.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/reach.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/atomics/atomic_report.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Beyond this many, accumulators cost more in spills and code than a copy of the target does.
constexpr std::size_t accumulator_limit = 64;
constexpr double assumed_trips = 16;
constexpr double largest_f16 = 65504;

// Why an access stops the atomic from being put off until the loop ends, or nothing.
std::string_view conflict(const Node& atomic, const Node& access) {
  if (access.op == Op::load) return "the loop also reads the target";
  if (access.op == Op::store) return "the loop also assigns to the target";
  if (!reduction_of(access.atomic)) return "the order of exchanges matters";
  if (access.used)
    return &access == &atomic ? "its result is used"
                              : "the result of another atomic on the target is used";
  return access.atomic != atomic.atomic ? "the loop updates the target with different operations"
                                        : "";
}

class Privatizer : public Rewriter {
 public:
  Privatizer(Kernel& kernel, Task& task, Variant variant, const Target& target)
      : Rewriter(*task.graph),
        kernel_(kernel),
        task_(task),
        variant_(variant),
        is_gpu_(target.is_gpu),
        one_thread_(!target.is_gpu && (target.threads == 1 || task.hints.max_threads == 1)),
        accesses_(kernel, source().root, variant),
        invariant_(analysis::invariant_values(source())),
        accumulator_of_(source(), -1),
        copied_updates_(kernel.buffers.size()) {
    plan(analysis::parallel_loop(source()).regions[0], 1);
    if (!target.is_gpu && !one_thread_) copy_accumulated_targets();
    for (int buffer = 0; buffer < std::ssize(copied_updates_); ++buffer) add_copied_targets(buffer);
  }

 private:
  struct Accumulator {
    const Node* atomic;  // the first that feeds it
    int buffer;
  };

  static std::span<const Value> address(const Node& access) {
    return LogicalAccess(access).address();
  }

  // A copy or an accumulator adds up an iteration's updates before it meets the element's old
  // value. That rounds otherwise than the program does, if there are several.
  [[nodiscard]] bool regroups(const Node& atomic) const {
    if (!analysis::rounds_as_written(kernel_, atomic)) return false;
    if (!reach_) reach_.emplace(kernel_, source(), variant_);
    return !reach_->is_only_update(atomic);
  }

  // The order is free where other iterations update the element too.
  [[nodiscard]] bool must_keep_order(const Node& atomic) const {
    return regroups(atomic) && !reach_->is_plainly_shared(atomic);
  }

  // Considers the accesses to the whole buffer, or only those that may touch the same element.
  [[nodiscard]] std::string_view obstacle(const Node& atomic, bool whole_buffer) const {
    if (const auto own = conflict(atomic, atomic); !own.empty()) return own;
    if (accesses_.is_aliased(atomic.buffer())) return "the arguments overlap in memory";
    if (accesses_.is_deactivated(atomic.buffer())) return "the loop also deactivates cells";
    for (const Value access : accesses_.to(atomic.buffer())) {
      const auto found = conflict(atomic, *access);
      if (!found.empty() &&
          (whole_buffer || !differ_in_a_constant(address(atomic), address(*access))))
        return found;
    }
    if (analysis::is_float_product(kernel_, atomic))
      return "a partial product could overflow where the element's does not";
    const auto keeps_order = [&](Value access) { return must_keep_order(*access); };
    if (whole_buffer ? std::ranges::any_of(accesses_.to(atomic.buffer()), keeps_order)
                     : must_keep_order(atomic))
      return "fast_math is off, and an iteration may update one element several times";
    const bool strided =
        variant_.strided && kernel_.buffer(atomic.buffer()).kind == Buffer::Kind::array;
    return whole_buffer && strided ? "an array argument is not contiguous" : "";
  }

  bool try_accumulator(const Node& atomic) {
    // An update that changes nothing still activates its cell.
    if (kernel_.buffer(atomic.buffer()).is_sparse()) return false;
    if (!std::ranges::all_of(address(atomic), [&](Value value) { return invariant_[value]; }))
      return false;
    if (!obstacle(atomic, false).empty()) return false;
    auto found = std::ranges::find_if(accumulators_, [&](const Accumulator& held) {
      return held.atomic->buffer() == atomic.buffer() &&
             std::ranges::equal(address(*held.atomic), address(atomic));
    });
    if (found == accumulators_.end()) {
      if (accumulators_.size() == accumulator_limit) return false;
      const DType type = is_half(atomic.dtype()) ? DType::f32 : atomic.dtype();
      const int buffer =
          add_local_buffer(kernel_, concatenate("partial", kernel_.buffers.size()), type, 1);
      found = accumulators_.insert(found, {&atomic, buffer});
    }
    accumulator_of_[&atomic] = found->buffer;
    return true;
  }

  void plan_atomic(const Node& atomic, double repeats) {
    const auto report = [&](AtomicLowering lowering, std::string_view reason) {
      report_atomic(kernel_, task_, atomic, lowering, reason);
    };
    if (is_gpu_ && task_.threads_per_block > 0)
      return report(AtomicLowering::hardware, "the loop uses ti.simt");
    if (kernel_.buffer(atomic.buffer()).kind == Buffer::Kind::shared)
      return report(AtomicLowering::plain, "one thread of the CPU runs the whole block");
    double& updates = copied_updates_[static_cast<std::size_t>(atomic.buffer())];
    if (try_accumulator(atomic)) {
      report(AtomicLowering::register_reduction, "every iteration updates the same element");
      return;
    }
    const auto reason = updates > 0 ? "" : obstacle(atomic, true);
    // A single thread's "copy" is the target itself.
    if (reason.empty()) updates += repeats;
    if (one_thread_) {
      report(AtomicLowering::plain, "one thread runs the loop");
    } else if (!reason.empty()) {
      report(AtomicLowering::hardware, reason);
    } else {
      report(AtomicLowering::thread_copy,
             "the loop only accumulates into the target; hardware atomics take over in a launch "
             "whose target is too large for copies to pay");
    }
  }

  void plan(const Region& region, double repeats) {
    for (const Node* node : region.body) {
      if (node->op == Op::atomic) plan_atomic(*node, repeats);
      const double trips =
          node->op == Op::loop ? analysis::estimate_trips(*node).value_or(assumed_trips) : 1;
      for (const Region& nested : node->regions) plan(nested, std::min(repeats * trips, 1e9));
    }
  }

  // Many threads that each flush an accumulator for every range would queue for its cache line.
  // A half's copy would round each total once more.
  void copy_accumulated_targets() {
    for (const Accumulator& each : accumulators_) {
      if (!is_half(each.atomic->dtype()) && obstacle(*each.atomic, true).empty())
        flushed_to_copies_.insert(each.atomic->buffer());
    }
  }

  [[nodiscard]] bool has_copies(int buffer) const {
    return copied_updates_[static_cast<std::size_t>(buffer)] > 0 ||
           flushed_to_copies_.contains(buffer);
  }

  void add_copied_targets(int number) {
    if (!has_copies(number)) return;
    const double updates = copied_updates_[static_cast<std::size_t>(number)];
    const Buffer& buffer = kernel_.buffer(number);
    std::set<int> slots;
    if (buffer.kind == Buffer::Kind::array) slots.insert(kernel_.parameter(buffer.parameter).slot);
    for (const Buffer::Component& component : buffer.components) {
      slots.insert(buffer.kind == Buffer::Kind::field ? kernel_.parameter(component.parameter).slot
                                                      : -1);
    }
    const auto each = static_cast<std::int64_t>(updates) / std::ssize(slots);
    for (const int slot : slots) {
      task_.copied.push_back({number, slot, static_cast<Reduction>(accesses_.to(number)[0]->atomic),
                              updates > 0 ? std::max<std::int64_t>(each, 1) : 0});
    }
  }

  void append_atomic(const Node& original, const Element& element, const Values& data) {
    Attributes attributes = original;
    if (one_thread_) attributes.sharing = Sharing::exclusive;
    if (has_copies(original.buffer())) attributes.sharing = Sharing::copied;
    replace(&original, element.update(attributes, data));
  }

  void copy_atomic(const Node& atomic) {
    const Element element = mapped_element(atomic);
    append_atomic(atomic, element, mapped(LogicalAccess(atomic).data()));
  }

  // For a launch of one iteration. Later passes would regroup the updates of a copy.
  void copy_lone_atomic(const Node& atomic) {
    if (is_gpu_) return copy_atomic(atomic);
    Attributes attributes = atomic;
    attributes.sharing = Sharing::exclusive;
    mapped_element(atomic).update(attributes, mapped(LogicalAccess(atomic).data()));
  }

  // The lane's own accumulator in this local buffer.
  Element partial_in(int buffer) {
    return {builder(), buffer, kernel_.buffer(buffer).dtype, builder().integer(DType::i32, 0)};
  }

  Value identity_of(const Accumulator& accumulator) {
    const DType type = kernel_.buffer(accumulator.buffer).dtype;
    return builder().constant(type,
                              identity(static_cast<Reduction>(accumulator.atomic->atomic), type));
  }

  // A total that is still the identity is not applied: the loop may never have reached the atomic,
  // and its address need not be valid then.
  void flush(const Accumulator& accumulator) {
    GraphBuilder& b = builder();
    const Node& atomic = *accumulator.atomic;
    b.set_location(atomic.location);
    const Value partial = partial_in(accumulator.buffer).load();
    const Value total = b.reduce_lanes(partial, atomic.atomic);
    Value needed = b.unary(Op::bit_not, same_bits(b, total, identity_of(accumulator)));
    const Value lane = b.leaf(Op::lane_index, Type::of(DType::i32));
    needed = b.binary(Op::bit_and, needed, b.binary(Op::equal, lane, b.integer(DType::i32, 0)));
    b.when(needed, [&] {
      const LogicalAccess access(atomic);
      Element element{b, access.buffer(), access.dtype(), recompute(access.component())};
      for (const Value index : access.indices()) element.indices.push_back(recompute(index));
      const auto apply = [&](Value part) {
        append_atomic(atomic, element, {b.cast(part, atomic.dtype())});
      };
      if (atomic.dtype() != DType::f16 || atomic.atomic != AtomicOp::add) return apply(total);
      // A sum that is too large for an f16 may fit once it meets the element, so it goes in two.
      const Value is_large =
          b.binary(Op::less, b.real(DType::f32, largest_f16), b.unary(Op::abs, total));
      const Value half = b.binary(Op::mul, total, b.real(DType::f32, 0.5));
      b.when(is_large, [&] { apply(half); });
      apply(b.select(is_large, half, total));
    });
  }

  Value has_one_iteration() {
    GraphBuilder& b = builder();

    Value all = b.boolean(true);
    for (const Bounds axis : mapped_bounds(analysis::parallel_loop(source()))) {
      const Value extent = axis_extent(b, axis);
      all = b.binary(Op::bit_and, all, b.binary(Op::equal, extent, b.integer(DType::i64, 1)));
    }
    return all;
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) {
      for (const Accumulator& each : accumulators_)
        partial_in(each.buffer).store(identity_of(each));
      copy(node);
      for (const Accumulator& each : accumulators_) flush(each);
    } else if (node.op != Op::atomic) {
      copy(node);
    } else if (const int buffer = accumulator_of_[&node]; buffer >= 0) {
      GraphBuilder& b = builder();
      const Value is_alone = regroups(node) ? has_one_iteration() : b.boolean(false);
      b.when(is_alone, [&] { copy_lone_atomic(node); });
      b.when(b.unary(Op::bit_not, is_alone), [&] {
        const Value partial = partial_in(buffer).load();
        const Values operand = {b.cast(mapped(LogicalAccess(node).value()), partial->dtype())};
        partial_in(buffer).store(apply_atomic(b, node.atomic, partial, operand));
      });
    } else {
      copy_atomic(node);
    }
  }

  Kernel& kernel_;
  Task& task_;
  Variant variant_;
  bool is_gpu_;
  bool one_thread_;
  analysis::Accesses accesses_;
  NodeMap<bool> invariant_;
  std::vector<Accumulator> accumulators_;
  NodeMap<int> accumulator_of_;
  std::set<int> flushed_to_copies_;               // buffers
  mutable std::optional<analysis::Reach> reach_;  // made when first needed
  std::vector<double> copied_updates_;  // for each buffer, in one iteration; 0 if it has no copies
};

}  // namespace

void privatize_atomics(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    bool has_atomics = false;
    walk(task.graph->root,
         [&](const Node& node) { has_atomics = has_atomics || node.op == Op::atomic; });
    if (!has_atomics) continue;
    task.graph = Privatizer(kernel, task, variant, target).run();
  }
}

}  // namespace taichi_lite::passes
