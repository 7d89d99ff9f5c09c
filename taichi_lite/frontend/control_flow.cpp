#include "taichi_lite/frontend/control_flow.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <ranges>
#include <utility>

#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/message.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Value;

// The range with every part in the type of its index, and with a step.
Range normalised(Tracer& tracer, const Range& range) {
  const Tensor step = range.step.value_or(signed_literal(tracer, DType::i32, 1));
  DType type = DType::i32;
  for (const Tensor* part : {&range.begin, &range.end, &step}) {
    if (!part->is_scalar()) {
      throw Error(ErrorKind::type,
                  concatenate("the bounds of a range must be scalars, not ", part->describe()));
    }
    if (is_integer(part->dtype) && bit_width(part->dtype) == 64) type = DType::i64;
  }
  for (const Tensor* part : {&range.begin, &range.end, &step}) {
    if (part->dtype != unsigned_integer(bit_width(type))) continue;
    const std::array message = {
        Phrase{"the bound "}, Phrase{"", *part},
        Phrase{concatenate(" does not fit the loop's ", name(type), " index")}};
    const Scalar bound{&tracer.builder(), (*part)[0]};
    require(tracer, (bound < bound.with_bits(sign_bit(type))).value, message);
  }
  Range result{cast(tracer, range.begin, type), cast(tracer, range.end, type),
               cast(tracer, step, type)};
  const Value stride = (*result.step)[0];
  if (stride->integer() == 0) throw Error(ErrorKind::type, "the step of a range cannot be zero");
  const std::array message = {Phrase{"the step of a range is zero"}};
  require(tracer, tracer.builder().cast(stride, DType::u1), message);
  return result;
}

// The unsigned number of iterations, which no choice of bounds overflows. A zero step gives none.
Scalar trip_count(Scalar begin, Scalar end, Scalar step) {
  const DType type = unsigned_integer(bit_width(begin.value->dtype()));
  const Scalar down = step < 0;
  const Scalar low = select(down, end, begin);
  const Scalar high = select(down, begin, end);
  const Scalar count = (((high - low).as(type) - 1) / abs(step).as(type)) + 1;
  return select((low < high) & step.as(DType::u1), count, count.constant(0));
}

// Half-open bounds with unit step, and the index that a counter between them stands for.
struct UnitRange {
  Scalar low;
  Scalar high;
  Scalar first;  // the index where the counter is zero
  Scalar scale;

  [[nodiscard]] Scalar index(Scalar counter) const {
    return (counter.as(first.value->dtype()) * scale) + first;
  }
};

UnitRange unit_range(ir::GraphBuilder& builder, const Range& range) {
  const Scalar begin{&builder, range.begin[0]};
  const Scalar end{&builder, range.end[0]};
  const Scalar step{&builder, (*range.step)[0]};
  const auto known = step.value->integer();
  if (known == 1) return {begin, end, step.constant(0), step};
  // The iterations are unordered, so they may as well count up.
  if (known == -1) return {end, begin, -step, -step};
  Scalar count = trip_count(begin, end, step);
  if (known) {
    // The count is at most half of the type's range, which fits once the counter starts at -1.
    return {step.constant(-1), (count - 1).as(step.value->dtype()), begin + step, step};
  }
  count = count.as(DType::u64);
  count = count.apply(Op::min, count.with_bits(std::numeric_limits<std::int64_t>::max()));
  count = count.as(DType::i64);
  return {count.constant(0), count, begin, step};
}

// A branch's result, except where that side gave a literal, which would lose its digits there.
Tensor with_literals(Tracer& tracer, Tensor result, const Tensor& side) {
  for (int k = 0; k < side.shape.count(); ++k) {
    if (tracer.literals().is_literal(side[k]) && tracer.builder().is_visible(side[k]))
      result.elements[k] = side[k];
  }
  return result;
}

bool same_type(const Tensor& value, const auto& other) {
  return value.dtype == other.dtype && value.shape == other.shape;
}

}  // namespace

