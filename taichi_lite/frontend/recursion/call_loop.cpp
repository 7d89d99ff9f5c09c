#include "taichi_lite/frontend/recursion/call_loop.h"

#include <algorithm>
#include <map>
#include <utility>

#include "taichi_lite/frontend/recursion/function_copy.h"

namespace taichi_lite::frontend {
namespace {

using namespace ir;

// In place of the function to enter next, when one has returned.
constexpr int returning = -1;

// A small function that makes several calls spends much of its time on frames. Inlining it into
// itself spares those of the calls that return at once, which are most.
int levels_to_inline(Definitions definitions) {
  constexpr int most_levels = 3;
  constexpr int most_work = 500;
  std::int64_t most_calls = 0;
  std::int64_t largest = 0;
  bool has_loop = false;
  for (const Definition& definition : definitions) {
    std::int64_t calls = 0;
    std::int64_t size = 0;
    walk(definition.body, [&](const Node& node) {
      has_loop = has_loop || node.op == Op::loop;
      if (node.op == Op::call) ++calls;
      if (node.subject.kind != SubjectKind::variable) size += info(node.op).cost;
    });
    most_calls = std::max(most_calls, calls);
    largest = std::max(largest, size);
  }
  if (has_loop || most_calls < 2) return 0;
  // Each level multiplies the number of copies by that of the calls.
  int levels = 0;
  for (std::int64_t work = largest * most_calls; work <= most_work && levels < most_levels;
       work *= most_calls)
    ++levels;
  return levels;
}

// Variables that pass arguments or results. All functions share them, so a tail call's results are
// already where its caller's belong.
class Registers {
 public:
  Registers(Tracer& tracer, const char* name) : tracer_(tracer), name_(name) {}

  void declare(const Values& like) {
    for (std::size_t k = 0; k < like.size(); ++k) {
      const auto [entry, is_new] = variables_.try_emplace({k, like[k]->dtype()});
      if (!is_new) continue;
      entry->second = tracer_.add_variable(name_, like[k]->dtype(), 1);
      tracer_.builder().declare(entry->second);
    }
  }

  void write(const Values& values) {
    for (std::size_t k = 0; k < values.size(); ++k)
      tracer_.builder().set(variables_.at({k, values[k]->dtype()}), zero(), values[k]);
  }

  Values read(const Values& like) {
    Values values;
    for (std::size_t k = 0; k < like.size(); ++k) {
      const DType type = like[k]->dtype();
      values.push_back(tracer_.builder().get(variables_.at({k, type}), type, zero()));
    }
    return values;
  }

 private:
  Value zero() { return tracer_.builder().integer(DType::i32, 0); }

  Tracer& tracer_;
  const char* name_;
  std::map<std::pair<std::size_t, DType>, int> variables_;
};

class CallLoop {
 public:
  CallLoop(Tracer& tracer, ControlFlow& control, Definitions definitions, const Values& arguments,
           int first_own_variable)
      : tracer_(tracer),
        builder_(tracer.builder()),
        control_(control),
        definitions_(definitions),
        origins_(tracer, definitions, arguments, first_own_variable),
        points_(find_resume_points(tracer.kernel(), definitions, origins_)),
        stack_(tracer, points_),
        arguments_(tracer, "argument"),
        results_(tracer, "result"),
        next_(tracer.add_variable("next_function", DType::i32, 1)) {
    for (int number = 0; const ResumePoint& point : points_) numbers_[&point.node()] = number++;
    builder_.declare(next_);
    for (const Definition& definition : definitions) {
      arguments_.declare(definition.body.arguments);
      results_.declare(definition.body.yields);
    }
    arguments_.write(arguments);
  }

  Values build() {
    builder_.loop({}, [&](const Values&) -> Values {
      step(next(), std::ssize(definitions_), [&](int function) { return enter(function); });
      if (!points_.empty()) builder_.when(is_returning(), [&] { resume_callers(); });
      builder_.exit_if(is_returning(), {});
      return {};
    });
    return results_.read(definitions_.front().body.yields);
  }

 private:
  using Stretch = std::function<std::optional<Values>(int number)>;

  Value integer(std::int64_t value) { return builder_.integer(DType::i32, value); }
  Value next() { return builder_.get(next_, DType::i32, integer(0)); }
  void set_next(int function) { builder_.set(next_, integer(0), integer(function)); }
  Value is_returning() { return builder_.binary(Op::equal, next(), integer(returning)); }

  void resume_callers() {
    builder_.loop({}, [&](const Values&) -> Values {
      builder_.exit_if(stack_.is_empty(), {});
      step(stack_.read_header(), std::ssize(points_), [&](int point) { return resume(point); });
      builder_.exit_if(builder_.unary(Op::bit_not, is_returning()), {});
      return {};
    });
  }

