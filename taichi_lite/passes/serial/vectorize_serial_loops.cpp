#include "taichi_lite/passes/serial/vectorize_serial_loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/inductions.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/loops/linear_sum.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/passes/remarks.h"
#include "taichi_lite/passes/serial/loop_formulas.h"
#include "taichi_lite/passes/serial/scans.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using Stream = LoopFormulas::Stream;

// Both sides of every branch run, and the analysis is quadratic.
constexpr int most_nodes = 200;

// An input that is what the iteration before has left: a carried value, or an element just stored.
struct Recurrence {
  Value input;
  Value next;
  const Stream* stream = nullptr;  // null for a carried value
  Scan scan = {};
};

// Two streams of one buffer that lie a distance apart which is only known at run time. If one of
// them stays put, it comes first, whichever is written.
struct Hazard {
  const Stream* written;
  const Stream* other;
};

struct Plan {
  std::unique_ptr<LoopFormulas> formulas;
  std::vector<Recurrence> recurrences;  // each needs only those before it
  std::vector<Hazard> hazards;
};

// A vector makes all its reads before its writes. That is wrong if a stream lies a few iterations
// behind one that is written.
bool find_dependences(Plan& plan, int lanes) {
  const std::vector<Stream>& streams = plan.formulas->streams;
  for (const Stream& written : streams) {
    const std::size_t hazards = plan.hazards.size();
    for (const Stream& other : streams) {
      if (!written.is_written() || &other == &written ||
          other.access->buffer() != written.access->buffer()) {
        continue;
      }
      if (other.step * written.step < 0 || (other.step == 0 && written.step == 0) ||
          PhysicalAccess(*other.access).pointer() != PhysicalAccess(*written.access).pointer()) {
        return false;
      }
      analysis::LinearForm behind = written.offset;
      behind.add(other.offset, -1);
      const std::int64_t iterations = behind.constant * written.step;
      if (other.step == 0) {
        plan.hazards.push_back({&other, &written});
      } else if (written.step == 0 || !behind.terms.empty()) {
        plan.hazards.push_back({&written, &other});
      } else if (iterations == 1 && !other.is_written()) {
        plan.recurrences.push_back({other.before, written.after, &other});
      } else if (iterations > 0 && iterations < lanes) {
        return false;
      }
    }
    if (written.step != 0 || !written.is_written()) continue;
    // With nothing else in its buffer it is a plain reduction, which needs no scan.
    if (plan.hazards.size() == hazards) return false;
    plan.recurrences.push_back({written.before, written.after, &written});
  }
  return true;
}

bool find_scans(Plan& plan) {
  std::vector<Recurrence>& all = plan.recurrences;
  for (const LoopFormulas::Gather& gather : plan.formulas->gathers) {
    const auto picks = [&](const Recurrence& each) {
      return depends_on(gather.offset, each.input);
    };
    if (std::ranges::any_of(all, picks)) return false;
  }
  for (auto first = all.begin(); first != all.end(); ++first) {
    const auto ready = std::find_if(first, all.end(), [&](const Recurrence& each) {
      return std::none_of(first, all.end(), [&](const Recurrence& other) {
        return &other != &each && depends_on(each.next, other.input);
      });
    });
    if (ready == all.end()) return false;
    std::iter_swap(first, ready);
    const auto scan = find_scan(plan.formulas->builder, first->input, first->next);
    if (!scan) return false;
    first->scan = *scan;
  }
  return true;
}

// Whether some outcome of the selects that make up `choice` is the value itself.
bool may_be(Value choice, Value value) {
  std::set<Value> seen;
  for (Values pending{choice}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second || next->op != Op::select) continue;
    pending.insert(pending.end(), {Select(*next).if_true(), Select(*next).if_false()});
  }
  return seen.contains(value);
}

