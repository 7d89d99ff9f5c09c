#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/data_flow.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/derivatives.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/accesses.h"
#include "taichi_lite/passes/autodiff/activity.h"
#include "taichi_lite/passes/autodiff/drop_unread_writes.h"
#include "taichi_lite/passes/autodiff/extrema.h"
#include "taichi_lite/passes/autodiff/loop_shape.h"
#include "taichi_lite/passes/autodiff/obstacles.h"
#include "taichi_lite/passes/autodiff/prepare/prepare.h"
#include "taichi_lite/passes/autodiff/reverse/loop_history.h"
#include "taichi_lite/passes/autodiff/reverse/racing_stores.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

struct Adjoint {
  Value value = nullptr;
  // It may be zero because control passed the value by. The value itself may then be infinite or
  // NaN, which must not reach a gradient.
  bool bypassed = false;
};

struct InOrder {
  bool operator()(Value left, Value right) const { return left->id < right->id; }
};

// What has been gathered so far for values of the source.
using Adjoints = std::map<Value, Adjoint, InOrder>;

// A serial loop as the forward sweep left it.
struct Recording {
  LoopHistory history;
  Value count;
};

// The state of the two rounds that racing_stores.h describes.
struct Races {
  std::set<int> buffers;
  Element deferred;  // whether any store has waited for the second round
  bool second_round = false;
};

// `rewrite` computes the source's values again. The `reverse` functions build the adjoints.
class Reverser : public Rewriter {
 public:
  Reverser(Kernel& kernel, const Graph& graph, const Shadows& gradients,
           const NodeMap<bool>& active, bool settles_races)
      : Rewriter(graph),
        kernel_(kernel),
        gradients_(gradients),
        active_(active),
        involved_(graph, false),
        fast_(std::ranges::any_of(graph.nodes, &Node::fast)),
        settles_races_(settles_races) {
    find_involved(graph.root);
    for (const auto& [buffer, gradient] : gradients) gradient_buffers_.insert(gradient);
  }

  std::shared_ptr<const Graph> build() {
    // Variables that parallel loops share are gone since the forward launch, so they are rebuilt.
    writes_scratch_ = true;
    rewrite_body(source().root);
    writes_scratch_ = false;
    Adjoints adjoints;
    reverse_body(source().root, adjoints);
    return builder().finish();
  }

  [[nodiscard]] bool met_races() const { return met_races_; }
  [[nodiscard]] const Obstacles& obstacles() const { return obstacles_; }
  // Each access of the source that is read again, with a load that does so.
  [[nodiscard]] const std::vector<std::pair<Value, Value>>& loads() const { return loads_; }

 private:
  bool find_involved(const Region& region) {
    bool any = false;
    for (const Node* node : region.body) {
      bool involved = active_[node] ||
                      std::ranges::any_of(node->results, [&](Value v) { return active_[v]; }) ||
                      (analysis::changes_memory(*node) && gradients_.contains(node->target));
      for (const Region& nested : node->regions) involved = find_involved(nested) || involved;
      any = (involved_[node] = involved) || any;
    }
    return any;
  }

  [[nodiscard]] bool is_too_large(const Node& access) const {
    const Buffer& buffer = kernel_.buffer(access.target);
    return analysis::is_internal(buffer) && buffer.element.count() > largest_variable;
  }

  [[nodiscard]] std::string too_large(const Node& access) const {
    return concatenate("the variable '", kernel_.buffer(access.target).name, "' has more than ",
                       largest_variable,
                       " entries and is indexed at run time or shared by a "
                       "parallel loop; use a field instead");
  }

  Element element(const Node& access, int buffer) {
    return {builder(), buffer, kernel_.buffer(buffer).dtype, mapped(address_of(kernel_, access))};
  }

  Value reload(const Node& access) {
    if (is_too_large(access)) return obstacles_.add(builder(), access, too_large(access));
    if (gradient_buffers_.contains(access.target)) {
      return obstacles_.add(builder(), access,
                            "the backward pass needs this gradient's value, but changes it too");
    }
    return loads_.emplace_back(&access, element(access, access.target).load()).second;
  }

  void rewrite(const Node& node) override {
    switch (node.op) {
      case Op::print:
      case Op::check: return;
      case Op::with_derivative: return replace(&node, mapped(node.operands[0]));
      case Op::load: return replace(&node, reload(node));
      case Op::random_bits:
        return replace(&node,
                       obstacles_.add(builder(), node,
                                      "the backward pass needs this random number, and cannot "
                                      "draw it again; use a ti.ad.Tape, which keeps it"));
      case Op::store:
      case Op::atomic: break;
      default: return copy(node);
    }
    if (writes_scratch_ && analysis::is_internal(kernel_.buffer(node.target))) copy(node);
    if (node.op == Op::store) return;
    replace(&node,
            obstacles_.add(builder(), node,
                           "the backward pass needs the value that this atomic gave, which is "
                           "gone by then; use a ti.ad.Tape, which keeps it"));
  }

