#include "taichi_lite/passes/quant/word_loops.h"

#include <algorithm>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Unrolled, the stores to a word's members become one, and their shifts constants.
constexpr std::int64_t unrolled_size_limit = 600;

// The axes that one access gives words, which may be none.
std::vector<WordAxis> axes_of(const Kernel& kernel, const Parallel& loop, const Node& access,
                              const quant::Word& word) {
  std::vector<WordAxis> axes(loop.axes());
  bool found = false;
  for (std::size_t k = 0; k < word.per_word.size(); ++k) {
    const std::int64_t count = word.per_word[k];
    if (count == 1) continue;
    const Value index = LogicalAccess(access).index(k);
    const analysis::LinearForm form = analysis::linear_form(index, bit_width(index->dtype()));
    if (form.terms.size() != 1 || form.terms[0].second != 1) continue;
    const auto axis = std::ranges::find(loop.indices(), form.terms[0].first);
    if (axis == loop.indices().end()) continue;
    const std::int64_t first = (kernel.buffer(access.buffer()).origin[k] - form.constant) % count;
    axes[static_cast<std::size_t>(axis - loop.indices().begin())] = {count, first};
    found = true;
  }
  return found ? axes : std::vector<WordAxis>{};
}

// The words that hold the indices of one axis.
struct Cover {
  Scalar first_word;
  Scalar last_word;
  Scalar begin;  // a position in the first
  Scalar end;    // and one in the last, or its length
};

Cover cover(GraphBuilder& builder, Bounds bounds, WordAxis axis) {
  const DType type = bounds.begin->dtype();
  const auto wide = [&](std::int64_t value) {
    return Scalar{&builder, builder.integer(DType::i64, value)};
  };
  const Scalar count = wide(axis.count);
  const Scalar first = Scalar{&builder, bounds.begin}.as(DType::i64) - wide(axis.first);
  const Scalar last = Scalar{&builder, bounds.end}.as(DType::i64) - wide(axis.first + 1);
  return {first.apply(Op::floor_div, count).as(type), last.apply(Op::floor_div, count).as(type),
          first.apply(Op::floor_mod, count).as(type),
          last.apply(Op::floor_mod, count).as(type) + 1};
}

WordSpan span_of(Scalar word, WordAxis axis, const Cover& cover) {
  const auto number = [&](std::int64_t value) {
    return Scalar{word.builder, word.builder->integer(word.value->dtype(), value)};
  };
  // A position that only the word at one end of the axis has in place of the usual one.
  const auto at_end = [&](Scalar end_word, Scalar position, std::int64_t usual) -> Value {
    if (axis.count == 1 || position.value->integer() == usual) return nullptr;
    return select(word.apply(Op::equal, end_word), position, number(usual)).value;
  };
  return {word.value, ((word * number(axis.count)) + number(axis.first)).value,
          at_end(cover.first_word, cover.begin, 0), at_end(cover.last_word, cover.end, axis.count)};
}

class WordGrouper : public Rewriter {
 public:
  WordGrouper(Kernel& kernel, const Graph& graph, std::vector<WordAxis> axes)
      : Rewriter(graph),
        kernel_(kernel),
        loop_(analysis::parallel_loop(graph)),
        axes_(std::move(axes)) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::parallel) return copy(node);
    emit_word_loop(kernel_, builder(), node, mapped_bounds(node), axes_,
                   [&](const std::vector<WordSpan>& spans) { emit_axis(0, spans); });
  }

  [[nodiscard]] bool is_unrolled(std::size_t axis, const WordSpan& span) const {
    std::int64_t size = body_size_;
    for (std::size_t inner = axis; inner < axes_.size(); ++inner) size *= axes_[inner].count;
    return size <= unrolled_size_limit && span.begin == nullptr && span.end == nullptr;
  }

  void emit_axis(std::size_t axis, const std::vector<WordSpan>& spans) {
    GraphBuilder& b = builder();
    if (axis == axes_.size()) return rewrite_body(loop_.body());
    const WordSpan& span = spans[axis];
    const Scalar first{&b, span.first};
    const auto emit_member = [&](Scalar position) {
      Value exists = b.boolean(true);
      if (span.begin != nullptr) exists = b.binary(Op::less_equal, span.begin, position.value);
      if (span.end != nullptr)
        exists = b.binary(Op::bit_and, exists, b.binary(Op::less, position.value, span.end));
      replace(loop_.indices()[axis], (first + position).value);
      if (exists->is_constant()) return emit_axis(axis + 1, spans);
      b.when(exists, [&] { emit_axis(axis + 1, spans); });
    };
    const auto count = static_cast<double>(axes_[axis].count);
    if (count == 1 || is_unrolled(axis, span)) {
      for (int k = 0; k < count; ++k) emit_member(first.constant(k));
      return;
    }
    b.loop({first.constant(0).value}, [&](const Values& carried) -> Values {
      const Scalar position{&b, carried[0]};
      b.exit_if(first.constant(count).apply(Op::less_equal, position).value, {});
      emit_member(position);
      return {(position + 1).value};
    });
  }

  Kernel& kernel_;
  Parallel loop_;
  std::vector<WordAxis> axes_;
  int body_size_ = analysis::code_size(loop_.body());
};

}  // namespace

