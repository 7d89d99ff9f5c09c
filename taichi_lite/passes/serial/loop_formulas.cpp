#include "taichi_lite/passes/serial/loop_formulas.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "taichi_lite/analysis/inductions.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Stream = LoopFormulas::Stream;

class FormulaFinder {
 public:
  FormulaFinder(const Kernel& kernel, const Node& loop, Variant variant)
      : kernel_(kernel),
        loop_(loop),
        accesses_(kernel, loop_.body(), variant),
        inductions_(loop, &accesses_),
        b_(found_->builder) {}

  std::unique_ptr<LoopFormulas> run() {
    for (const Value carried : loop_.carried()) {
      found_->carried.push_back({formulas_[carried] = add_input(carried->dtype()), carried});
      found_->steps.push_back(inductions_.step_of(carried));
    }
    if (!add_region(loop_.body(), b_.boolean(true)) || found_->ends == nullptr) return nullptr;
    // Formulas cannot show that another read may see an element between a store and its undoing.
    const auto is_restored = [&](const Stream& stream) {
      return stored_.contains(stream.before) && !stream.is_written();
    };
    if (std::ranges::any_of(found_->streams, is_restored)) return nullptr;
    for (const Value next : loop_.next()) found_->next.push_back(formula(next));
    return std::move(found_);
  }

 private:
  Value add_input(DType type) { return b_.argument(type, inputs_++); }

  Value formula(Value value) {
    if (value->is_constant()) return b_.constant(value->dtype(), value->bits());
    Value& known = formulas_[value];
    if (known == nullptr) found_->invariants.push_back({known = add_input(value->dtype()), value});
    return known;
  }

  bool add_region(const Region& region, Value guard) {
    return std::ranges::all_of(region.body, [&](Value node) { return add_node(*node, guard); });
  }

  bool add_node(const Node& node, Value guard) {
    // What `expand_math` has left becomes a call, and `use_reciprocals` expects one lane here.
    const bool is_costly = node.traits().math_function || (node.fast && node.traits().divides);
    if (is_costly && is_float(node.dtype())) return false;
    if (node.is_movable()) {
      Values operands;
      for (const Value operand : node.operands) operands.push_back(formula(operand));
      b_.set_location(node.location);
      b_.set_fast_math(node.fast);
      formulas_[&node] = b_.arithmetic(node.op, node.dtype(), std::move(operands));
      return true;
    }
    if (found_->ends == nullptr) {
      if (node.op != Op::exit_if || inductions_.is_recurrent(Exit(node).condition())) return false;
      found_->ends = formula(Exit(node).condition());
      return true;
    }
    if (node.op == Op::branch) return add_branch(node, guard);
    return (node.op == Op::read || node.op == Op::write) && add_access(node, guard);
  }

  bool add_branch(const Node& node, Value guard) {
    const Branch branch(node);
    const Value condition = formula(branch.condition());
    const auto side = [&](const Region& region, Value taken) {
      return add_region(region, b_.binary(Op::bit_and, guard, taken));
    };
    const Values before = contents();
    if (!side(branch.if_true(), condition)) return false;
    const Values if_true = contents();
    for (std::size_t k = 0; k < if_true.size(); ++k)
      found_->streams[k].after = k < before.size() ? before[k] : found_->streams[k].before;
    if (!side(branch.if_false(), b_.unary(Op::bit_not, condition))) return false;
    for (std::size_t k = 0; k < found_->streams.size(); ++k) {
      Stream& stream = found_->streams[k];
      stream.after =
          b_.select(condition, k < if_true.size() ? if_true[k] : stream.before, stream.after);
    }
    for (std::size_t k = 0; k < node.results.size(); ++k) {
      formulas_[node.results[k]] = b_.select(condition, formula(branch.if_true().yields[k]),
                                             formula(branch.if_false().yields[k]));
    }
    return true;
  }

  [[nodiscard]] Values contents() const {
    Values held;
    for (const Stream& stream : found_->streams) held.push_back(stream.after);
    return held;
  }

  Stream& stream_of(const Node& access, std::int64_t displacement, analysis::LinearForm offset,
                    int step) {
    offset.add({.constant = displacement});
    for (Stream& stream : found_->streams) {
      if (stream.access->buffer() == access.buffer() &&
          PhysicalAccess(*stream.access).pointer() == PhysicalAccess(access).pointer() &&
          stream.offset.terms == offset.terms && stream.offset.constant == offset.constant) {
        return stream;
      }
    }
    const Value input = add_input(kernel_.buffer(access.buffer()).dtype);
    return found_->streams.emplace_back(&access, displacement, std::move(offset), step, false,
                                        input, input);
  }

  void add_fixed_read(const Node& read, bool is_certain) {
    const PhysicalAccess access(read);
    found_->fixed_reads.push_back({&read, is_certain});
    std::int64_t displacement = read.immediate;
    for (const Value result : read.results) {
      Value& input = fixed_inputs_[{read.buffer(), access.pointer(), formula(access.offset()),
                                    displacement++}];
      if (input == nullptr) input = formula(result);
      formulas_[result] = input;
    }
  }

  bool add_gather(const Node& read) {
    if (!accesses_.is_read_only(read.buffer())) return false;
    auto& gather =
        found_->gathers.emplace_back(&read, formula(PhysicalAccess(read).offset()), Values{});
    for (const Value result : read.results)
      gather.inputs.push_back(formulas_[result] = add_input(result->dtype()));
    return true;
  }

  bool add_access(const Node& node, Value guard) {
    const PhysicalAccess access(node);
    const bool is_certain = guard->integer() == 1;
    if (node.relaxed || access.mask()->integer() != 1 || access.pointer()->op != Op::argument)
      return false;
    if (inductions_.is_invariant(&node)) {
      add_fixed_read(node, is_certain);
      return true;
    }
    if (accesses_.is_aliased(node.buffer()) || kernel_.buffer(node.buffer()).dtype == DType::u1)
      return false;
    const std::int64_t step = inductions_.step_of(analysis::offset_form(node)).value_or(2);
    if (step < -1 || step > 1) return is_certain && add_gather(node);
    // Each side of a branch has its own nodes for the same arithmetic, but their formulas are one.
    const analysis::LinearForm offset =
        analysis::linear_form(formula(access.offset()), bit_width(access.offset()->dtype()));
    for (std::size_t k = 0; k < access.run_length(); ++k) {
      Stream& stream = stream_of(node, node.immediate + static_cast<std::int64_t>(k), offset,
                                 static_cast<int>(step));
      stream.is_certain = stream.is_certain || is_certain;
      if (node.op == Op::read) {
        formulas_[node.results[k]] = stream.after;
      } else {
        stream.after = formula(access.data()[k]);
        stored_.insert(stream.before);
      }
    }
    return true;
  }

  const Kernel& kernel_;
  Loop loop_;
  analysis::Accesses accesses_;
  analysis::Inductions inductions_;
  std::unique_ptr<LoopFormulas> found_ = std::make_unique<LoopFormulas>();
  GraphBuilder& b_;
  std::unordered_map<Value, Value> formulas_;
  // By buffer and address. The fields of a cell share a pointer, but count in their own types.
  std::map<std::tuple<int, Value, Value, std::int64_t>, Value> fixed_inputs_;
  std::set<Value> stored_;  // the `before` of each stream that is stored to
  int inputs_ = 0;
};

}  // namespace

std::unique_ptr<LoopFormulas> find_formulas(const Kernel& kernel, const Node& loop,
                                            Variant variant) {
  return FormulaFinder(kernel, loop, variant).run();
}

}  // namespace taichi_lite::passes
