#include "taichi_lite/passes/quant/find_members.h"

#include <algorithm>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/packed_field.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/runtime/signature.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class MemberFinder : public Rewriter {
 public:
  MemberFinder(const Kernel& kernel, const Graph& graph, std::map<int, WordsOfMembers>& words)
      : Rewriter(graph), kernel_(kernel), words_(words) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op == Op::loop) note_counter(node);
    if (node.op == Op::parallel) {
      for (const Value index : Parallel(node).indices()) counters_.insert(index);
    }
    if (!analysis::is_access(node) || !kernel_.buffer(node.buffer()).packed) return copy(node);
    const auto known = LogicalAccess(node).component()->integer();
    const Values result = known ? access(node, static_cast<std::size_t>(*known)) : pick(node, 0);
    if (!result.empty()) replace(&node, result[0]);
  }

  void note_counter(const Node& loop) {
    const auto counter = analysis::find_counter(loop);
    if (!counter) return;
    counters_.insert(counter->index);
    if (counter->begin->integer().value_or(-1) >= 0 && counter->end->is_constant())
      ends_[counter->index] = counter->end->integer().value();
  }

  // Components may lie in different words, so one that is chosen at run time takes branches.
  Values pick(const Node& node, std::size_t first) {
    if (first + 1 == kernel_.buffer(node.buffer()).components.size()) return access(node, first);
    const Scalar component{&builder(), mapped(LogicalAccess(node).component())};
    return builder().branch(
        component.apply(Op::equal, component.with_bits(first)).value,
        [&] { return access(node, first); }, [&] { return pick(node, first + 1); });
  }

  Values access(const Node& node, std::size_t component) {
    GraphBuilder& b = builder();
    const Buffer& field = kernel_.buffer(node.buffer());
    const auto& [words, packing] = field.packed->components.at(component);
    const int number = static_cast<int>(kernel_.buffers.size()) + words;
    words_[number] = {words, &packing.word};
    Element member = mapped_element(node).in(number);
    Scalar position{&b, b.integer(DType::i32, packing.member)};
    for (std::size_t axis = 0; axis < packing.word.per_word.size(); ++axis) {
      const std::int64_t count = packing.word.per_word[axis];
      const auto [word, within] =
          divide(LogicalAccess(node).index(axis), field.origin[axis], count);
      member.indices[axis] = word.value;
      position = (position * static_cast<double>(count)) + within.as(DType::i32);
    }
    member.component = position.value;
    const Values data = mapped(LogicalAccess(node).data());
    if (node.op == Op::load) return {member.load()};
    if (node.op == Op::atomic) return {member.update(node, data)};
    member.store(data[0]);
    return {};
  }

  // The quotient and the remainder of `index - origin`. Counters times a multiple of `count` stay
  // out of the division, so that an index such as `32 * w + k` plainly lies in word `w`. That would
  // be wrong for a sum that wraps, as one with a hash or a huge constant may.
  std::pair<Scalar, Scalar> divide(Value index, std::int64_t origin, std::int64_t count) {
    GraphBuilder& b = builder();
    const DType type = bit_width(index->dtype()) == 64 ? DType::i64 : DType::i32;
    const auto number = [&](std::int64_t value) { return Scalar{&b, b.integer(type, value)}; };
    const auto widened = [&](Value value) { return Scalar{&b, mapped(value)}.as(type); };
    if (count == 1) return {widened(index) - number(origin), number(0)};
    analysis::LinearForm form = analysis::linear_form(index, bit_width(type));
    if (form.constant <= -narrow_offset_limit || form.constant >= narrow_offset_limit)
      form = {.terms = {{index, 1}}};
    const std::int64_t constant = form.constant - origin;
    const std::int64_t left_over = ((constant % count) + count) % count;
    Scalar words = number(0);
    Scalar rest = number(left_over);
    std::int64_t end = left_over + 1;  // of the range of `rest`, or more than `count` if unknown
    for (const auto& [term, factor] : form.terms) {
      if (factor % count == 0 && counters_.contains(term)) {
        words = words + (widened(term) * number(factor / count));
        continue;
      }
      rest = rest + (widened(term) * number(factor));
      const auto known = ends_.find(term);
      const bool is_small = known != ends_.end() && known->second <= count && factor > 0;
      end += is_small && factor < count ? factor * std::max<std::int64_t>(known->second - 1, 0)
                                        : count;
    }
    words = words + number((constant - left_over) / count);
    if (end <= count) return {words, rest};
    return {words + rest.apply(Op::floor_div, number(count)),
            rest.apply(Op::floor_mod, number(count))};
  }

  const Kernel& kernel_;
  std::map<int, WordsOfMembers>& words_;
  std::set<Value> counters_;            // of parallel and serial loops
  std::map<Value, std::int64_t> ends_;  // of the counters that are never negative
};

}  // namespace

MemberGraph find_members(const Kernel& kernel, const Graph& graph) {
  MemberGraph found;
  found.graph = MemberFinder(kernel, graph, found.words).run();
  return found;
}

}  // namespace taichi_lite::passes