// Vectors touch the elements of accesses that do not run, which takes a buffer of known size. They
// also store such an element's value back, which takes a task that runs alone.
bool may_speculate(const Kernel& kernel, const Task& task, const LoopFormulas& formulas,
                   Variant variant) {
  const auto is_plain = [&](const Node* access) {
    const Buffer& buffer = kernel.buffer(access->buffer());
    return !buffer.column_of && !(variant.strided && buffer.kind == Buffer::Kind::array);
  };
  // Past the end of its row, a stream that is not certain runs into the other fields of its cell.
  const auto may_undo_neighbour = [&](const Stream& stream) {
    return !stream.is_certain && std::ranges::any_of(formulas.streams, [&](const Stream& other) {
      return other.is_written() && other.access->buffer() != stream.access->buffer() &&
             PhysicalAccess(*other.access).pointer() == PhysicalAccess(*stream.access).pointer();
    });
  };
  const auto is_safe = [&](const Stream& stream) {
    const bool stores_back = stream.is_written() && may_be(stream.after, stream.before);
    const bool runs_alone = !task.parallel || task.in_order;
    return is_plain(stream.access) && (!stores_back || (runs_alone && !may_undo_neighbour(stream)));
  };
  return std::ranges::all_of(formulas.streams, is_safe) &&
         std::ranges::all_of(formulas.fixed_reads, is_plain, &LoopFormulas::FixedRead::access);
}

std::optional<Plan> plan_loop(const Kernel& kernel, const Task& task, const Node& loop,
                              Variant variant, int lanes) {
  int size = 0;
  walk(Loop(loop).body(), [&](const Node& node) { size += node.op == Op::loop ? most_nodes : 1; });
  if (size >= most_nodes || loop.rolled || analysis::estimate_trips(loop).value_or(lanes) < lanes)
    return std::nullopt;
  Plan plan{find_formulas(kernel, loop, variant), {}, {}};
  if (!plan.formulas) return std::nullopt;
  const LoopFormulas& formulas = *plan.formulas;
  for (std::size_t k = 0; k < formulas.carried.size(); ++k) {
    if (!formulas.steps[k])
      plan.recurrences.push_back({formulas.carried[k].formula, formulas.next[k]});
  }
  if (std::ranges::none_of(formulas.streams, &Stream::is_written) ||
      !may_speculate(kernel, task, formulas, variant) || !find_dependences(plan, lanes) ||
      (plan.recurrences.empty() && plan.hazards.empty()) || !find_scans(plan)) {
    return std::nullopt;
  }
  // A scan of extremes takes more steps than four lanes save.
  const auto is_extreme = [](const Recurrence& each) {
    return each.scan.op == Op::min || each.scan.op == Op::max;
  };
  if (lanes <= 4 && std::ranges::any_of(plan.recurrences, is_extreme)) return std::nullopt;
  return plan;
}

class SerialVectorizer : public Rewriter {
 public:
  SerialVectorizer(const Kernel& kernel, const Graph& graph, std::map<Value, Plan> plans,
                   Variant variant, int lanes)
      : Rewriter(graph),
        kernel_(kernel),
        plans_(std::move(plans)),
        variant_(variant),
        lanes_(lanes) {}

 private:
  void rewrite(const Node& node) override {
    const auto plan = plans_.find(&node);
    if (plan == plans_.end()) return copy(node);
    GraphBuilder& b = builder();
    const Loop loop(node);
    // The vector loop also carries whether it has run before, and each recurrence's last vector.
    // Taking its last lane from memory or from a scalar would make the next one wait much longer.
    Values initial = mapped(loop.initial());
    initial.push_back(b.boolean(false));
    for (const Recurrence& recurrence : plan->second.recurrences)
      initial.push_back(b.cast(lane(), recurrence.input->dtype()));
    Values reached = b.loop(std::move(initial), [&](const Values& carried) {
      state_.assign(carried.begin(), carried.begin() + std::ssize(loop.carried()));
      replace(loop.carried(), state_);
      return emit_vector(plan->second, carried[state_.size()],
                         std::span(carried).subspan(state_.size() + 1));
    });
    replace(node.results, b.loop(std::move(reached), copy_region(loop.body()), node));
  }

  Value lane() {
    return builder().leaf(Op::lane_index, Type::of(DType::i32, true), {.immediate = lanes_});
  }
  void leave_if(Value condition) { builder().exit_if(builder().any_lane(condition), state_); }

  // The formula's value in each lane.
  Value evaluate(Value formula) {
    GraphBuilder& b = builder();
    if (formula->is_constant()) return b.constant(formula->dtype(), formula->bits());
    if (const auto known = values_.find(formula); known != values_.end()) return known->second;
    if (const auto outside = invariants_.find(formula); outside != invariants_.end())
      return mapped(outside->second);
    Values operands;
    for (const Value operand : formula->operands) operands.push_back(evaluate(operand));
    b.set_fast_math(formula->fast);
    return values_[formula] = b.arithmetic(formula->op, formula->dtype(), std::move(operands));
  }

