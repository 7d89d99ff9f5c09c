#include "taichi_lite/passes/autodiff/spectra/companions.h"

#include <set>
#include <span>
#include <string>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/spectra/factor_flow.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

// Added to each separated version, so that none is zero. No other number notices it.
constexpr double presence = 1e-300;

enum class Version : bool { plain, separated };

std::string refusal(const Kernel& kernel, const Holdings& holdings) {
  std::set<int> loaded;
  walk(kernel.tasks[0].graph->root, [&](const Node& node) {
    if (node.op == Op::load) loaded.insert(node.buffer());
  });
  std::string names;
  for (const auto& [buffer, contents] : holdings) {
    if ((contents & unfollowed) != 0 && loaded.contains(buffer))
      names += concatenate(names.empty() ? "'" : ", '", kernel.buffer(buffer).name, "'");
  }
  return concatenate(
      "cannot differentiate this product of factors from ti.svd or ti.sym_eig at equal singular "
      "values or eigenvalues, since those in ",
      names,
      " are products of vectors, or have passed through Python, PyTorch, a no_grad or "
      "grad_replaced function or an atomic that iterations share; use the factors in the loop that "
      "computes them, or store them "
      "as they are and change them only by assignments in kernels");
}

class Accompanier : public Rewriter {
 public:
  Accompanier(Kernel& kernel, const Graph& graph, const Holdings& holdings,
              const Shadows& companions, int ties)
      : Rewriter(graph),
        kernel_(kernel),
        holdings_(holdings),
        companions_(companions),
        ties_(ties),
        mismatches_(find_mismatches(kernel, holdings)) {}

 private:
  void rewrite(const Node& node) override {
    GraphBuilder& b = builder();
    if (mismatches_[&node]) refuse_ties(node);
    if (analysis::is_access(node) && companions_.contains(node.buffer()))
      return rewrite_access(node);
    copy(node);
    if (node.op != Op::spectral_value || noted_ == mapped(Hint(node).has_ties())) return;
    noted_ = mapped(Hint(node).has_ties());
    b.when(noted_, [&] { ties().update(AtomicOp::bit_or, b.integer(DType::i32, 1)); });
  }

  Element ties() {
    const Value zero = builder().integer(DType::i32, 0);
    return {builder(), ties_, DType::i32, zero, {zero}};
  }

  void refuse_ties(const Node& node) {
    GraphBuilder& b = builder();
    if (checked_ != nullptr && b.is_visible(checked_)) return;
    std::vector<Message>& messages = kernel_.signature.messages;
    messages.push_back({{{refusal(kernel_, holdings_), {}}}, kernel_.locations[node.location]});
    checked_ = ties().load();
    b.check(b.binary(Op::equal, checked_, b.integer(DType::i32, 0)),
            static_cast<int>(messages.size()) - 1);
  }

  Element companion(const Node& access, Version version) {
    GraphBuilder& b = builder();
    const Buffer& buffer = kernel_.buffer(access.buffer());
    Element element = mapped_element(access);
    for (std::size_t axis = 0; axis < buffer.origin.size(); ++axis) {
      Value& index = element.indices[axis];
      if (buffer.origin[axis] == 0) continue;
      index =
          b.binary(Op::sub, b.cast(index, DType::i64), b.integer(DType::i64, buffer.origin[axis]));
    }
    const Value first =
        b.binary(Op::mul, element.component, b.integer(DType::i32, companion_width));
    element.indices.push_back(
        b.binary(Op::add, first, b.integer(DType::i32, static_cast<int>(version))));

    return {b, companions_.at(access.buffer()), DType::f64, b.integer(DType::i32, 0),
            std::move(element.indices)};
  }

  Value as_factor(const Node& access, Value plain) {
    GraphBuilder& b = builder();
    const Value wide = b.cast(plain, DType::f64);
    const Value separated = companion(access, Version::separated).load();
    const Value is_current =
        b.binary(Op::bit_and, b.binary(Op::equal, companion(access, Version::plain).load(), wide),
                 b.binary(Op::not_equal, separated, b.real(DType::f64, 0)));
    const Value best = b.select(is_current, separated, wide);
    if (holdings_.at(access.buffer()) == holds_values)
      return b.arithmetic(Op::spectral_value, plain->dtype(), {plain, best, b.boolean(false)});
    return b.arithmetic(Op::spectral_vector, plain->dtype(), {plain, best});
  }

  void accompany(const Node& write, Value plain, Value factor) {
    GraphBuilder& b = builder();
    const Value constant = b.binary(Op::with_derivative, plain, b.real(plain->dtype(), 0));
    companion(write, Version::plain).store(b.cast(constant, DType::f64));
    companion(write, Version::separated)
        .store(b.binary(Op::add, b.cast(factor, DType::f64), b.real(DType::f64, presence)));
  }

  void rewrite_access(const Node& node) {
    if (node.op != Op::atomic) {
      copy(node);
      if (node.op == Op::load) return replace(&node, as_factor(node, mapped(&node)));
      const Value stored = mapped(LogicalAccess(node).value());
      return accompany(node, stored, stored);
    }
    const Element element = mapped_element(node);
    const Value old = as_factor(node, element.load());
    copy(node);
    replace(&node, old);
    const Values data = mapped(LogicalAccess(node).data());
    accompany(node, element.load(), apply_atomic(builder(), node.atomic, old, data));
  }

  Kernel& kernel_;
  const Holdings& holdings_;
  const Shadows& companions_;
  int ties_;
  NodeMap<bool> mismatches_;
  Value noted_ = nullptr;    // the last condition under which `ties_` is set
  Value checked_ = nullptr;  // the last load of it
};

}  // namespace

std::vector<int> add_companions(Kernel& traced, const Holdings& holdings, Differentiation mode) {
  expose_values(traced);
  std::vector<int> added = {add_array(traced, "ties", DType::i32)};
  Shadows companions;
  std::set<int> receivers;
  bool is_narrow = false;
  for (const auto& [number, contents] : holdings) {
    if ((contents & unfollowed) != 0) continue;
    const Buffer buffer = traced.buffer(number);
    added.push_back(add_array(traced, buffer.name, DType::f64, buffer.rank + 1));
    receivers.insert(companions[number] = added.back());
    is_narrow = is_narrow || buffer.dtype != DType::f64;
  }
  const std::shared_ptr<const Graph> graph = traced.tasks[0].graph;
  traced.tasks[0].graph = Accompanier(traced, *graph, holdings, companions, added[0]).run();
  separate_spectra_into(traced, receivers, mode, is_narrow);
  mark_written_parameters(traced);
  return added;
}

}  // namespace taichi_lite::passes::autodiff
