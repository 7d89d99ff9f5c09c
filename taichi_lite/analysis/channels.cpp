#include "taichi_lite/analysis/channels.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/loops.h"

namespace taichi_lite::analysis {
namespace {

using namespace ir;

// Trying both orders of commutative operands could take exponential time.
constexpr int most_comparisons = 20'000;

// The node in whose region a node stands, or that defines a result or a region's argument.
struct Owner {
  const Node* node = nullptr;
  std::size_t position = 0;  // of the region, the result or the argument
};

Values exits_of(const Node& loop) {
  Values exits = Loop(loop).body().body;
  std::erase_if(exits, [](Value node) { return node->op != Op::exit_if; });
  return exits;
}

// Proves that a value for another channel is computed as one for channel 0 is.
class ChannelMatcher {
 public:
  // The last two list the accesses to buffers that change, in order, for the two channels.
  ChannelMatcher(const Kernel& kernel, const NodeMap<Owner>& owners, const Channels& channels,
                 std::int64_t channel, const Values& model, const Values& other)
      : kernel_(kernel), owners_(owners), channels_(channels), channel_(channel) {
    for (std::size_t k = 0; k < model.size(); ++k) partners_[model[k]] = other[k];
  }

  bool match(Value model, Value other) {
    if (assumed_.contains({model, other})) return true;
    if (++comparisons_ > most_comparisons || model->op != other->op || model->type != other->type)
      return false;
    // A carried value depends on itself, so a pair is taken to match while it is being compared.
    const std::size_t before = order_.size();
    assumed_.insert(order_.emplace_back(model, other));
    if (match_definitions(*model, *other)) return true;
    for (; order_.size() > before; order_.pop_back()) assumed_.erase(order_.back());
    return false;
  }

 private:
  bool match_all(std::span<const Value> model, std::span<const Value> other) {
    return std::ranges::equal(model, other, [&](Value x, Value y) { return match(x, y); });
  }

  // Whether both run under the same conditions.
  bool match_guards(Value model, Value other) {
    const Owner first = owners_[model];
    const Owner second = owners_[other];
    if (first.node->op != Op::branch || second.node->op != Op::branch)
      return first.node->op == Op::parallel && second.node->op == Op::parallel;
    return first.position == second.position &&
           match(Branch(*first.node).condition(), Branch(*second.node).condition()) &&
           match_guards(first.node, second.node);
  }

  bool match_accesses(const Node& model, const Node& other) {
    if (model.buffer() != other.buffer()) return false;
    const auto& moving = channels_.accesses;
    if (!moving.contains(&model) || !moving.contains(&other))
      return moving.contains(&model) == moving.contains(&other) &&
             match_all(model.operands, other.operands);
    if (moving.at(&model) != 0 || moving.at(&other) != channel_) return false;
    if (partners_.contains(&model) &&
        (partners_[&model] != &other || !match_guards(&model, &other)))
      return false;
    const std::size_t position = channel_position(kernel_.buffer(model.buffer()));
    for (std::size_t k = 0; k < model.operands.size(); ++k) {
      if (k != position && !match(model.operands[k], other.operands[k])) return false;
    }
    return true;
  }

  bool match_results(Owner model, Owner other) {
    if (model.node->op != other.node->op) return false;
    if (model.node->op == Op::branch) {
      return match(Branch(*model.node).condition(), Branch(*other.node).condition()) &&
             std::ranges::equal(model.node->regions, other.node->regions,
                                [&](const Region& x, const Region& y) {
                                  return match(x.yields[model.position], y.yields[other.position]);
                                });
    }
    if (partners_.try_emplace(model.node, other.node).first->second != other.node) return false;
    return std::ranges::equal(exits_of(*model.node), exits_of(*other.node), [&](Value x, Value y) {
      return match(Exit(*x).condition(), Exit(*y).condition()) &&
             match(Exit(*x).results()[model.position], Exit(*y).results()[other.position]);
    });
  }

  bool match_carried(Owner model, Owner other) {
    if (!partners_.contains(model.node) || partners_[model.node] != other.node) return false;
    const Loop first(*model.node);
    const Loop second(*other.node);
    return match(first.initial()[model.position], second.initial()[other.position]) &&
           match(first.next()[model.position], second.next()[other.position]);
  }

  bool match_definitions(const Node& model, const Node& other) {
    if (is_access(model)) return match_accesses(model, other);
    if (model.op == Op::result) return match_results(owners_[&model], owners_[&other]);
    if (model.op == Op::region_argument && owners_[&model].node->op == Op::loop)
      return match_carried(owners_[&model], owners_[&other]);
    if (model.category() != Category::arithmetic) return &model == &other;
    return match_all(model.operands, other.operands) ||
           (info(model.op).commutative && match(model.left(), other.right()) &&
            match(model.right(), other.left()));
  }