  void enter(const Node& node) {
    builder().set_location(node.location);
    builder().set_fast_math(fast_);
  }

  Value zero(Value like) { return builder().constant(like->dtype(), 0); }

  void gather(Adjoints& adjoints, Value value, Adjoint part) {
    if (!active_[value] || part.value == nullptr) return;
    part.value = builder().cast(part.value, value->dtype());
    const auto [entry, is_first] = adjoints.emplace(value, part);
    if (is_first) return;
    Adjoint& sum = entry->second;
    sum = {builder().binary(Op::add, sum.value, part.value), sum.bypassed && part.bypassed};
  }

  static Adjoint take(Adjoints& adjoints, Value value) {
    const auto entry = adjoints.extract(value);
    return entry ? entry.mapped() : Adjoint{};
  }

  void reverse_body(const Region& region, Adjoints& adjoints) {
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
      } else if (analysis::is_access(node)) {
        reverse_access(node, adjoints);
      } else {
        reverse_arithmetic(node, adjoints);
      }
    }
  }

  // Gives the adjoints of the region's arguments and of the outer values that it uses.
  Adjoints sweep_and_reverse(const Node& owner, const Region& region,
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

  void reverse_arithmetic(const Node& node, Adjoints& adjoints) {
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
  Value consume(const Node& write, const Element& gradient) {
    const Value nothing = builder().constant(gradient.dtype, 0);
    if (contended_.contains(write.target)) return gradient.update(AtomicOp::exchange, nothing);
    const Value value = gradient.load();
    gradient.store(nothing);
    return value;
  }

  Value consume_if(Value condition, const Node& write, const Element& gradient) {
    return builder().branch(
        condition, [&] { return Values{consume(write, gradient)}; },
        [&] { return Values{zero(write.operands.back())}; })[0];
  }

  Adjoint reverse_racing_store(const Node& store, const Element& gradient) {
    Builder& b = builder();
    const Value stayed = is_same_but_for_rounding(b, mapped(store.operands.back()), reload(store));
    const Value waits = b.unary(Op::bit_not, stayed);
    if (!races_->second_round) races_->deferred.update(AtomicOp::bit_or, b.cast(waits, DType::i32));
    return {consume_if(races_->second_round ? waits : stayed, store, gradient), true};
  }

  Adjoint reverse_write(const Node& node, const Element& gradient) {
    if (races_ && races_->buffers.contains(node.target))
      return reverse_racing_store(node, gradient);
    if (races_ && races_->second_round) return {};
    const Value value = node.operands.back();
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

  void reverse_access(const Node& node, Adjoints& adjoints) {
    if (is_too_large(node)) refuse(kernel_, node, too_large(node));
    const Element gradient = element(node, gradients_.at(node.target));
    if (node.op != Op::load) gather(adjoints, node.operands.back(), reverse_write(node, gradient));
    const Adjoint of_read = take(adjoints, &node);
    if (of_read.value == nullptr) return;
    if (node.op == Op::atomic && contended_.contains(node.target)) {
      refuse(kernel_, node, "the value that this atomic gives depends on the order of iterations");
    }
    gradient.update(AtomicOp::add, of_read.value);
  }

  void reverse_branch(const Node& node, Adjoints& adjoints) {
    Builder& b = builder();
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
        b.branch(mapped(node.operands[0]), std::move(sides[0]), std::move(sides[1]));
    for (std::size_t k = 0; const Value value : outer) {
      gather(adjoints, value, {sums[k++], found[0][value].bypassed || found[1][value].bypassed});
    }
  }

  void reverse_parallel(const Node& node, Adjoints& adjoints) {
    Builder& b = builder();
    if (!kernel_.hints[node.target].in_order)
      contended_ = contended_buffers(kernel_, source(), node);
    if (std::set<int> racing = racing_buffers(kernel_, source(), node, gradients_);
        !racing.empty()) {
      met_races_ = true;
      if (settles_races_) {
        const int flag = add_scratch_buffer(kernel_, "deferred stores", DType::i32, 1);
        races_.emplace(Races{std::move(racing), {b, flag, DType::i32, {b.integer(DType::i32, 0)}}});
      }
    }
    Values bounds = mapped(node.operands);
    reverse_iterations(node, bounds, adjoints);
    if (races_) {
      races_->second_round = true;
      bounds[1] = b.select(b.cast(races_->deferred.load(), DType::u1), bounds[1], bounds[0]);
      reverse_iterations(node, bounds, adjoints);
    }
    races_.reset();
    contended_.clear();
  }

  void reverse_iterations(const Node& node, const Values& bounds, Adjoints& adjoints) {
    Builder& b = builder();
    const Region& body = node.regions[0];
    b.open_region();
    for (const Value index : body.arguments) replace(index, b.add_region_argument(index->type));
    std::vector<std::pair<Value, Element>> sums;
    for (const auto& [value, adjoint] : sweep_and_reverse(node, body, {})) {
      const int buffer = add_scratch_buffer(kernel_, "a variable's gradient", value->dtype(), 1);
      sums.emplace_back(value, Element{b, buffer, value->dtype(), {b.integer(DType::i32, 0)}});
      sums.back().second.update(AtomicOp::add, adjoint.value);
    }
    std::vector<Region> regions = {b.close_region()};
    // If the loop turns out to need its order, its gradient needs the opposite one.
    Attributes backwards = node;
    backwards.immediate = ~node.immediate;
    b.append(Op::parallel, {}, bounds, backwards, std::move(regions));
    for (const auto& [value, sum] : sums) gather(adjoints, value, {sum.load(), true});
  }

  // The number of iterations of a loop over a range, or null.
  Value count_of(const Node& loop, const LoopShape& shape) {
    const auto range = shape.unit_range();
    if (!range) return nullptr;
    Builder& b = builder();
    Value low = mapped(loop.operands[range->counter]);
    Value high = mapped(range->end);
    if (!range->rises) std::swap(low, high);
    const Value count = b.binary(Op::sub, b.binary(Op::max, low, high), low);
    return b.cast(count, unsigned_integer(bit_width(count->dtype())));
  }

  // Those of the values for a loop's arguments that belong in its history. Counters do not.
  static Values state_among(const LoopShape& shape, const Values& values) {
    Values state;
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (shape.step(k) == nullptr) state.push_back(values[k]);
    }
    return state;
  }

  void set_arguments(const Node& loop, const LoopShape& shape, Value iteration,
                     const Values& state) {
    Builder& b = builder();
    auto next = state.begin();
    for (std::size_t k = 0; const Value argument : loop.regions[0].arguments) {
      const Value first = mapped(loop.operands[k]);
      const Value step = shape.step(k++);
      if (step == nullptr) {
        replace(argument, *next++);
        continue;
      }
      const Value distance = b.binary(Op::mul, b.cast(iteration, step->dtype()), mapped(step));
      replace(argument, b.binary(Op::add, first, distance));
    }
  }

  // Runs the loop forward, saving its history. Gives its results.
  Values record(const Node& loop) {
    Builder& b = builder();
    enter(loop);
    const LoopShape shape(loop);
    const Region& body = loop.regions[0];
    const Value known = count_of(loop, shape);
    std::vector<DType> types;
    for (const Value value : state_among(shape, body.arguments)) types.push_back(value->dtype());
    LoopHistory history(kernel_, types, known != nullptr ? known->integer() : std::nullopt);
    Values initial = mapped(loop.operands);
    initial.push_back(b.integer(known != nullptr ? known->dtype() : DType::u64, 0));
    const Values results = b.loop(std::move(initial), [&](const Values& carried) {
      const Value iteration = carried.back();
      replace(body.arguments, carried);
      for (const Node* node : body.body) {
        if (node != shape.exit()) {
          visit(*node);
          continue;
        }
        Values given = mapped(std::span(node->operands).subspan(1));
        given.push_back(iteration);
        enter(loop);
        b.exit_if(mapped(node->operands[0]), std::move(given));
        history.save(b, iteration, state_among(shape, mapped(body.arguments)));
      }
      Values next = mapped(body.yields);
      next.push_back(b.binary(Op::add, iteration, b.integer(iteration->dtype(), 1)));
      return next;
    });
    recordings_.insert_or_assign(
        &loop, Recording{std::move(history), known != nullptr ? known : results.back()});
    return results;
  }

  // Builds the backward pass of one iteration.
  Adjoints reverse_iteration(const Node& loop, const LoopShape& shape, Value iteration,
                             const std::vector<Adjoint>& of_yields) {
    const Region& body = loop.regions[0];
    const auto advance = [&](Value earlier, const Values& state) {
      set_arguments(loop, shape, earlier, state);
      for (const Node* node : body.body) {
        if (node != shape.exit()) visit(*node);
      }
      enter(loop);
      return state_among(shape, mapped(body.yields));
    };
    const auto& [history, count] = recordings_.at(&loop);
    set_arguments(loop, shape, iteration, history.recall(builder(), iteration, count, advance));
    return sweep_and_reverse(loop, body, of_yields);
  }

  // The new loop carries the iterations left, the adjoints of the arguments, and then the sums for
  // outer values, which are known only once its body is built.
  void reverse_loop(const Node& loop, Adjoints& adjoints) {
    Builder& b = builder();
    // Local memory does not outlast a task, so an outermost loop is recorded only now.
    if (!recordings_.contains(&loop)) record(loop);
    enter(loop);
    const LoopShape shape(loop);
    const Values& arguments = loop.regions[0].arguments;
    for (std::size_t k = 0; k < loop.results.size(); ++k) {
      gather(adjoints, shape.exit()->operands[k + 1], take(adjoints, loop.results[k]));
    }
    Values initial = {recordings_.at(&loop).count};
    b.open_region();
    const Value left = b.add_region_argument(initial[0]->type);
    const Value done = b.binary(Op::equal, left, zero(left));
    Values next = {b.binary(Op::sub, left, b.integer(left->dtype(), 1))};
    Values carried;
    Values receivers;
    const auto carry = [&](Value receiver, Value start) {
      initial.push_back(start != nullptr ? start : zero(receiver));
      receivers.push_back(receiver);
      return carried.emplace_back(b.add_region_argument(receiver->type));
    };
    std::vector<Adjoint> of_yields(arguments.size());
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      if (!active_[arguments[k]]) continue;
      const Adjoint last = take(adjoints, arguments[k]);
      of_yields[k] = {carry(loop.operands[k], last.value), last.value == nullptr || last.bypassed};
    }
    Adjoints found = reverse_iteration(loop, shape, next[0], of_yields);
    for (const Value argument : arguments) {
      if (!active_[argument]) continue;
      const Value adjoint = take(found, argument).value;
      next.push_back(adjoint != nullptr ? adjoint : zero(argument));
    }
    for (const auto& [value, adjoint] : found) {
      next.push_back(b.binary(Op::add, carry(value, nullptr), adjoint.value));
    }
    b.exit_if(done, carried);
    Region region = b.close_region(std::move(next));
    // The exit belongs right after its condition.
    std::rotate(region.body.begin() + 1, region.body.end() - 1, region.body.end());
    const Values sums = b.loop(std::move(initial), std::move(region));
    for (std::size_t k = 0; k < sums.size(); ++k) gather(adjoints, receivers[k], {sums[k], true});
  }

  Kernel& kernel_;
  const Shadows& gradients_;
  std::set<int> gradient_buffers_;
  const NodeMap<bool>& active_;
  NodeMap<bool> involved_;  // the nodes that have a part in the backward pass
  bool fast_;
  bool settles_races_;
  bool met_races_ = false;
  bool writes_scratch_ = false;
  std::set<int> contended_;  // by the open parallel loop
  std::optional<Races> races_;
  std::map<const Node*, Recording> recordings_;
  Obstacles obstacles_;
  std::vector<std::pair<Value, Value>> loads_;
};

}  // namespace