ControlFlow::ControlFlow(Tracer& tracer)
    : tracer_(tracer), serial_random_(tracer, 0, tracer.builder().integer(DType::u64, 0)) {}

template <typename Kind>
Kind& ControlFlow::top() {
  expect(!frames_.empty() && std::holds_alternative<Kind>(frames_.back()),
         "constructs end in the reverse of the order they began in");
  return std::get<Kind>(frames_.back());
}

template <typename Kind>
Kind& ControlFlow::innermost() {
  for (Frame& frame : std::views::reverse(frames_)) {
    if (auto* found = std::get_if<Kind>(&frame)) return *found;
    if (const auto* loop = std::get_if<Loop>(&frame); loop != nullptr && loop->random) {
      throw Error(ErrorKind::syntax, "cannot return from inside a parallel loop");
    }
    if (std::holds_alternative<Function>(frame) || std::holds_alternative<Draft>(frame)) break;
  }
  throw Error(ErrorKind::syntax, "there is no enclosing loop or function to leave");
}

std::optional<int> ControlFlow::open_scope(bool needed) {
  if (!needed) return std::nullopt;
  tracer_.open_region();
  return labels_++;
}

void ControlFlow::close_scope(std::optional<int> label) {
  if (!label) return;
  tracer_.builder().scope(*label, tracer_.close_region());
}

void ControlFlow::leave(std::optional<int> label) {
  expect(label.has_value(), "a loop's options announce its breaks and continues");
  tracer_.builder().leave(*label);
}

void ControlFlow::begin_if(const Tensor& condition) {
  const Value test = truth(tracer_, condition);
  tracer_.open_region();
  frames_.emplace_back(Branch{.condition = test});
}

void ControlFlow::begin_else(std::vector<Tensor> values) {
  auto& branch = top<Branch>();
  expect(!branch.if_true, "a branch has one else");
  branch.if_true = tracer_.close_region();
  branch.values = std::move(values);
  tracer_.open_region();
}

std::vector<Tensor> ControlFlow::end_if(std::vector<Tensor> values) {
  if (!top<Branch>().if_true) begin_else();
  Branch branch = std::move(top<Branch>());
  frames_.pop_back();
  ir::GraphBuilder& builder = tracer_.builder();
  ir::Region if_true = std::move(*branch.if_true);
  ir::Region if_false = tracer_.close_region();
  expect(values.size() == branch.values.size(), "both sides of a branch give as many values");

  // The first side is closed before the second's types are known. Where they differ, each side
  // yields its own value and a zero for the other's, and the choice is made after the branch.
  for (std::size_t k = 0; k < values.size(); ++k) {
    const bool alike = same_type(branch.values[k], values[k]);
    for (const Value element : branch.values[k].elements) {
      if_true.yields.push_back(element);
      if (!alike) if_false.yields.push_back(builder.constant(element->dtype(), 0));
    }
    for (const Value element : values[k].elements) {
      if_false.yields.push_back(element);
      if (!alike) if_true.yields.push_back(builder.constant(element->dtype(), 0));
    }
  }
  const ir::Values results =
      builder.branch(branch.condition, std::move(if_true), std::move(if_false));
  auto next = results.begin();
  const auto take = [&](Shape shape) { return generate(shape, [&](int) { return *next++; }); };
  for (std::size_t k = 0; k < values.size(); ++k) {
    const Tensor first = take(branch.values[k].shape);
    const Tensor second = same_type(first, values[k]) ? first : take(values[k].shape);
    values[k] = select(tracer_, Tensor::of(branch.condition),
                       with_literals(tracer_, first, branch.values[k]),
                       with_literals(tracer_, second, values[k]));
  }
  return values;
}

bool ControlFlow::may_run_in_parallel() const {
  return std::ranges::all_of(frames_, [](const Frame& frame) {
    const auto* function = std::get_if<Function>(&frame);
    return function != nullptr && !function->left;
  });
}

