#include "taichi_lite/passes/autodiff/forward_mode.h"

#include <set>
#include <span>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/activity.h"
#include "taichi_lite/passes/autodiff/contention.h"
#include "taichi_lite/passes/autodiff/drop_unread_writes.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/obstacles.h"
#include "taichi_lite/passes/autodiff/prepare/stop_gradients.h"
#include "taichi_lite/passes/autodiff/sparse/active_cells.h"
#include "taichi_lite/passes/autodiff/sparse/tree_changes.h"
#include "taichi_lite/passes/autodiff/spectra/separate_spectra.h"
#include "taichi_lite/passes/normalize/privatize_variables.h"
#include "taichi_lite/passes/normalize/promote_variables.h"
#include "taichi_lite/passes/normalize/structure_exits.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// A value and its derivative cannot be updated by one atomic. So a loop whose iterations contend
// for a minimum or maximum runs twice: first a preview that only finds the extrema, then the loop
// itself, in which an operand that equals the extremum stores its derivative.
class TangentPropagator : public Rewriter {
 public:
  TangentPropagator(Kernel& kernel, const Graph& graph, const Shadows& duals,
                    const NodeMap<bool>& active)
      : Rewriter(graph),
        kernel_(kernel),
        duals_(duals),
        active_(active),
        changes_(kernel),
        tangents_(graph, nullptr) {}

  [[nodiscard]] const Obstacles& obstacles() const { return obstacles_; }

 private:
  Value tangent(Value value) {
    return tangents_[value] != nullptr ? tangents_[value] : builder().constant(value->dtype(), 0);
  }

  // The values, then the tangents of those that go to an active receiver.
  Values with_tangents(std::span<const Value> values, const Values& receivers) {
    Values all = mapped(values);
    for (std::size_t k = 0; k < receivers.size(); ++k) {
      if (active_[receivers[k]]) all.push_back(tangent(values[k]));
    }
    return all;
  }

  void receive(const Values& receivers, const Values& all) {
    replace(receivers, all);
    for (std::size_t next = receivers.size(); const Value receiver : receivers) {
      if (active_[receiver]) tangents_[receiver] = all[next++];
    }
  }

  // The tangent of an arithmetic op. A null tangent is zero.
  Value chain(Op op, const Values& operands, Value result, const Values& tangents) {
    GraphBuilder& b = builder();
    Value sum = nullptr;
    for (int k = 0; k < std::ssize(operands); ++k) {
      if (tangents[k] == nullptr) continue;
      const Value part = info(op).derivative(b, {operands, result, k}, tangents[k]);
      if (part != nullptr) sum = sum == nullptr ? part : b.binary(Op::add, sum, part);
    }
    return sum == nullptr ? nullptr : b.cast(sum, result->dtype());
  }

  void rewrite(const Node& node) override {
    if (previewed_ != nullptr) return preview(node);
    if (analysis::is_access(node) && duals_.contains(node.buffer())) return rewrite_access(node);
    switch (node.op) {
      case Op::branch: return rewrite_branch(node);
      case Op::loop: return rewrite_loop(node);
      case Op::parallel: return rewrite_parallel(node);
      case Op::exit_if:
        return builder().exit_if(mapped(Exit(node).condition()),
                                 with_tangents(Exit(node).results(), loop_->results));
      default: copy(node);
    }
    if (!active_[&node]) return;
    Values tangents;
    for (const Value operand : node.operands) tangents.push_back(tangents_[operand]);
    tangents_[&node] = chain(node.op, mapped(node.operands), mapped(&node), tangents);
  }

  void rewrite_branch(const Node& node) {
    const auto side = [&](std::size_t k) {
      rewrite_body(node.regions[k]);
      return with_tangents(node.regions[k].yields, node.results);
    };
    receive(node.results, builder().branch(
                              mapped(Branch(node).condition()), [&] { return side(0); },
                              [&] { return side(1); }));
  }

  void rewrite_loop(const Node& node) {
    const Region& body = node.regions[0];
    const Node* outer = std::exchange(loop_, &node);
    receive(node.results, builder().loop(with_tangents(Loop(node).initial(), body.arguments),
                                         [&](const Values& carried) {
                                           receive(body.arguments, carried);
                                           rewrite_body(body);
                                           return with_tangents(body.yields, body.arguments);
                                         }));
    loop_ = outer;
  }

  [[nodiscard]] bool is_contest(const Node& node) const {
    return is_float_extremum(node) && duals_.contains(node.buffer()) &&
           contended_.contains(node.buffer());
  }

  void check_contest(const Node& contest, const analysis::Accesses& accesses) const {
    for (const Value other : accesses.to(contest.buffer())) {
      if (is_float_extremum(*other) && !other->used) continue;
      if (differ_in_a_constant(LogicalAccess(contest).address(), LogicalAccess(*other).address()))
        continue;
      refuse(kernel_, *other,
             "this uses an element while the loop's iterations contend for its minimum or maximum");
    }
  }

  // The preview's atomics activate cells, which the loop itself must not notice.
  void check_preview(const Node& loop, const Node& contest) const {
    const auto check = [&](const Node& node) {
      const Node* change =
          asks_what_is_active(kernel_, node) ? changes_.change_in(loop, node) : nullptr;
      if (change == nullptr && node.op != Op::deactivate) return;
      refuse(kernel_, contest,
             "the loop contends for this minimum or maximum while it changes which sparse cells "
             "are active; split the loop in two, or use a ti.ad.Tape");
    };
    check(loop);
    walk(loop.regions[0], check);
  }