  // Runs the chosen one of `count` stretches of code, up to its next call or its return.
  void step(Value chosen, std::int64_t count, const Stretch& stretch) {
    set_next(returning);
    choose(chosen, 0, static_cast<int>(count), stretch);
  }

  void choose(Value chosen, int first, int end, const Stretch& stretch) {
    if (end - first > 1) {
      const int middle = (first + end) / 2;
      const auto among = [&](int from, int to) {
        return [&, from, to] {
          choose(chosen, from, to, stretch);
          return Values{};
        };
      };
      builder_.branch(builder_.binary(Op::less, chosen, integer(middle)), among(first, middle),
                      among(middle, end));
      return;
    }
    const int location = builder_.location();
    stretch_label_ = control_.add_label();
    builder_.open_region();
    if (const std::optional<Values> results = stretch(first)) results_.write(*results);
    builder_.set_location(location);
    builder_.scope(stretch_label_, builder_.close_region());
  }

  // A call that has been inlined. Its frame is only pushed if the callee makes a call in turn.
  struct Inlined {
    FunctionCopy* caller;
    const Node* call;
  };

  FunctionCopy start_copy(int function) {
    return {tracer_, control_, origins_, [this, function](FunctionCopy& copy, const Node& node) {
              return goes_on_after(copy, function, node);
            }};
  }

  std::optional<Values> enter(int function) {
    const Region& body = definitions_[function].body;
    FunctionCopy copy = start_copy(function);
    copy.replace(body.arguments, arguments_.read(body.arguments));
    return copy.from_start(body);
  }

  std::optional<Values> resume(int number) {
    const ResumePoint& point = points_[static_cast<std::size_t>(number)];
    const Node& node = point.node();
    FunctionCopy copy = start_copy(point.function);
    builder_.set_location(node.location);
    return copy.from_point(point, [&] {
      stack_.pop(number, copy.names());
      if (node.op == Op::call) copy.replace(node.results, results_.read(node.results));
    });
  }

  [[nodiscard]] std::optional<int> point_after(const Node& node) const {
    const auto point = numbers_.find(&node);
    return point == numbers_.end() ? std::nullopt : std::optional(point->second);
  }

  void push_frame(FunctionCopy& copy, const Node& node) {
    if (const auto point = point_after(node)) stack_.push(*point, copy.names());
  }

  bool inline_call(FunctionCopy& caller, const Node& call) {
    const Region& body = definitions_[callee_of(call)].body;
    FunctionCopy copy = start_copy(callee_of(call));
    copy.replace(body.arguments, caller.mapped(call.operands));
    inlined_.push_back({&caller, &call});
    const std::optional<Values> results = copy.from_start(body);
    inlined_.pop_back();
    if (results) caller.replace(call.results, *results);
    return results.has_value();
  }

  // A join pushes its frame and returns to it at once.
  bool goes_on_after(FunctionCopy& copy, int function, const Node& node) {
    const bool is_call = node.op == Op::call;
    if (!is_call && !numbers_.contains(&node)) return true;
    if (is_call && std::ssize(inlined_) < inlined_levels_) return inline_call(copy, node);
    std::vector<std::optional<int>> points;
    points.reserve(inlined_.size() + 1);
    for (const Inlined& around : inlined_) points.push_back(point_after(*around.call));
    points.push_back(point_after(node));
    stack_.check_room(definitions_[is_call ? callee_of(node) : function].name, points);
    for (const auto& [caller, call] : inlined_) {
      push_frame(*caller, *call);
      stack_.deepen();
    }
    push_frame(copy, node);
    if (is_call) {
      arguments_.write(copy.mapped(node.operands));
      stack_.deepen();
      set_next(callee_of(node));
    }
    builder_.leave(stretch_label_);
    return false;
  }

  Tracer& tracer_;
  GraphBuilder& builder_;
  ControlFlow& control_;
  Definitions definitions_;
  ValueOrigins origins_;
  std::vector<ResumePoint> points_;
  std::unordered_map<Value, int> numbers_;  // of the point after each node that has one
  CallStack stack_;
  Registers arguments_;
  Registers results_;
  int next_;
  int stretch_label_ = 0;
  int inlined_levels_ = points_.empty() ? 0 : levels_to_inline(definitions_);
  std::vector<Inlined> inlined_;  // around the code that is being copied, outermost first
};

}  // namespace

Values build_call_loop(Tracer& tracer, ControlFlow& control, Definitions definitions,
                       const Values& arguments, int first_own_variable) {
  return CallLoop(tracer, control, definitions, arguments, first_own_variable).build();
}

}  // namespace taichi_lite::frontend