std::vector<Tensor> ControlFlow::begin_parallel(Loop& loop, std::span<const Range> ranges) {
  ir::GraphBuilder& builder = tracer_.builder();
  std::vector<UnitRange> axes;
  for (const Range& range : ranges) {
    const UnitRange& axis = axes.emplace_back(unit_range(builder, range));
    if ((*range.step)[0]->integer() == -1 && axes.size() < 64)
      loop.counts_down |= std::int64_t{1} << (axes.size() - 1);
    loop.bounds.push_back({axis.low.value, axis.high.value});
  }
  tracer_.open_region();
  std::vector<Tensor> indices;
  Scalar iteration{&builder, builder.integer(DType::u64, 0)};
  for (const UnitRange& axis : axes) {
    const Scalar counter{&builder, builder.add_region_argument(axis.low.value->type)};
    indices.push_back(Tensor::of(axis.index(counter).value));
    const Scalar low = axis.low.as(DType::u64);
    const Scalar before = iteration * (axis.high.as(DType::u64) - low);
    iteration = before + (counter.as(DType::u64) - low);
  }
  loop.random.emplace(tracer_, loop.hints + 1, iteration.value);
  return indices;
}

Tensor ControlFlow::begin_level(Loop& loop, const Range& range) {
  ir::GraphBuilder& builder = tracer_.builder();
  const Scalar begin{&builder, range.begin[0]};
  const Scalar end{&builder, range.end[0]};
  const Scalar step{&builder, (*range.step)[0]};
  const auto known = step.value->integer();
  // A longer step could jump over the end and wrap, so such a loop counts its iterations.
  const bool counted = known != 1 && known != -1;
  Level level{.initial = {begin.value}};
  if (counted) level.initial.push_back(trip_count(begin, end, step).value);

  tracer_.open_region();
  const Scalar index{&builder, builder.add_region_argument(begin.value->type)};
  if (counted) {
    const Scalar left{&builder, builder.add_region_argument(level.initial[1]->type)};
    builder.exit_if(left.apply(Op::equal, left.constant(0)).value, {});
    level.next = {(index + step).value, (left - 1).value};
  } else {
    const Scalar done =
        known == 1 ? end.apply(Op::less_equal, index) : index.apply(Op::less_equal, end);
    builder.exit_if(done.value, {});
    level.next = {(index + step).value};
  }
  loop.levels.push_back(std::move(level));
  return Tensor::of(index.value);
}

// Serial loops over the cells of each node on the way down, which skip what is inactive.
std::vector<Tensor> ControlFlow::begin_tree_walk(Loop& loop, ir::TreeNode domain,
                                                 std::span<const std::int64_t> per_word,
                                                 std::span<const Range> ranges) {
  ir::GraphBuilder& builder = tracer_.builder();
  const sparse::SparseLayout& layout = *tracer_.kernel().tree(domain.tree).layout;
  std::map<int, Scalar> indices;  // by the number of their axis
  const auto indices_so_far = [&] {
    ir::Values all;
    for (const auto& [axis, index] : indices) all.push_back(index.value);
    return all;
  };
  const auto begin_axis = [&](int axis, Value count) {
    const Scalar zero{
        &builder, builder.integer(ranges[layout.node(domain.node).index_of(axis)].begin.dtype, 0)};
    const Scalar end = Scalar{&builder, count}.as(zero.value->dtype());
    const Tensor cell = begin_level(
        loop, {Tensor::of(zero.value), Tensor::of(end.value), Tensor::of(zero.constant(1).value)});
    Scalar& index = indices.try_emplace(axis, zero).first->second;
    index = (index * end) + Scalar{&builder, cell[0]};
  };
  std::vector<int> path;  // without the pointers within a dynamic node
  for (int number = domain.node; number != sparse::SparseLayout::root;
       number = layout.node(layout.top_of(number)).parent) {
    path.push_back(number);
  }
  for (const int number : std::views::reverse(path)) {
    const sparse::Node& node = layout.node(number);
    if (node.kind == sparse::Kind::list) {
      begin_axis(node.axes.front().number,
                 tracer_.add_tree_op(Op::length, {domain.tree, number}, indices_so_far()));
      continue;
    }
    for (const auto [axis, extent] : node.axes)
      begin_axis(axis, builder.integer(DType::i64, extent));
    if (node.kind == sparse::Kind::dense) continue;
    // A node with no axes has no level of its own, and a loop of one trip gives it one.
    if (node.axes.empty()) {
      const Tensor one = Tensor::of(builder.integer(DType::i32, 1));
      begin_level(loop, {Tensor::of(builder.integer(DType::i32, 0)), one, one});
    }
    loop.levels.back().is_active =
        tracer_.add_tree_op(Op::is_active, {domain.tree, number}, indices_so_far());
    tracer_.open_region();
  }
  for (std::size_t axis = 0; axis < per_word.size(); ++axis) {
    if (per_word[axis] == 1) continue;
    begin_axis(layout.node(domain.node).shape[axis].number,
               builder.integer(DType::i64, per_word[axis]));
  }
  std::vector<Tensor> shifted;
  for (const Value index : indices_so_far()) {
    shifted.push_back(Tensor::of(builder.binary(Op::add, index, ranges[shifted.size()].begin[0])));
  }
  return shifted;
}

