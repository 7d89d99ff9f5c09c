#include "taichi_lite/passes/protect_updates.h"

#include <algorithm>
#include <map>
#include <set>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/plain_updates.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::PlainUpdate;
using analysis::PlainUpdates;

bool has(const Values& accesses, Op op) { return std::ranges::count(accesses, op, &Node::op) > 0; }

// Atomics alone never lose an update, and neither do stores alone.
bool mixes_accesses(const Values& accesses) {
  return std::ranges::any_of(accesses, [&](Value access) { return access->op != accesses[0]->op; });
}

// Whether applying the atomic twice does what applying it once does.
bool is_idempotent(AtomicOp op) {
  return op == AtomicOp::min || op == AtomicOp::max || op == AtomicOp::bit_and ||
         op == AtomicOp::bit_or;
}

// Decides, buffer by buffer, which stores become atomics and whether the loop needs its order.
class Plan {
 public:
  Plan(const Kernel& kernel, const Graph& graph, Variant variant, Reductions reductions)
      : kernel_(kernel),
        reductions_(reductions),
        loop_(analysis::parallel_loop(graph)),
        reach_(kernel, graph, variant),
        finder_(kernel, graph, variant, reach_),
        invariant_(analysis::invariant_values(graph)),
        has_locks_(analysis::waits_on_atomic(loop_.regions[0])) {
    for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
      if (kernel.buffer(buffer).kind != Buffer::Kind::local &&
          mixes_accesses(reach_.accesses().to(buffer)))
        plan_buffer(buffer);
    }
  }

  [[nodiscard]] const PlainUpdates& updates() const { return updates_; }
  // The change that needs the loop's order, or null.
  [[nodiscard]] const Node* ordered_by() const { return ordered_by_; }

 private:
  [[nodiscard]] bool is_variable(const Node& access) const {
    return kernel_.buffer(access.target).kind == Buffer::Kind::scratch;
  }

  // A variable is small, so iterations meet in it at whatever index.
  [[nodiscard]] bool is_shared(const Node& access) const {
    return is_variable(access) ? !reach_.is_own(access) : reach_.is_plainly_shared(access);
  }

  // Whether an index ranges over the others, as that of `for k in range(3): work[k] = ...` does.
  [[nodiscard]] bool is_wildcard(const Node& access, Value index) const {
    return is_variable(access) ? !index->is_constant() : reach_.is_inner_index(index);
  }

  [[nodiscard]] bool meet(const Node& access, const Values& first, const Values& second) const {
    return std::ranges::equal(first, second, [&](Value left, Value right) {
      return left == right || is_wildcard(access, left) || is_wildcard(access, right);
    });
  }

  // Whether the accesses to one shared element are accumulations of one kind and nothing else.
  static bool is_reduction(const Values& accesses, const PlainUpdates& updates) {
    std::set<std::optional<AtomicOp>> kinds;
    std::set<Value> loads;
    for (const Value access : accesses) {
      if (access->op == Op::load) loads.insert(access);
      if (access->op == Op::atomic) kinds.insert(access->atomic);
      if (access->op == Op::atomic && access->used) return false;
      if (access->op != Op::store) continue;
      const auto update = updates.find(access);
      if (update == updates.end()) return false;
      if (!update->second.changes_nothing()) kinds.insert(update->second.atomic);
      loads.erase(update->second.steps[0]);
    }
    return kinds.size() <= 1 && !kinds.contains(std::nullopt) && loads.empty();
  }

  // Whether they are written for threads, as `if v > best: atomic_max(best, v)` and locks are.
  static bool expects_races(const Values& accesses) {
    const auto is_used = [](Value access) { return access->op == Op::atomic && access->used; };
    const auto only_peeks = [](Value access) {
      return access->op == Op::load || (access->op == Op::atomic && is_idempotent(access->atomic));
    };
    return std::ranges::any_of(accesses, is_used) || std::ranges::all_of(accesses, only_peeks);
  }

  void plan_shared_element(const Values& accesses, PlainUpdates& updates) {
    if (!mixes_accesses(accesses) || expects_races(accesses)) return;
    if (reductions_ == Reductions::atomic && is_reduction(accesses, updates)) {
      for (const Value access : accesses) {
        if (access->op != Op::store) continue;
        // The order of the iterations changes the rounding anyway.
        updates_.emplace(access, updates.at(access)).first->second.is_exact = true;
      }
    } else if (!has_locks_) {
      const Op culprit = has(accesses, Op::store) ? Op::store : Op::atomic;
      const Value first = *std::ranges::find(accesses, culprit, &Node::op);
      if (ordered_by_ == nullptr || first->id < ordered_by_->id) ordered_by_ = first;
    }
  }

  void plan_shared_elements(int buffer, PlainUpdates& updates) {
    std::map<Values, Values> by_address;
    for (const Value access : reach_.accesses().to(buffer))
      by_address[reach_.address(*access)].push_back(access);
    const auto is_shared_access = [&](Value access) { return is_shared(*access); };
    std::erase_if(by_address, [&](const auto& entry) {
      return std::ranges::none_of(entry.second, is_shared_access);
    });
    const bool has_wildcards = std::ranges::any_of(by_address, [&](const auto& entry) {
      return std::ranges::any_of(entry.first,
                                 [&](Value index) { return is_wildcard(*entry.second[0], index); });
    });
    for (const auto& [address, accesses] : by_address) {
      if (!has(accesses, Op::store) && !has(accesses, Op::atomic)) continue;
      Values meeting = accesses;
      if (has_wildcards) {
        for (const auto& [other_address, others] : by_address) {
          if (other_address != address && meet(*accesses[0], address, other_address))
            meeting.insert(meeting.end(), others.begin(), others.end());
        }
        std::ranges::sort(meeting, {}, &Node::id);
      }
      plan_shared_element(meeting, updates);
    }
  }

  // Whether each iteration makes these changes to elements that no other changes this way.
  [[nodiscard]] bool are_own(const Values& changes) const {
    const int rank = kernel_.buffer(changes[0]->target).rank;
    if (analysis::changes_are_disjoint(loop_, changes, rank, invariant_, analysis::Wrapping::never))
      return true;
    // Indices may differ in a constant, as in `x[i, 0]` and `x[i, 1]`, or be fixed by a test.
    std::optional<Values> model;
    return std::ranges::all_of(changes, [&](Value change) {
      if (!reach_.is_own(*change)) return false;
      if (reach_.is_guarded(*change)) return true;
      Values address = reach_.address(*change);
      std::ranges::replace_if(
          address, [&](Value v) { return v->is_constant() || reach_.is_inner_index(v); }, nullptr);
      if (!model) model = address;
      return address == *model;
    });
  }

  void plan_buffer(int buffer) {
    PlainUpdates updates = finder_.find(buffer);
    plan_shared_elements(buffer, updates);
    Values changes = reach_.accesses().to(buffer);
    std::erase_if(changes, [&](Value access) {
      return access->op != Op::atomic && !updates.contains(access);
    });
    if (!updates.empty() && !are_own(changes)) updates_.merge(updates);
  }

  const Kernel& kernel_;
  Reductions reductions_;
  const Node& loop_;
  analysis::Reach reach_;
  analysis::PlainUpdateFinder finder_;
  NodeMap<bool> invariant_;
  bool has_locks_;
  PlainUpdates updates_;
  const Node* ordered_by_ = nullptr;
};

