#include "taichi_lite/passes/quant/slice_bits.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/quant/sliced_arithmetic.h"
#include "taichi_lite/passes/quant/word_loops.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// This bounds the time that is spent on a body before it is given up.
constexpr int most_nodes = 5000;
// For each element of a word. Taking them one by one costs about this much for a short stencil.
constexpr int most_instructions = 40;

// The elements of a quant array that the positions of a word access. They start at `position` of
// one word, and go on in the next.
struct Window {
  Element word;
  std::size_t axis;
  std::int64_t position;
  std::int64_t period;  // in words, after which the axis starts again, or 0
};

class BitSlicer : public Rewriter {
 public:
  BitSlicer(Kernel& kernel, const Graph& graph, std::vector<WordAxis> axes, DType word)
      : Rewriter(graph), kernel_(kernel), axes_(std::move(axes)), word_(word) {}

 private:
  using Form = Sliced::Form;

  void require(bool holds, const char* otherwise) { arithmetic_.require(holds, otherwise); }

  Sliced sliced(Value value) {
    const auto found = values_.find(value);
    return found != values_.end() ? found->second : Sliced{.scalar = mapped(value)};
  }

  std::vector<Sliced> sliced(std::span<const Value> values) {
    std::vector<Sliced> all;
    for (const Value value : values) all.push_back(sliced(value));
    return all;
  }

  void define(std::span<const Value> values, const std::vector<Sliced>& meanings) {
    for (std::size_t k = 0; k < values.size(); ++k) values_[values[k]] = meanings[k];
  }

  PlaneArithmetic& planes() { return arithmetic_.planes(); }
  Scalar scalar(Value value) { return {&builder(), value}; }
  Value whole_word() { return builder().constant(word_, quant::low_bits(count_)); }
  Value has_any(Value mask) { return builder().cast(mask, DType::u1); }

  bool has_uniform_address(const Node& access) {
    return std::ranges::all_of(sliced(LogicalAccess(access).address()), &Sliced::is_uniform);
  }

  Element uniform_element(const Node& access) {
    const LogicalAccess view(access);
    Element element{builder(), view.buffer(), view.dtype(), sliced(view.component()).scalar};
    for (const Sliced& index : sliced(view.indices())) element.indices.push_back(index.scalar);
    element.keeps_inactive = access.keeps_inactive;
    return element;
  }

  Window window_of(const Node& access) {
    const PackedField::Component* array = array_accessed(kernel_, access);
    require(array != nullptr && array->packing.format().kind == quant::Kind::integer &&
                array->packing.format().bits == 1,
            "this is no quant array of one-bit integers");
    const quant::Word& word = array->packing.word;
    const auto axis =
        static_cast<std::size_t>(std::ranges::find(word.per_word, count_) - word.per_word.begin());
    require(word.dtype == word_ && word.size() == count_ && axis < word.per_word.size(),
            "the words of this quant array have another shape");
    Window window{{builder(), array->words, word_, builder().integer(DType::i32, 0)}, axis, 0, 0};
    window.word.keeps_inactive = access.keeps_inactive;
    for (const Sliced& index : sliced(LogicalAccess(access).indices())) {
      const std::size_t k = window.word.indices.size();
      const std::int64_t origin = kernel_.buffer(access.buffer()).origin[k];
      const auto plus = [&](Value value, std::int64_t constant) {
        const DType type = bit_width(value->dtype()) == 64 ? DType::i64 : DType::i32;
        return (scalar(value).as(type) + scalar(builder().integer(type, constant))).value;
      };
      if (k != axis) {
        require(index.is_uniform(), "this index goes across the words");
        window.word.indices.push_back(plus(index.scalar, -origin));
        continue;
      }
      const auto distance =
          index.form == Form::rising ? arithmetic_.distance_of(index) : std::nullopt;
      require(distance && index.period % count_ == 0 && (index.period == 0 || origin == 0),
              "this index is not at a constant distance from the loop's");
      const std::int64_t first = distance.value() - origin;
      window.position = ((first % count_) + count_) % count_;
      window.period = index.period / count_;
      window.word.indices.push_back(plus(own_, (first - window.position) / count_));
    }
    return window;
  }