const PackedField::Component* array_accessed(const Kernel& kernel, const Node& node) {
  if (!analysis::is_access(node)) return nullptr;
  const auto& packed = kernel.buffer(node.buffer()).packed;
  const auto component = LogicalAccess(node).component()->integer();
  if (!packed || !component) return nullptr;
  const PackedField::Component& found = packed->components.at(static_cast<std::size_t>(*component));
  return found.packing.word.is_array() ? &found : nullptr;
}

std::vector<WordAxis> find_word_axes(const Kernel& kernel, const Task& task, Following following) {
  const Node& loop = analysis::parallel_loop(*task.graph);
  std::vector<WordAxis> axes;
  if (kernel.sparse_domain(loop)) {
    const Domain& domain = kernel.domains[static_cast<std::size_t>(loop.domain)];
    for (std::size_t axis = 0; axis < domain.per_word.size(); ++axis)
      axes.push_back({domain.per_word[axis], domain.origin[axis]});
    return axes;
  }
  if (task.in_order || task.threads_per_block != 0) return axes;
  const auto search = [&](bool writes_only) {
    walk(Parallel(loop).body(), [&](const Node& node) {
      const PackedField::Component* array = array_accessed(kernel, node);
      if (axes.empty() && array != nullptr && (!writes_only || node.traits().writes))
        axes = axes_of(kernel, Parallel(loop), node, array->packing.word);
    });
  };
  search(true);
  if (following == Following::any_access) search(false);
  return axes;
}

void emit_word_loop(Kernel& kernel, GraphBuilder& builder, const Node& loop,
                    std::vector<Bounds> bounds, const std::vector<WordAxis>& axes,
                    const std::function<void(const std::vector<WordSpan>&)>& body) {
  std::vector<Cover> covers;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    covers.push_back(cover(builder, bounds[axis], axes[axis]));
    bounds[axis] = {covers[axis].first_word.value, (covers[axis].last_word + 1).value};
  }
  Attributes attributes{.subject = loop.subject};
  if (kernel.sparse_domain(loop)) {
    const Domain& elements = kernel.domains[static_cast<std::size_t>(loop.domain)];
    Domain words{.name = "the words of " + elements.name, .sparse = elements.sparse};
    for (const Bounds& axis : bounds) words.extents.push_back(axis.end->integer().value());
    words.origin.resize(bounds.size());
    attributes.domain = static_cast<int>(kernel.domains.size());
    kernel.domains.push_back(std::move(words));
  }
  builder.open_region();
  Values words;
  for (const Bounds& axis : bounds) words.push_back(builder.add_region_argument(axis.begin->type));
  std::vector<WordSpan> spans;
  spans.reserve(axes.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis)
    spans.push_back(span_of({&builder, words[axis]}, axes[axis], covers[axis]));
  body(spans);
  builder.set_location(loop.location);
  builder.parallel(bounds, builder.close_region(), attributes);
}

void group_words(Kernel& kernel, Task& task) {
  std::vector<WordAxis> axes = find_word_axes(kernel, task, Following::writes);
  if (axes.empty()) return;
  remark_once(task, task.location, "each iteration takes the elements of one word, one by one");
  task.graph = WordGrouper(kernel, *task.graph, std::move(axes)).run();
}

}  // namespace taichi_lite::passes