class UpdateProtector : public Rewriter {
 public:
  UpdateProtector(const Graph& graph, const PlainUpdates& updates)
      : Rewriter(graph), updates_(updates) {}

 private:
  void rewrite(const Node& node) override {
    const auto update = updates_.find(&node);
    if (update == updates_.end()) {
      copy(node);
    } else if (update->second.atomic && update->second.is_exact) {
      accumulate(node, update->second);
    } else if (!update->second.changes_nothing()) {
      swap(node, update->second);
    }
  }

  Value append_atomic(const Node& store, Attributes attributes, const Values& data) {
    Values operands = mapped(std::span(store.operands).first(store.operands.size() - 1));
    operands.insert(operands.end(), data.begin(), data.end());
    attributes.target = store.target;
    return builder().append(Op::atomic, data[0]->type, std::move(operands), attributes);
  }

  void accumulate(const Node& store, const PlainUpdate& update) {
    Builder& b = builder();
    for (std::size_t k = 1; k < update.steps.size(); ++k) {
      const Node& step = *update.steps[k];
      if (step.op == Op::cast) continue;
      b.set_fast_math(step.fast);
      const Value other = step.operands[step.operands[0] == update.steps[k - 1] ? 1 : 0];
      const Value operand = b.cast(mapped(other), update.steps[0]->dtype());
      append_atomic(store, {.atomic = *update.atomic},
                    {step.op == Op::sub ? b.unary(Op::neg, operand) : operand});
    }
  }

  // Computes the steps again until no other thread has changed the element meanwhile.
  void swap(const Node& store, const PlainUpdate& update) {
    Builder& b = builder();
    b.loop({mapped(update.steps[0])}, [&](const Values& old) -> Values {
      replace(update.steps[0], old[0]);
      for (const Value step : std::span(update.steps).subspan(1)) visit(*step);
      const Value found =
          append_atomic(store, {.atomic = AtomicOp::compare_exchange, .relaxed = true},
                        {old[0], mapped(update.steps.back())});
      b.exit_if(same_bits(b, found, old[0]), {});
      return {found};
    });
  }

  const PlainUpdates& updates_;
};

bool needs_plan(const Kernel& kernel, const Task& task, Variant variant) {
  if (!task.parallel) return false;
  const analysis::Accesses accesses(kernel, analysis::parallel_loop(*task.graph).regions[0],
                                    variant);
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    if (mixes_accesses(accesses.to(buffer))) return true;
  }
  return false;
}

}  // namespace

void protect_updates(Kernel& kernel, Variant variant, Reductions reductions) {
  for (Task& task : kernel.tasks) {
    if (!needs_plan(kernel, task, variant)) continue;
    const Plan plan(kernel, *task.graph, variant, reductions);
    if (const Node* change = plan.ordered_by()) {
      task.ordered_by = SharedUpdate{change->location, change->target};
    } else if (!plan.updates().empty()) {
      task.graph = UpdateProtector(*task.graph, plan.updates()).run();
    }
  }
}

}  // namespace taichi_lite::passes