  // Under a mask, a word may lie outside the array if no position needs it.
  Value load_word(const Window& window, int ahead) {
    Element word = window.word;
    for (std::size_t axis = 0; axis < word.indices.size(); ++axis) {
      Scalar index = scalar(word.indices[axis]);
      const auto number = [&](std::int64_t value) {
        return scalar(builder().integer(index.value->dtype(), value));
      };
      if (axis == window.axis) index = index + ahead;
      if (axis == window.axis && window.period != 0)
        index = index.apply(Op::floor_mod, number(window.period));
      if (mask_ != whole_word()) {
        const Scalar last = number(kernel_.buffer(word.buffer).extents[axis] - 1);
        index = max(index, number(0)).apply(Op::min, last);
      }
      word.indices[axis] = index.value;
    }
    return word.load();
  }

  Sliced load(const Node& access) {
    if (has_uniform_address(access)) {
      const Element element = uniform_element(access);
      const auto skipped = [&] { return Values{builder().constant(element.dtype, 0)}; };
      return {.scalar = builder().branch(
                  has_any(mask_), [&] { return Values{element.load()}; }, skipped)[0]};
    }
    const Window window = window_of(access);
    const auto position = static_cast<int>(window.position);
    Scalar bits = scalar(load_word(window, 0)) >> position;
    if (position != 0) bits = bits | (scalar(load_word(window, 1)) << (count_ - position));
    const quant::Format& format = array_accessed(kernel_, access)->packing.format();
    return Sliced::of(planes().from_bit(bits.value, format.is_signed, format.compute));
  }

  void store(const Node& access, const Sliced& value) {
    const Window window = window_of(access);
    require(window.position == 0 && window.period == 0, "this writes parts of two words");
    Values accesses;
    walk(source().root, [&](const Node& node) {
      if (analysis::is_access(node) && node.buffer() == access.buffer()) accesses.push_back(&node);
    });
    require(analysis::changes_are_disjoint(analysis::parallel_loop(source()), accesses, invariant_),
            "other iterations may write the same element");
    const Value bits = arithmetic_.planes_of(value).bits[0];
    builder().when(has_any(mask_), [&] {
      const Value kept = mask_ == whole_word() ? planes().zeros() : window.word.load();
      window.word.store(planes().blend(mask_, bits, kept));
    });
  }

  // Adds the values of all the positions at once.
  void add_up(const Node& atomic) {
    require(atomic.atomic == AtomicOp::add && !atomic.used && is_integer(atomic.dtype()),
            "only a sum of integers can be counted for a whole word");
    const auto count = [&](Value bits) {
      return (scalar(bits) & scalar(mask_)).apply(Op::popcount).as(atomic.dtype());
    };
    const Sliced value = sliced(LogicalAccess(atomic).value());
    Scalar total = scalar(builder().constant(atomic.dtype(), 0));
    if (value.is_uniform()) {
      total = scalar(value.scalar) * count(mask_);
    } else {
      for (int k = 0; const Value bits : arithmetic_.planes_of(value).bits)
        total = total + (count(bits) << k++);
    }
    builder().when(has_any(mask_),
                   [&] { uniform_element(atomic).update(atomic, std::array{total.value}); });
  }

  void update(const Node& atomic) {
    if (has_uniform_address(atomic)) return add_up(atomic);
    const std::optional<Reduction> reduction = reduction_of(atomic.atomic);
    require(reduction.has_value(), "this statement cannot run for a whole word");
    const Sliced old = values_[&atomic] = load(atomic);
    store(atomic, arithmetic_.compute(combining_op(reduction.value()), atomic.dtype(),
                                      {old, sliced(LogicalAccess(atomic).value())}));
  }

  std::vector<Sliced> run_masked(const Region& region, Value mask) {
    const Value outer = std::exchange(mask_, builder().binary(Op::bit_and, mask_, mask));
    rewrite_body(region);
    mask_ = outer;
    return sliced(region.yields);
  }

  void branch(const Node& node) {
    const Branch view(node);
    const Sliced condition = sliced(view.condition());
    const Value taken = arithmetic_.planes_of(condition).bits[0];
    if (taken == planes().ones() || taken == planes().zeros()) {
      const Region& side = taken == planes().ones() ? view.if_true() : view.if_false();
      return define(node.results, run_masked(side, planes().ones()));
    }
    const std::vector<Sliced> if_true = run_masked(view.if_true(), taken);
    const std::vector<Sliced> if_false =
        run_masked(view.if_false(), builder().unary(Op::bit_not, taken));
    for (std::size_t k = 0; k < node.results.size(); ++k) {
      values_[node.results[k]] = arithmetic_.compute(Op::select, node.results[k]->dtype(),
                                                     {condition, if_true[k], if_false[k]});
    }
  }