std::vector<Tensor> ControlFlow::begin_for(std::span<const Range> ranges,
                                           const LoopOptions& options) {
  const bool parallel = !ranges.empty() && !options.serial && may_run_in_parallel();
  std::vector<Range> axes;
  axes.reserve(ranges.size());
  for (const Range& range : ranges) axes.push_back(normalised(tracer_, range));

  Loop loop{.location = tracer_.builder().location()};
  loop.break_label = open_scope(options.breaks && !parallel);
  std::vector<Tensor> indices;
  if (parallel) {
    loop.hints = tracer_.add_hints(options.hints);
    loop.domain = options.domain;
    indices = begin_parallel(loop, axes);
  } else if (const auto sparse = options.domain == ir::plain_box
                                     ? std::nullopt
                                     : tracer_.kernel().domains.at(options.domain).sparse) {
    indices =
        begin_tree_walk(loop, *sparse, tracer_.kernel().domains[options.domain].per_word, axes);
  } else {
    for (const Range& axis : axes) indices.push_back(begin_level(loop, axis));
  }
  loop.continue_label = open_scope(options.continues);
  frames_.emplace_back(std::move(loop));
  return indices;
}

void ControlFlow::begin_while(const LoopOptions& options) {
  Loop loop{.location = tracer_.builder().location(), .break_label = open_scope(options.breaks)};
  tracer_.open_region();
  loop.levels.emplace_back();
  if (options.continues) loop.continue_label = labels_++;
  frames_.emplace_back(std::move(loop));
}

void ControlFlow::test_while(const Tensor& condition) {
  ir::GraphBuilder& builder = tracer_.builder();
  builder.exit_if(builder.unary(Op::bit_not, truth(tracer_, condition)), {});
  if (top<Loop>().continue_label) tracer_.open_region();
}

void ControlFlow::break_loop() {
  const auto& loop = innermost<Loop>();
  if (loop.random) {
    throw Error(ErrorKind::syntax,
                "cannot break out of a parallel loop; put ti.loop_config(serialize=True) before "
                "it to run it in order");
  }
  leave(loop.break_label);
}

void ControlFlow::continue_loop() { leave(innermost<Loop>().continue_label); }

void ControlFlow::end_loop() {
  Loop loop = std::move(top<Loop>());
  frames_.pop_back();
  ir::GraphBuilder& builder = tracer_.builder();
  builder.set_location(loop.location);
  close_scope(loop.continue_label);
  if (loop.random) {
    builder.parallel(loop.bounds, tracer_.close_region(),
                     {.immediate = loop.counts_down,
                      .subject = ir::Subject::hints(loop.hints),
                      .domain = loop.domain});
  }
  for (Level& level : std::views::reverse(loop.levels)) {
    if (level.is_active != nullptr) builder.branch(level.is_active, tracer_.close_region(), {});
    builder.loop(std::move(level.initial), tracer_.close_region(std::move(level.next)));
  }
  close_scope(loop.break_label);
}