  Value last_lane(Value vector) {
    GraphBuilder& b = builder();
    return b.first_lane(b.rotate_lanes(vector, 1), b.boolean(true));
  }

  Address address_of(const Node& access) {
    return {mapped(PhysicalAccess(access).pointer()),
            linear_sum(builder(), analysis::offset_form(access),
                       [&](Value term) { return recompute(term); })};
  }

  // The i64 position in its buffer of lane 0's element.
  Value position_of(const Node& access, std::int64_t displacement) {
    GraphBuilder& b = builder();
    return b.binary(Op::add, b.cast(address_of(access).offset, DType::i64),
                    b.integer(DType::i64, displacement));
  }

  // Whether `least <= value < least + count`.
  Value is_within(Value value, std::int64_t least, Value count) {
    GraphBuilder& b = builder();
    const Value above = b.binary(Op::sub, value, b.integer(DType::i64, least));
    return b.binary(Op::less, b.cast(above, DType::u64), b.cast(count, DType::u64));
  }

  void require_inside(const Node& access, std::int64_t displacement, std::int64_t count) {
    GraphBuilder& b = builder();
    const Value size = readable_count(b, kernel_, variant_, access);
    const Value starts =
        b.binary(Op::max, b.binary(Op::sub, size, b.integer(DType::i64, count - 1)),
                 b.integer(DType::i64, 0));
    leave_if(b.unary(Op::bit_not, is_within(position_of(access, displacement), 0, starts)));
  }

  void require_apart(Hazard hazard) {
    GraphBuilder& b = builder();
    const auto position = [&](const Stream* stream) {
      return position_of(*stream->access, stream->displacement);
    };
    Value behind = b.binary(Op::sub, position(hazard.written), position(hazard.other));
    if (hazard.other->step < 0) behind = b.unary(Op::neg, behind);
    leave_if(is_within(behind, 0, b.integer(DType::i64, lanes_)));
  }

  static Attributes attributes_of(const Stream& stream, int lane_stride) {
    return {.immediate = stream.displacement,
            .subject = stream.access->subject,
            .lane_stride = lane_stride};
  }

  Value read(const Stream& stream, bool all_lanes) {
    GraphBuilder& b = builder();
    return b.read(address_of(*stream.access), b.boolean(true),
                  attributes_of(stream, all_lanes ? stream.step : 0),
                  Type::of(stream.before->dtype(), all_lanes))[0];
  }

  void read_inputs(const Plan& plan) {
    GraphBuilder& b = builder();
    for (const auto& [access, is_certain] : plan.formulas->fixed_reads) {
      if (!is_certain) require_inside(*access, access->immediate, std::ssize(access->results));
      replace(access->results, b.read(address_of(*access), b.boolean(true), *access,
                                      access->results[0]->type, access->results.size()));
    }
    for (const Hazard hazard : plan.hazards) require_apart(hazard);
    for (const Stream& stream : plan.formulas->streams) {
      if (!stream.is_certain)
        require_inside(*stream.access, stream.displacement + (stream.step < 0 ? 1 - lanes_ : 0),
                       stream.step != 0 ? lanes_ : 1);
      values_[stream.before] = read(stream, stream.step != 0);
    }
    for (const auto& [access, offset, inputs] : plan.formulas->gathers) {
      const Address address{mapped(PhysicalAccess(*access).pointer()), evaluate(offset)};
      const Values found =
          b.read(address, b.boolean(true), *access,
                 Type::of(inputs[0]->dtype(), address.offset->type.varying), inputs.size());
      for (std::size_t k = 0; k < inputs.size(); ++k) values_[inputs[k]] = found[k];
    }
  }

