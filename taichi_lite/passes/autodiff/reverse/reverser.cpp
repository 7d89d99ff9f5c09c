#include "taichi_lite/passes/autodiff/reverse/reverser.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/derivatives.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

Reverser::Reverser(Kernel& kernel, const Graph& graph, const Shadows& gradients,
                   const NodeMap<bool>& active, Runner runner, bool settles_races,
                   unsigned history_base)
    : Rewriter(graph),
      kernel_(kernel),
      runner_(runner),
      changes_(kernel),
      gradients_(gradients),
      active_(active),
      involved_(graph, false),
      fast_(std::ranges::any_of(graph.nodes, &Node::fast)),
      settles_races_(settles_races),
      history_base_(history_base) {
  find_involved(graph.root);
  for (const auto& [buffer, gradient] : gradients) gradient_buffers_.insert(gradient);
}

std::shared_ptr<const Graph> Reverser::build() {
  // Variables that parallel loops share are gone since the forward launch, so they are rebuilt.
  writes_scratch_ = true;
  rewrite_body(source().root);
  writes_scratch_ = false;
  Adjoints adjoints;
  reverse_body(source().root, adjoints);
  return builder().finish();
}

bool Reverser::find_involved(const Region& region) {
  bool any = false;
  for (const Node* node : region.body) {
    bool involved = active_[node] || is_reversed_deactivation(*node) ||
                    std::ranges::any_of(node->results, [&](Value v) { return active_[v]; }) ||
                    (analysis::changes_memory(*node) && gradients_.contains(node->buffer()));
    for (const Region& nested : node->regions) involved = find_involved(nested) || involved;
    any = (involved_[node] = involved) || any;
  }
  return any;
}

bool Reverser::is_too_large(const Node& access) const {
  const Buffer& buffer = kernel_.buffer(access.buffer());
  return analysis::is_internal(buffer) && buffer.element.count() > largest_variable;
}

std::string Reverser::too_large(const Node& access) const {
  return concatenate("the variable '", kernel_.buffer(access.buffer()).name, "' has more than ",
                     largest_variable,
                     " entries and is indexed at run time or shared by a "
                     "parallel loop; use a field instead");
}

Value Reverser::reload(const Node& access) {
  if (kernel_.buffer(access.buffer()).is_call_stack) {
    return obstacles_.add(builder(), access,
                          "the backward pass needs the course of this recursion, which is gone by "
                          "then; use a ti.ad.Tape, which keeps it");
  }
  if (is_too_large(access)) return obstacles_.add(builder(), access, too_large(access));
  if (const auto reason = why_lost(access)) return obstacles_.add(builder(), access, *reason);
  if (gradient_buffers_.contains(access.buffer())) {
    return obstacles_.add(builder(), access,
                          "the backward pass needs this gradient's value, but changes it too");
  }
  return loads_.emplace_back(&access, mapped_element(access).load()).second;
}

void Reverser::rewrite(const Node& node) {
  if (analysis::is_tree_op(node)) return rewrite_tree_op(node);
  switch (node.op) {
    case Op::parallel:
      open_loop_ = &node;
      copy(node);
      open_loop_ = nullptr;
      return;
    case Op::print:
    case Op::check: return;
    case Op::with_derivative: return replace(&node, mapped(Hint(node).value()));
    case Op::load: return replace(&node, reload(node));
    case Op::random_bits:
      return replace(&node, obstacles_.add(builder(), node,
                                           "the backward pass needs this random number, and cannot "
                                           "draw it again; use a ti.ad.Tape, which keeps it"));
    case Op::store:
    case Op::atomic: break;
    default: return copy(node);
  }
  if (writes_scratch_ && analysis::is_internal(kernel_.buffer(node.buffer()))) {
    const auto reason = open_loop_ != nullptr ? why_lost(*open_loop_) : std::nullopt;
    const Node& value = *LogicalAccess(node).value();
    reason ? copy_with_value(node, obstacles_.add(builder(), value, *reason)) : copy(node);
  }
  if (node.op == Op::store) return;
  replace(&node, obstacles_.add(builder(), node,
                                "the backward pass needs the value that this atomic gave, which is "
                                "gone by then; use a ti.ad.Tape, which keeps it"));
}

void Reverser::enter(const Node& node) {
  builder().set_location(node.location);
  builder().set_fast_math(fast_);
}

void Reverser::gather(Adjoints& adjoints, Value value, Adjoint part) {
  if (!active_[value] || part.value == nullptr) return;
  part.value = builder().cast(part.value, value->dtype());
  const auto [entry, is_first] = adjoints.emplace(value, part);
  if (is_first) return;
  Adjoint& sum = entry->second;
  sum = {builder().binary(Op::add, sum.value, part.value), sum.bypassed && part.bypassed};
}

Reverser::Adjoint Reverser::take(Adjoints& adjoints, Value value) {
  const auto entry = adjoints.extract(value);
  return entry ? entry.mapped() : Adjoint{};
}

void Reverser::reverse_body(const Region& region, Adjoints& adjoints) {
  for (const Node* next : std::views::reverse(region.body)) {
    const Node& node = *next;
    if (!involved_[&node]) continue;
    enter(node);
    if (node.op == Op::branch) {
      reverse_branch(node, adjoints);
    } else if (node.op == Op::loop) {
      reverse_loop(node, adjoints);
    } else if (node.op == Op::parallel) {
      reverse_parallel(node, adjoints);
    } else if (node.op == Op::deactivate) {
      copy(node);
    } else if (analysis::is_access(node)) {
      reverse_access(node, adjoints);
    } else {
      reverse_arithmetic(node, adjoints);
    }
  }
}