void ControlFlow::begin_function() { frames_.emplace_back(Function{.label = *open_scope(true)}); }

void ControlFlow::return_from_function(const std::vector<Tensor>& values) {
  auto& function = innermost<Function>();
  ir::GraphBuilder& builder = tracer_.builder();
  auto& alternatives = function.alternatives;
  expect(alternatives.empty() || alternatives.front().size() == values.size(),
         "every return of a function gives as many values");
  const auto number =
      std::ranges::find_if(alternatives,
                           [&](const std::vector<Place>& places) {
                             return std::ranges::equal(values, places, same_type<Place>);
                           }) -
      alternatives.begin();
  // The variables are declared by `end_function`, in front of the scope.
  if (number == std::ssize(alternatives)) {
    alternatives.emplace_back();
    for (const Tensor& value : values) {
      const int variable = tracer_.add_variable("result", value.dtype, value.shape.count());
      alternatives.back().push_back({value.dtype, value.shape, variable});
    }
  }
  const auto set = [&](int variable, int index, Value value) {
    builder.set(variable, builder.integer(DType::i32, index), value);
  };
  for (std::size_t k = 0; k < values.size(); ++k) {
    for (int index = 0; index < values[k].shape.count(); ++index) {
      set(alternatives[number][k].target, index, values[k][index]);
    }
  }
  if (number > 0) {
    if (!function.chosen) function.chosen = tracer_.add_variable("returned", DType::i32, 1);
    set(*function.chosen, 0, builder.integer(DType::i32, number));
  }
  function.left = true;
  leave(function.label);
}

std::vector<Tensor> ControlFlow::end_function() {
  const Function function = std::move(top<Function>());
  frames_.pop_back();
  ir::GraphBuilder& builder = tracer_.builder();
  ir::Region body = tracer_.close_region();
  for (const auto& places : function.alternatives) {
    for (const Place& place : places) builder.declare(place.target);
  }
  if (function.chosen) builder.declare(*function.chosen);
  builder.scope(function.label, std::move(body));

  const auto get = [&](int variable, DType type, int index) {
    return builder.get(variable, type, builder.integer(DType::i32, index));
  };
  std::vector<Tensor> results;
  for (int number = 0; number < std::ssize(function.alternatives); ++number) {
    for (std::size_t k = 0; const Place& place : function.alternatives[number]) {
      const Tensor value =
          generate(place.shape, [&](int index) { return get(place.target, place.dtype, index); });
      if (number == 0) {
        results.push_back(value);
        continue;
      }
      const Value taken = builder.binary(Op::equal, get(*function.chosen, DType::i32, 0),
                                         builder.integer(DType::i32, number));
      results[k] = select(tracer_, Tensor::of(taken), value, results[k]);
      ++k;
    }
  }
  return results;
}

int ControlFlow::begin_draft() {
  tracer_.open_region();
  frames_.emplace_back(Draft{tracer_.depth()});
  return static_cast<int>(frames_.size()) - 1;
}

ir::Region ControlFlow::end_draft(int draft, ir::Values yields) {
  while (std::ssize(frames_) > draft + 1) frames_.pop_back();
  const int depth = top<Draft>().depth;
  frames_.pop_back();
  while (tracer_.depth() > depth) tracer_.close_region();
  return tracer_.close_region(std::move(yields));
}

void ControlFlow::keep_draft(int draft) {
  tracer_.builder().branch(tracer_.builder().boolean(true), end_draft(draft), {});
}

Tensor ControlFlow::random(DType type) {
  for (const Frame& frame : frames_) {
    const auto* loop = std::get_if<Loop>(&frame);
    if (loop != nullptr && loop->random) return loop->random->draw(tracer_, type);
  }
  return serial_random_.draw(tracer_, type);
}

}  // namespace taichi_lite::frontend