  // A scan of extremes is only a guess, since sums may wrap. It is right if each lane, starting
  // from the guess of the lane before, arrives at its own.
  void solve(const Recurrence& recurrence, Value first) {
    GraphBuilder& b = builder();
    const auto [op, continues, shift, term] = recurrence.scan;
    const Scan scan{op, evaluate(continues), evaluate(shift), evaluate(term)};
    const Value guess = solve_scan(b, scan, first, lane(), lanes_);
    values_[recurrence.input] = b.select(b.binary(Op::equal, lane(), b.integer(DType::i32, 0)),
                                         first, b.rotate_lanes(guess, 1));
    if (op == Op::min || op == Op::max)
      leave_if(b.binary(Op::not_equal, evaluate(recurrence.next), guess));
    values_[recurrence.next] = guess;
  }

  Values emit_vector(const Plan& plan, Value has_run, std::span<const Value> previous) {
    GraphBuilder& b = builder();
    const LoopFormulas& formulas = *plan.formulas;
    const auto advanced = [&](std::size_t k, Value iterations) {
      const DType type = state_[k]->dtype();
      return b.binary(
          Op::add, state_[k],
          b.binary(Op::mul, b.cast(iterations, type), b.integer(type, *formulas.steps[k])));
    };
    values_.clear();
    invariants_.clear();
    for (const auto& [formula, value] : formulas.invariants) invariants_[formula] = value;
    for (std::size_t k = 0; k < state_.size(); ++k)
      values_[formulas.carried[k].formula] = formulas.steps[k] ? advanced(k, lane()) : state_[k];
    leave_if(evaluate(formulas.ends));
    read_inputs(plan);
    for (std::size_t k = 0; k < previous.size(); ++k) {
      const Recurrence& recurrence = plan.recurrences[k];
      const auto at_the_start = [&] {
        return Values{recurrence.stream != nullptr ? read(*recurrence.stream, false)
                                                   : values_.at(recurrence.input)};
      };
      solve(recurrence,
            last_lane(b.branch(has_run, [&] { return Values{previous[k]}; }, at_the_start)[0]));
    }
    for (const Stream& stream : formulas.streams) {
      if (!stream.is_written()) continue;
      b.write(
          address_of(*stream.access), b.boolean(true), attributes_of(stream, stream.step),
          Values{stream.step != 0 ? evaluate(stream.after) : last_lane(evaluate(stream.after))});
    }
    Values next;
    for (std::size_t k = 0; k < state_.size(); ++k) {
      next.push_back(formulas.steps[k] ? advanced(k, b.integer(DType::i32, lanes_))
                                       : last_lane(evaluate(formulas.next[k])));
    }
    next.push_back(b.boolean(true));
    for (const Recurrence& recurrence : plan.recurrences) next.push_back(evaluate(recurrence.next));
    return next;
  }

  const Kernel& kernel_;
  std::map<Value, Plan> plans_;
  Variant variant_;
  int lanes_;
  Values state_;                       // the carried values of lane 0
  std::map<Value, Value> values_;      // of formulas, in the new graph
  std::map<Value, Value> invariants_;  // of inputs, in the source graph
};

}  // namespace

void vectorize_serial_loops(Kernel& kernel, Variant variant, const Target& target) {
  const int lanes = target.vector_bits / 32;
  for (Task& task : kernel.tasks) {
    // Code generation would give each lane its own copy of a local buffer.
    if (task.lanes > 1 || task.hints.lanes == 1 ||
        std::ranges::count(task.graph->nodes, Op::local_base, &Node::op) > 0) {
      continue;
    }
    std::map<Value, Plan> plans;
    walk(task.graph->root, [&](const Node& node) {
      auto plan =
          node.op == Op::loop ? plan_loop(kernel, task, node, variant, lanes) : std::nullopt;
      if (!plan) return;
      remark_once(
          task, node.location,
          concatenate(
              "this serial loop runs ", lanes, " iterations at a time",
              plan->recurrences.empty() ? "" : ", as a parallel prefix",
              plan->hazards.empty() ? "" : ", while its reads and writes lie far enough apart"));
      plans.emplace(&node, std::move(*plan));
    });
    if (!plans.empty())
      task.graph = SerialVectorizer(kernel, *task.graph, std::move(plans), variant, lanes).run();
  }
}

int vector_width(const Task& task) {
  std::int64_t width = task.lanes;
  for (const Node& node : task.graph->nodes) {
    if (node.op == Op::lane_index) width = std::max(width, node.immediate);
  }
  return static_cast<int>(width);
}

}  // namespace taichi_lite::passes
