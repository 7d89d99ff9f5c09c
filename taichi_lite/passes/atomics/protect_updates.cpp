#include "taichi_lite/passes/atomics/protect_updates.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "taichi_lite/analysis/guarded_updates.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/plain_updates.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::PlainUpdate;
using analysis::PlainUpdates;
using GuardedUpdates = std::map<const Node*, analysis::GuardedUpdate>;  // by store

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
        graph_(graph),
        reductions_(reductions),
        reach_(kernel, graph, variant),
        finder_(kernel, graph, variant, reach_) {
    for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
      if (kernel.buffer(buffer).kind != Buffer::Kind::local &&
          mixes_accesses(reach_.accesses().to(buffer)))
        plan_buffer(buffer);
      // Such a product cannot be regrouped, and all the threads would queue for its element.
      for (const Value access : reach_.accesses().to(buffer)) {
        if (analysis::is_float_product(kernel, *access) && !access->used && is_shared(*access))
          multiplies_floats_ = true;
      }
    }
  }

  [[nodiscard]] const PlainUpdates& updates() const { return updates_; }
  [[nodiscard]] const GuardedUpdates& guarded() const { return guarded_; }
  // The change that needs the loop's order, or null.
  [[nodiscard]] const Node* ordered_by() const { return ordered_by_; }
  [[nodiscard]] bool multiplies_floats() const { return multiplies_floats_; }
  [[nodiscard]] bool needs_one_lane() const { return needs_one_lane_; }

 private:
  [[nodiscard]] bool is_variable(const Node& access) const {
    return kernel_.buffer(access.buffer()).kind == Buffer::Kind::scratch;
  }

  // A variable is small, so iterations meet in it at whatever index.
  [[nodiscard]] bool is_shared(const Node& access) const {
    return is_variable(access) ? !reach_.are_own({&access}) : reach_.is_plainly_shared(access);
  }

  // Whether an index ranges over the others, as that of `for k in range(3): work[k] = ...` does.
  [[nodiscard]] bool is_wildcard(const Node& access, Value index) const {
    return is_variable(access) ? !index->is_constant() : reach_.is_inner_index(index);
  }

  [[nodiscard]] bool meet(const Node& access, const Values& first, const Values& second) const {
    return std::ranges::equal(first, second, [&](Value left, Value right) {
      if (reach_.excludes(left, right) || reach_.excludes(right, left)) return false;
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
      if (update == updates.end() || !update->second.is_certain) return false;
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

  bool try_guarded_update(const Values& accesses) {
    // An atomic would neither activate a cell as each store does, nor round as a quantised one.
    const Buffer& buffer = kernel_.buffer(accesses[0]->buffer());
    if (buffer.is_sparse() || buffer.packed || buffer.kind == Buffer::Kind::shared) return false;
    const auto update = analysis::find_guarded_update(graph_, reach_, accesses);
    for (const Value access : accesses) {
      if (update && access->op == Op::store) guarded_.emplace(access, *update);
    }
    return update.has_value();
  }

  void plan_shared_element(const Values& accesses, const PlainUpdates& updates) {
    if (!mixes_accesses(accesses) || expects_races(accesses)) return;
    const Op culprit = has(accesses, Op::store) ? Op::store : Op::atomic;
    const Value change = *std::ranges::find(accesses, culprit, &Node::op);
    if (reductions_ == Reductions::ordered || !is_reduction(accesses, updates)) {
      if (reductions_ == Reductions::atomic && try_guarded_update(accesses)) return;
      if (ordered_by_ == nullptr || change->id < ordered_by_->id) ordered_by_ = change;
      return;
    }
    for (const Value access : accesses) {
      if (access->op != Op::store) continue;
      PlainUpdate& update = updates_.emplace(access, updates.at(access)).first->second;
      // The order of the iterations changes the rounding anyway.
      update.is_exact = true;
      // See `is_float_product`.
      if (update.atomic == AtomicOp::mul && is_float(update.steps[0]->dtype()))
        multiplies_floats_ = true;
    }
  }

  void plan_shared_elements(int buffer, const PlainUpdates& updates) {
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

  // Whether an iteration reads an element that it assigns or counts in, and that another may come
  // to. Lanes would all read it before any of them changes it.
  [[nodiscard]] bool reads_what_others_change(const Values& accesses) const {
    std::set<Value> loads;
    std::ranges::copy_if(accesses, std::inserter(loads, loads.end()),
                         [](Value access) { return access->op == Op::load; });
    for (const auto& [store, update] : updates_) loads.erase(update.steps[0]);
    std::set<Values> read;
    for (const Value load : loads) read.insert(reach_.address(*load));
    return std::ranges::any_of(accesses, [&](Value access) {
      const bool counts = access->op == Op::atomic && access->atomic == AtomicOp::add &&
                          !access->used && is_integer(access->dtype());
      return (access->op == Op::store || counts) && read.contains(reach_.address(*access)) &&
             !reach_.are_own({access}) && !guarded_.contains(access);
    });
  }

  void plan_buffer(int buffer) {
    const Values& accesses = reach_.accesses().to(buffer);
    PlainUpdates updates = finder_.find(buffer);
    plan_shared_elements(buffer, updates);
    // `x[i] = x[j] + 1` updates nothing that another iteration does.
    std::erase_if(updates, [&](const auto& entry) {
      return !entry.second.is_certain && reach_.are_own({entry.first});
    });
    // In a shared array, `pad[t] = pad[t] + pad[t + 1]` is meant to be plain. Only `*=` and `/=`
    // have no other way to be atomic.
    if (kernel_.buffer(buffer).kind == Buffer::Kind::shared) {
      std::erase_if(updates, [](const auto& entry) {
        return !entry.second.is_certain ||
               entry.second.atomic.value_or(AtomicOp::mul) != AtomicOp::mul;
      });
    }
    Values changes = accesses;
    std::erase_if(changes, [&](Value access) {
      return access->op != Op::atomic && !updates.contains(access);
    });
    if (!updates.empty() && !reach_.are_own(changes)) updates_.merge(updates);
    needs_one_lane_ = needs_one_lane_ || reads_what_others_change(accesses);
  }

  const Kernel& kernel_;
  const Graph& graph_;
  Reductions reductions_;
  analysis::Reach reach_;
  analysis::PlainUpdateFinder finder_;
  PlainUpdates updates_;
  GuardedUpdates guarded_;
  const Node* ordered_by_ = nullptr;
  bool multiplies_floats_ = false;
  bool needs_one_lane_ = false;
};

class UpdateProtector : public Rewriter {
 public:
  UpdateProtector(const Kernel& kernel, const Graph& graph, const Plan& plan)
      : Rewriter(graph), kernel_(kernel), updates_(plan.updates()), guarded_(plan.guarded()) {}

 private:
  void rewrite(const Node& node) override {
    if (const auto guarded = guarded_.find(&node); guarded != guarded_.end()) {
      protect(node, guarded->second);
      return;
    }
    const auto update = updates_.find(&node);
    if (update == updates_.end()) {
      copy(node);
      return;
    }
    GraphBuilder& b = builder();
    const auto read_at = LogicalAccess(*update->second.steps[0]).address();
    const auto written_at = LogicalAccess(node).address();
    Value is_update = b.boolean(true);
    for (std::size_t k = 0; !update->second.is_certain && k < read_at.size(); ++k) {
      const Value read = b.cast(mapped(read_at[k]), DType::i64);
      const Value written = b.cast(mapped(written_at[k]), DType::i64);
      is_update = b.binary(Op::bit_and, is_update, b.binary(Op::equal, read, written));
    }
    b.when(b.unary(Op::bit_not, is_update), [&] { copy(node); });
    b.when(is_update, [&] { protect(node, update->second); });
  }

  void protect(const Node& store, const PlainUpdate& update) {
    if (update.atomic && update.is_exact) {
      accumulate(store, update);
    } else if (!update.changes_nothing() || kernel_.buffer(store.buffer()).is_sparse()) {
      swap(store, update);  // even `x[i] = x[i]` activates a cell
    }
  }

  // The stored value may be an old one of the element's own. The test also spares most of the
  // atomics, and leaves a NaN or a zero of the other sign in place, as the program's own test does.
  // An extreme is relaxed: a load that misses it only lets more values through to the atomic.
  void protect(const Node& store, const analysis::GuardedUpdate& update) {
    GraphBuilder& b = builder();
    Value value = mapped(LogicalAccess(store).value());
    const Value old = mapped_element(store).load();
    Value changes = nullptr;
    if (update.to) {
      const Value to = b.constant(value->dtype(), *update.to);
      changes = b.binary(Op::bit_and, same_bits(b, value, to),
                         b.unary(Op::bit_not, same_bits(b, old, to)));
      value = to;
    } else {
      const bool rises = update.atomic == AtomicOp::max;
      changes = b.binary(Op::less, rises ? old : value, rises ? value : old);
    }
    const Attributes attributes{.atomic = update.atomic, .relaxed = !update.to};
    b.when(changes, [&] { append_atomic(store, attributes, {value}); });
  }

  Value append_atomic(const Node& store, const Attributes& attributes, const Values& data) {
    return mapped_element(store).update(attributes, data);
  }

  void accumulate(const Node& store, const PlainUpdate& update) {
    GraphBuilder& b = builder();
    for (std::size_t k = 1; k < update.steps.size(); ++k) {
      const Node& step = *update.steps[k];
      if (step.op == Op::cast) continue;
      b.set_fast_math(step.fast);
      const Value other = step.left() == update.steps[k - 1] ? step.right() : step.left();
      const Value operand = b.cast(mapped(other), update.steps[0]->dtype());
      append_atomic(store, {.atomic = *update.atomic},
                    {step.op == Op::sub ? b.unary(Op::neg, operand) : operand});
    }
  }

  // Computes the steps again until no other thread has changed the element meanwhile.
  void swap(const Node& store, const PlainUpdate& update) {
    GraphBuilder& b = builder();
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

  const Kernel& kernel_;
  const PlainUpdates& updates_;
  const GuardedUpdates& guarded_;
};

bool needs_plan(const Kernel& kernel, const Task& task, Variant variant) {
  if (!task.parallel) return false;
  const analysis::Accesses accesses(kernel, analysis::parallel_loop(*task.graph).regions[0],
                                    variant);
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    const auto multiplies = [&](Value each) { return analysis::is_float_product(kernel, *each); };
    if (mixes_accesses(accesses.to(buffer)) || std::ranges::any_of(accesses.to(buffer), multiplies))
      return true;
  }
  return false;
}

}  // namespace

void protect_updates(Kernel& kernel, Variant variant, Reductions reductions) {
  for (Task& task : kernel.tasks) {
    if (!needs_plan(kernel, task, variant)) continue;
    const Plan plan(kernel, *task.graph, variant, reductions);
    // The threads of a block cannot run one after another, and have barriers to keep their order.
    if (task.threads_per_block == 0) {
      if (const Node* change = plan.ordered_by())
        task.ordered_by = SharedUpdate{change->location, change->buffer()};
      task.in_order = task.ordered_by || plan.multiplies_floats();
      task.lanes_may_collide = plan.needs_one_lane();
    }
    if (!task.in_order && (!plan.updates().empty() || !plan.guarded().empty()))
      task.graph = UpdateProtector(kernel, *task.graph, plan).run();
  }
}

}  // namespace taichi_lite::passes