  const Kernel& kernel_;
  const NodeMap<Owner>& owners_;
  const Channels& channels_;
  std::int64_t channel_;
  std::map<Value, Value> partners_;  // of accesses to buffers that change, and of loops
  std::set<std::pair<Value, Value>> assumed_;
  std::vector<std::pair<Value, Value>> order_;  // in which those were assumed
  int comparisons_ = 0;
};

class ChannelFinder {
 public:
  ChannelFinder(const Kernel& kernel, const Graph& graph, std::size_t axis)
      : kernel_(kernel),
        graph_(graph),
        loop_(parallel_loop(graph)),
        pixel_(loop_.indices()[axis]),
        channel_(axis + 1 < loop_.axes() ? loop_.indices().back() : nullptr),
        accesses_(kernel, graph.root, {}),
        moves_(graph, false),
        owners_(graph) {
    moves_[pixel_] = true;
    if (channel_ != nullptr) moves_[channel_] = true;
  }

  std::optional<Channels> run() {
    bool fits = true;
    walk(graph_.root, [&](const Node& node) { fits = fits && admit(node); });
    walk(graph_.root, [&](const Node& node) {
      for (const Region& region : node.regions) fits = fits && !any_moves(region.yields);
    });
    if (!fits || changing_.empty()) return std::nullopt;
    if (channel_ == nullptr && !are_channels_alike()) return std::nullopt;
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool any_moves(std::span<const Value> values) const {
    return std::ranges::any_of(values, [&](Value value) { return moves_[value]; });
  }

  void adopt(const Node& node) {
    const auto number = [&](const Values& values) {
      for (std::size_t k = 0; k < values.size(); ++k) owners_[values[k]] = {&node, k};
    };
    number(node.results);
    for (std::size_t k = 0; k < node.regions.size(); ++k) {
      number(node.regions[k].arguments);
      for (const Node* inner : node.regions[k].body) owners_[inner] = {&node, k};
    }
  }

  bool admit(const Node& node) {
    if (node.is_movable()) {
      moves_[&node] = any_moves(node.operands);
      return true;
    }
    if (node.op == Op::load || node.op == Op::store) return admit_access(node);
    adopt(node);
    return (node.op == Op::parallel || node.op == Op::branch || node.op == Op::loop ||
            node.op == Op::exit_if) &&
           !any_moves(node.operands);
  }

  [[nodiscard]] bool picks_nearby_pixel(Value index) const {
    LinearForm form = linear_form(index, 32);
    return index->dtype() == DType::i32 && form.take(pixel_) == 1 &&
           std::ranges::none_of(form.terms, [&](const auto& term) { return moves_[term.first]; });
  }

  bool admit_access(const Node& node) {
    const LogicalAccess access(node);
    const bool is_read_only = accesses_.is_read_only(node.buffer());
    if (!any_moves(node.operands)) return is_read_only;
    const Buffer& buffer = kernel_.buffer(node.buffer());
    const std::size_t position = channel_position(buffer);
    const std::size_t pixel = access.indices().size() - (position == 0 ? 0 : 1);
    if (buffer.rank == 0 || pixel == 0 || accesses_.is_aliased(node.buffer())) return false;
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      if (k != position && k != pixel && moves_[node.operands[k]]) return false;
    }
    const Value channel = access.address()[position];
    if (!picks_nearby_pixel(access.address()[pixel]) || channel->dtype() != DType::i32)
      return false;
    if (channel_ != nullptr ? channel != channel_ : !channel->is_constant()) return false;
    found_.accesses[&node] = channel->integer().value_or(0);
    if (!is_read_only) changing_[found_.accesses[&node]].push_back(&node);
    return true;
  }

  bool are_channels_alike() {
    found_.unrolled = std::ssize(changing_);
    if (found_.unrolled < 2) return false;
    const Values& model = changing_[0];
    for (std::int64_t channel = 1; channel < found_.unrolled; ++channel) {
      const Values& other = changing_[channel];
      if (other.empty() || other.size() != model.size()) return false;
      ChannelMatcher matcher(kernel_, owners_, found_, channel, model, other);
      if (!std::ranges::equal(model, other, [&](Value x, Value y) { return matcher.match(x, y); }))
        return false;
    }
    return true;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  Parallel loop_;
  Value pixel_;
  Value channel_;  // the loop's last index, if that counts the channels
  Accesses accesses_;
  NodeMap<bool> moves_;  // arithmetic on those two
  NodeMap<Owner> owners_;
  std::map<std::int64_t, Values> changing_;  // each channel's accesses to buffers that change
  Channels found_;
};

}  // namespace

std::size_t channel_position(const Buffer& buffer) {
  return buffer.element.count() > 1 ? 0 : static_cast<std::size_t>(buffer.rank);
}

std::optional<Channels> find_channels(const Kernel& kernel, const Graph& graph, std::size_t axis) {
  return ChannelFinder(kernel, graph, axis).run();
}

}  // namespace taichi_lite::analysis