// Gives the adjoints of the region's arguments and of the outer values that it uses.
Reverser::Adjoints Reverser::sweep_and_reverse(const Node& owner, const Region& region,
                                               const std::vector<Adjoint>& of_yields) {
  for (const Node* node : region.body) {
    if (node->op == Op::loop && involved_[node]) {
      replace(node->results, record(*node));
    } else if (node->op != Op::exit_if) {
      visit(*node);
    }
  }
  enter(owner);
  Adjoints adjoints;
  for (std::size_t k = 0; k < of_yields.size(); ++k)
    gather(adjoints, region.yields[k], of_yields[k]);
  reverse_body(region, adjoints);
  enter(owner);
  return adjoints;
}

void Reverser::reverse_arithmetic(const Node& node, Adjoints& adjoints) {
  const Adjoint adjoint = take(adjoints, &node);
  if (adjoint.value == nullptr) return;
  const Values operands = mapped(node.operands);
  const bool chooses = node.op == Op::select || info(node.op).derivative == derivative::extremum;
  for (int k = 0; k < std::ssize(operands); ++k) {
    if (!active_[node.operands[k]]) continue;
    Value part = info(node.op).derivative(builder(), {operands, mapped(&node), k}, adjoint.value);
    if (adjoint.bypassed && (node.op == Op::mul || node.op == Op::mul_add)) {
      part = derivative::unless_zero(builder(), adjoint.value, part);
    }
    gather(adjoints, node.operands[k], {part, adjoint.bypassed || chooses});
  }
}

// Of several iterations that write one element, only one gets its gradient.
Value Reverser::consume(const Node& write, Element gradient) {
  gradient.keeps_inactive = kernel_.buffer(gradient.buffer).is_sparse();
  const Value nothing = builder().constant(gradient.dtype, 0);
  if (contended_.contains(write.buffer())) return gradient.update(AtomicOp::exchange, nothing);
  const Value value = gradient.load();
  gradient.store(nothing);
  return value;
}

Value Reverser::consume_if(Value condition, const Node& write, const Element& gradient) {
  return builder().branch(
      condition, [&] { return Values{consume(write, gradient)}; },
      [&] { return Values{zero(LogicalAccess(write).value())}; })[0];
}

Reverser::Adjoint Reverser::reverse_write(const Node& node, const Element& gradient) {
  if (races_ && races_->buffers.contains(node.buffer()))
    return reverse_racing_store(node, gradient);
  if (races_ && races_->second_round) return {};
  const Value value = LogicalAccess(node).value();
  if (node.op == Op::store || node.atomic == AtomicOp::exchange) return {consume(node, gradient)};
  if (node.atomic == AtomicOp::add) return {gradient.load()};
  if (is_float_extremum(node)) {
    const Value wins = builder().binary(Op::equal, mapped(value), reload(node));
    return {consume_if(wins, node, gradient), true};
  }
  if (node.atomic != AtomicOp::mul) refuse(kernel_, node, "ti.atomic_cas has no derivative");
  if (active_[value]) {
    refuse(kernel_, node,
           "the backward pass needs the value that ti.atomic_mul overwrites; use a "
           "ti.ad.Tape, which keeps it");
  }
  gradient.update(AtomicOp::mul, mapped(value));
  return {};
}

void Reverser::reverse_access(const Node& node, Adjoints& adjoints) {
  if (is_too_large(node)) refuse(kernel_, node, too_large(node));
  const Element gradient = gradient_of(node);
  if (node.traits().writes) {
    Adjoint part = reverse_write(node, gradient);
    if (part.value != nullptr && changes_.may_drop(node))
      part = {builder().select(has_gradient(node), part.value, zero(part.value)), true};
    gather(adjoints, LogicalAccess(node).value(), part);
  }
  const Adjoint of_read = take(adjoints, &node);
  if (of_read.value == nullptr) return;
  if (node.op == Op::atomic && contended_.contains(node.buffer())) {
    refuse(kernel_, node, "the value that this atomic gives depends on the order of iterations");
  }
  const auto add = [&] { gradient.update(AtomicOp::add, of_read.value); };
  const Value is_wanted = has_gradient(node);
  is_wanted->is_constant() ? add() : builder().when(is_wanted, add);
}

void Reverser::reverse_branch(const Node& node, Adjoints& adjoints) {
  GraphBuilder& b = builder();
  std::vector<Adjoint> of_results;
  for (const Value result : node.results) of_results.push_back(take(adjoints, result));
  std::array<Adjoints, 2> found;
  std::array<Region, 2> sides;
  std::set<Value, InOrder> outer;
  for (std::size_t side = 0; side < 2; ++side) {
    b.open_region();
    found[side] = sweep_and_reverse(node, node.regions[side], of_results);
    sides[side] = b.close_region();
    for (const auto& [value, adjoint] : found[side]) outer.insert(value);
  }
  for (const Value value : outer) {
    for (std::size_t side = 0; side < 2; ++side) {
      const auto entry = found[side].emplace(value, Adjoint{zero(value), true}).first;
      sides[side].yields.push_back(entry->second.value);
    }
  }
  const Values sums =
      b.branch(mapped(Branch(node).condition()), std::move(sides[0]), std::move(sides[1]));
  for (std::size_t k = 0; const Value value : outer) {
    gather(adjoints, value, {sums[k++], found[0][value].bypassed || found[1][value].bypassed});
  }
}

}  // namespace taichi_lite::passes::autodiff