BackwardPass build_backward_pass(const Kernel& prepared, Shadows gradients) {
  const Graph& graph = *prepared.tasks[0].graph;
  Kernel kernel = prepared;
  NodeMap<bool> active = find_active_values(kernel, gradients, "grad");
  Reverser plain(kernel, graph, gradients, active, false);
  const std::shared_ptr<const Graph> whole = plain.build();
  const Remainder remainder = drop_unread_writes(kernel, *whole);
  plain.obstacles().check(kernel, *remainder.graph);
  NodeMap<bool> needed(graph);
  for (const auto& [access, load] : plain.loads()) {
    needed[access] = needed[access] || remainder.loaded[load];
  }
  kernel.tasks[0].graph = remainder.graph;
  NodeMap<bool> read = needed;
  // Telling racing stores apart takes more values. It copes if they are stale, so they do not count
  // as needed, and it is left out if they cannot be computed.
  if (plain.met_races()) {
    Reverser careful(kernel, graph, gradients, active, true);
    const std::shared_ptr<const Graph> in_rounds = careful.build();
    const Remainder better = drop_unread_writes(kernel, *in_rounds);
    if (Obstacles::are_absent(*better.graph)) {
      kernel.tasks[0].graph = better.graph;
      for (const auto& [access, load] : careful.loads()) {
        read[access] = read[access] || better.loaded[load];
      }
    }
  }
  Signature& signature = kernel.signature;
  signature.name += "_grad";
  signature.results.clear();
  signature.result_slots = 0;
  signature.messages.clear();
  signature.uses_random = false;
  mark_written_parameters(kernel);
  return {std::move(kernel), std::move(active), std::move(needed), std::move(read)};
}

}  // namespace taichi_lite::passes::autodiff
