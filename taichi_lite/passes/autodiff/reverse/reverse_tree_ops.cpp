// The backward pass of code that uses sparse trees. It activates no cell of a field, and appends to
// no list. A gradient that shares its field's cells is dropped where those are inactive.
//
// A deactivation sets values to zero, so its adjoint sets their gradients to zero. A tape mostly
// does that between launches. Only where one launch also uses the tree does the order matter:
//
//   for i in x:                          for i in the logged cells:
//       y[i] = x[i] ** 2          =>         deactivate(cells, i)  # zeroes x.grad[i]
//       deactivate(cells, i)                 x.grad[i] += 2 * log[i] * y.grad[i]  # activates
//
// That leaves the tree in a state of no use, which the tape replaces.
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/passes/autodiff/reverse/reverser.h"
#include "taichi_lite/passes/autodiff/sparse/active_cells.h"

namespace taichi_lite::passes::autodiff {

using namespace ir;

// Why the backward pass cannot repeat a read, a question about a tree or a struct-for.
std::optional<std::string> Reverser::why_lost(const Node& node) const {
  if (runner_ == Runner::tape) return std::nullopt;
  if (analysis::is_access(node)) {
    const Node* change = changes_.deactivation_after(node);
    if (change == nullptr) return std::nullopt;
    return concatenate("line ", kernel_.locations[change->location].line, " deactivates cells of '",
                       kernel_.buffer(node.buffer()).name,
                       "', which the backward pass needs; use a ti.ad.Tape, which keeps them");
  }
  const Node* change = asks_what_is_active(kernel_, node) ? changes_.change_after(node) : nullptr;
  if (change == nullptr) return std::nullopt;
  return concatenate("the backward pass needs to know which cells were active here, and line ",
                     kernel_.locations[change->location].line,
                     " may change that; use a ti.ad.Tape, which keeps it");
}

void Reverser::rewrite_tree_op(const Node& node) {
  GraphBuilder& b = builder();
  if (node.op == Op::activate || node.op == Op::deactivate) return;
  if (node.op != Op::append) {
    const auto reason = why_lost(node);
    return reason ? replace(&node, obstacles_.add(b, node, *reason)) : copy(node);
  }
  // A tape has the index in its log. This value only shows `validate` what depends on it.
  if (runner_ == Runner::tape)
    return replace(&node, b.append(Op::length, node.type, mapped(node.operands), node));
  replace(&node, obstacles_.add(b, node,
                                "the backward pass needs the index that this append gave, which "
                                "is gone by then; use a ti.ad.Tape, which keeps it"));
}

bool Reverser::is_reversed_deactivation(const Node& node) const {
  return runner_ == Runner::tape && node.op == Op::deactivate &&
         changes_.refills(kernel_.tree_node_of(node).tree);
}

void Reverser::check_struct_for(const Node& loop) const {
  if (const auto reason = why_lost(loop)) refuse(kernel_, loop, *reason);
  if (runner_ == Runner::user && needs_opposite_order(kernel_, loop, gradients_)) {
    refuse(kernel_, loop,
           "the iterations of this loop over a sparse field depend on their order; use a "
           "ti.ad.Tape, which keeps that");
  }
}

Element Reverser::gradient_of(const Node& access) {
  if (const auto reason = why_lost(access)) refuse(kernel_, access, *reason);
  Element gradient = mapped_element(access).in(gradients_.at(access.buffer()));
  gradient.dtype = kernel_.buffer(gradient.buffer).dtype;
  const Buffer& field = kernel_.buffer(access.buffer());
  const bool is_refilled = runner_ == Runner::tape && changes_.deactivates(field);
  gradient.keeps_inactive =
      field.is_sparse() && !is_refilled && share_cells(kernel_, access.buffer(), gradient.buffer);
  return gradient;
}

// Only a gradient with cells of its own has to ask whether the field's cell is active.
Value Reverser::has_gradient(const Node& access) {
  if (share_cells(kernel_, access.buffer(), gradients_.at(access.buffer())))
    return builder().boolean(true);
  return is_active(kernel_, mapped_element(access));
}

}  // namespace taichi_lite::passes::autodiff