  void unroll(const Node& node) {
    const Loop loop(node);
    define(loop.carried(), sliced(loop.initial()));
    for (;; define(loop.carried(), sliced(loop.next()))) {
      require(++nodes_ <= most_nodes, "its body is too long");
      for (const Node* inner : loop.body().body) {
        if (inner->op != Op::exit_if) {
          visit(*inner);
          continue;
        }
        const Sliced ends = sliced(Exit(*inner).condition());
        require(ends.is_uniform() && ends.scalar->is_constant(),
                "the length of this loop is not a constant");
        if (ends.scalar->bits() != 0) return define(node.results, sliced(Exit(*inner).results()));
      }
    }
  }

  void emit_body(const Parallel& loop, const std::vector<WordSpan>& spans) {
    for (std::size_t axis = 0; axis < spans.size(); ++axis) {
      const WordSpan& span = spans[axis];
      const bool is_packed = axes_[axis].count > 1;
      values_[loop.indices()[axis]] = {is_packed ? Form::rising : Form::uniform, span.first};
      if (!is_packed) continue;
      own_ = span.word;
      count_ = static_cast<int>(axes_[axis].count);
      arithmetic_.begin_word(own_, count_);
      Scalar mask = scalar(whole_word());
      if (span.begin != nullptr)
        mask = mask & scalar(arithmetic_.lowest(span.begin)).apply(Op::bit_not);
      if (span.end != nullptr) mask = mask & scalar(arithmetic_.lowest(span.end));
      mask_ = mask.value;
    }
    rewrite_body(loop.body());
    mask_ = nullptr;
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::parallel) {
      return emit_word_loop(kernel_, builder(), node, mapped_bounds(node), axes_,
                            [&](const auto& spans) { emit_body(Parallel(node), spans); });
    }
    if (mask_ == nullptr) return copy(node);
    require(++nodes_ <= most_nodes, "its body is too long");
    switch (node.op) {
      case Op::load: values_[&node] = load(node); break;
      case Op::store: return store(node, sliced(LogicalAccess(node).value()));
      case Op::atomic: return update(node);
      case Op::branch: return branch(node);
      case Op::loop: return unroll(node);
      default: values_[&node] = arithmetic_.compute(node.op, node.dtype(), sliced(node.operands));
    }
  }

  Kernel& kernel_;
  std::vector<WordAxis> axes_;
  DType word_;
  SlicedArithmetic arithmetic_{builder(), word_};
  NodeMap<bool> invariant_ = analysis::invariant_values(source());
  std::map<Value, Sliced> values_;  // those of the loop's body
  int count_ = 1;                   // of the positions in a word
  Value own_ = nullptr;             // the loop's index on the axis of the words
  Value mask_ = nullptr;            // the positions that run the code; null outside the loop
  int nodes_ = 0;
};

}  // namespace

bool slice_bits(Kernel& kernel, Task& task) {
  const quant::Word* word = nullptr;
  walk(task.graph->root, [&](const Node& node) {
    const PackedField::Component* array = array_accessed(kernel, node);
    if (array != nullptr && array->packing.format().bits == 1) word = &array->packing.word;
  });
  if (word == nullptr || task.in_order || task.lanes_may_collide) return false;
  std::vector<WordAxis> axes = find_word_axes(kernel, task, Following::any_access);
  const auto is_packed = [](const WordAxis& axis) { return axis.count > 1; };
  if (std::ranges::count_if(axes, is_packed) != 1 ||
      std::ranges::find_if(axes, is_packed)->count != word->size())
    return false;
  try {
    auto graph = BitSlicer(kernel, *task.graph, std::move(axes), word->dtype).run();
    if (analysis::code_size(graph->root) > most_instructions * word->size())
      throw Obstacle{task.location, "its arithmetic is too wide"};
    task.graph = std::move(graph);
  } catch (const Obstacle& obstacle) {
    remark_once(task, obstacle.location,
                concatenate("the loop is not bit-vectorised, since ", obstacle.reason));
    return false;
  }
  remark_once(task, task.location,
              concatenate("the loop is bit-vectorised, ", word->size(), " elements to a word"));
  return true;
}

}  // namespace taichi_lite::passes