  void rewrite_parallel(const Node& node) {
    contended_ = contended_buffers(kernel_, source(), node);
    const analysis::Accesses accesses(kernel_, node.regions[0], {});
    walk(node.regions[0], [&](const Node& inner) {
      if (!is_contest(inner)) return;
      check_contest(inner, accesses);
      check_preview(node, inner);
      previewed_ = &accesses;
    });
    if (previewed_ != nullptr) copy(node);
    previewed_ = nullptr;
    copy(node);
    contended_.clear();
  }

  void preview(const Node& node) {
    if (node.op == Op::print || node.op == Op::check || node.op == Op::activate) return;
    if (node.op == Op::append) {
      return replace(&node, obstacles_.add(builder(), node,
                                           "an atomic minimum or maximum depends on this append; "
                                           "split the loop in two"));
    }
    if (!analysis::is_access(node) || is_contest(node) || previewed_->is_read_only(node.buffer()) ||
        kernel_.buffer(node.buffer()).kind == Buffer::Kind::local) {
      return copy(node);
    }
    if (node.op == Op::store) return;
    replace(&node, obstacles_.add(builder(), node,
                                  "an atomic minimum or maximum depends on this value, which the "
                                  "same loop may change; split the loop in two"));
  }

  void rewrite_access(const Node& node) {
    GraphBuilder& b = builder();
    const Element element = mapped_element(node);
    const Element dual = element.in(duals_.at(node.buffer()));
    if (is_contest(node)) {
      const Value data = LogicalAccess(node).value();
      const Value extremum = element.load();
      b.when(b.binary(Op::equal, mapped(data), extremum), [&] { dual.store(tangent(data)); });
      return follow_dropped_write(node, element, dual);
    }
    copy(node);
    if (node.op == Op::load) {
      tangents_[&node] = dual.load();
    } else if (node.op == Op::store) {
      dual.store(tangent(LogicalAccess(node).value()));
    } else {
      update_dual(node, dual);
    }
    if (node.op != Op::load) follow_dropped_write(node, element, dual);
  }

  // A dual with cells of its own has taken the write even where the field has dropped it.
  void follow_dropped_write(const Node& write, const Element& element, const Element& dual) {
    if (!changes_.may_drop(write) || share_cells(kernel_, element.buffer, dual.buffer)) return;
    GraphBuilder& b = builder();
    b.when(b.unary(Op::bit_not, is_active(kernel_, element)),
           [&] { dual.store(b.constant(dual.dtype, 0)); });
  }

  void update_dual(const Node& atomic, const Element& dual) {
    const Value data = LogicalAccess(atomic).value();
    const bool is_read = atomic.used && active_[&atomic];
    const bool contended = contended_.contains(atomic.buffer());
    if (atomic.atomic == AtomicOp::compare_exchange) {
      refuse(kernel_, atomic, "ti.atomic_cas has no derivative");
    }
    if (!is_read && atomic.atomic == AtomicOp::add) {
      if (tangents_[data] != nullptr) dual.update(AtomicOp::add, tangents_[data]);
    } else if (!is_read && atomic.atomic == AtomicOp::mul && tangents_[data] == nullptr) {
      dual.update(AtomicOp::mul, mapped(data));
    } else if (contended) {
      refuse(kernel_, atomic,
             "the derivative of this atomic needs its old value, which other iterations change");
    } else if (const auto reduction = reduction_of(atomic.atomic)) {
      const Op op = combining_op(*reduction);
      const Values operands = {mapped(&atomic), mapped(data)};
      tangents_[&atomic] = dual.load();
      dual.store(chain(op, operands, builder().binary(op, mapped(&atomic), mapped(data)),
                       {tangents_[&atomic], tangents_[data]}));
    } else {
      tangents_[&atomic] = dual.update(AtomicOp::exchange, tangent(data));
    }
  }

  Kernel& kernel_;
  const Shadows& duals_;
  const NodeMap<bool>& active_;
  TreeChanges changes_;
  NodeMap<Value> tangents_;
  const Node* loop_ = nullptr;                     // the innermost serial one
  std::set<int> contended_;                        // by the open parallel loop
  const analysis::Accesses* previewed_ = nullptr;  // of that loop, during its preview
  Obstacles obstacles_;
};

}  // namespace

Kernel forward_mode(Kernel traced, Shadows duals) {
  stop_gradients(traced);
  structure_exits(traced);
  privatize_variables(traced);
  promote_variables(traced);
  separate_spectra(traced, duals, Differentiation::forward);
  const NodeMap<bool> active = find_active_values(traced, duals, "dual");
  Task& task = traced.tasks[0];
  TangentPropagator tangents(traced, *task.graph, duals, active);
  const std::shared_ptr<const Graph> whole = tangents.run();
  task.graph = drop_unread_writes(traced, *whole).graph;
  tangents.obstacles().check(traced, *task.graph);
  traced.signature.name += "_dual";
  mark_written_parameters(traced);
  return traced;
}

}  // namespace taichi_lite::passes::autodiff
