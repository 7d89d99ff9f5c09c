#include "taichi_lite/analysis/usual_stride.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>

#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/operands.h"

namespace taichi_lite::analysis {
namespace {

using ir::Op;
using Guess = std::optional<std::int64_t>;

constexpr std::int64_t largest = 1 << 16;

// One side is usually a bound that few lanes reach.
Guess either(std::int64_t left, std::int64_t right) {
  if (left == 0 || right == 0 || left == right) return left == 0 ? right : left;
  return std::nullopt;
}

Guess guess_for(const ir::Node& node, const ir::NodeMap<Guess>& guesses, int lanes) {
  if (node.category() != ir::Category::arithmetic || !is_integer(node.dtype())) return std::nullopt;
  const ir::Value last = node.operands.back();
  const Guess first = guesses[node.op == Op::select ? ir::Select(node).if_true() : node.left()];
  const Guess second = guesses[last];
  if (!first || !second) return std::nullopt;
  const std::int64_t left = *first;
  const std::int64_t right = *second;
  const std::int64_t constant = std::clamp(last->integer().value_or(largest), -largest, largest);
  // Whether a whole vector fits in a period of this length.
  const auto fits = [&](std::int64_t period) {
    return right == 0 && period >= lanes * std::abs(left);
  };
  const std::int64_t power = constant >= 0 && constant < 16 ? std::int64_t{1} << constant : largest;
  switch (node.op) {
    case Op::add: return left + right;
    case Op::sub: return left - right;
    case Op::mul: return right == 0 ? Guess(left * constant) : std::nullopt;
    case Op::shift_left: return right == 0 ? Guess(left * power) : std::nullopt;
    case Op::min:
    case Op::max:
    case Op::select: return either(left, right);
    case Op::div:
    case Op::floor_div: return fits(constant) ? Guess(0) : std::nullopt;
    case Op::shift_right: return fits(power) ? Guess(0) : std::nullopt;
    case Op::rem:
    case Op::floor_mod: return fits(constant) ? first : std::nullopt;
    case Op::bit_and:
      return !last->is_constant() || fits(std::int64_t{1} << std::countr_one(
                                              static_cast<std::uint16_t>(last->bits())))
                 ? either(left, right)
                 : std::nullopt;
    case Op::abs:
    case Op::index_cast: return first;
    case Op::cast: return is_integer(last->dtype()) ? first : std::nullopt;
    default: return std::nullopt;
  }
}

// `a[i, 0]`, `a[i, 1]` and `a[i, 2]` together are usually all of a row. Gives that length for the
// product of `i` and the array's last extent.
std::map<ir::Value, std::int64_t> guess_row_lengths(const ir::Graph& graph) {
  std::map<ir::Value, std::int64_t> lengths;
  walk(graph.root, [&](const ir::Node& node) {
    if ((node.op != Op::read && node.op != Op::write) || node.immediate != 0) return;
    const ir::PhysicalAccess access(node);
    const auto terms = linear_form(access.offset(), 32).terms;
    const auto is_product = [](const LinearForm::Multiple& term) {
      return term.first->op == Op::mul && term.second == 1;
    };
    if (access.run_length() < 2 || !std::ranges::all_of(terms, is_product)) return;
    for (const auto& [product, coefficient] : terms) {
      if (std::ranges::count(product->operands, Op::mul, &ir::Node::op) == 0)
        lengths[product] = static_cast<std::int64_t>(access.run_length());
    }
  });
  return lengths;
}

}  // namespace

ir::NodeMap<Guess> guess_strides(const ir::Graph& graph, const ir::NodeMap<Variation>& variation,
                                 int lanes) {
  ir::NodeMap<Guess> guesses(graph);
  for (const ir::Node& node : graph.nodes) {
    if (!variation[&node].varying) guesses[&node] = variation[&node].stride;
  }
  const auto row_lengths = guess_row_lengths(graph);
  walk(graph.root, [&](const ir::Node& node) {
    if (!variation[&node].varying) return;
    Guess guess = guess_for(node, guesses, lanes);
    if (row_lengths.contains(&node)) {
      const auto [least, most] = std::minmax(guesses[node.left()], guesses[node.right()]);
      if (least == 0 && most == 1) guess = row_lengths.at(&node);
    }
    if (guess && std::abs(*guess) < largest) guesses[&node] = guess;
  });
  return guesses;
}

}  // namespace taichi_lite::analysis
