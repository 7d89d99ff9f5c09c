#include "taichi_lite/analysis/cost.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <unordered_set>
#include <utility>

#include "taichi_lite/analysis/byte_tables.h"
#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/index_ranges.h"
#include "taichi_lite/analysis/lane_updates.h"
#include "taichi_lite/analysis/list_matches.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/windows.h"

namespace taichi_lite::analysis {
namespace {

using ir::Op;

constexpr double assumed_trips = 32;
constexpr std::int64_t assumed_cells = 32;  // in the chunk of a list
// A gather from a sparse tree's table, which the gather or scatter that follows has to wait for.
// A gather from a list costs as much, since one lane alone would read its chunk in order.
constexpr double table_lookup = 12;
// The vector of a list's old lengths cannot be loaded before all earlier stores have left the core.
constexpr double append_in_lanes = 30;
constexpr double misprediction = 6;       // the average share of one data-dependent scalar branch
constexpr double match_share = 1.0 / 16;  // of the entries of a list, for the one looked for
// A divergent loop runs for as long as its slowest lane, and a search varies more than a count.
constexpr double idle_lanes = 1.5;
constexpr double idle_lanes_in_search = 3;
// Unrelated walks of a tree vary most, and each step waits for the lane whose node lies farthest.
constexpr double idle_lanes_in_walk = 5;
constexpr double keeping_masks = 6;  // in each trip of such a loop
// The wait for a read whose result gives the next address. All the lanes wait together.
constexpr double read_latency = 12;
constexpr double inner_vector_gain = 4;
constexpr std::size_t piece_bytes = 16;

bool is_exit(const ir::Node* node) { return node->op == Op::exit_if; }

// Such a branch is seldom taken.
bool claims_block(const ir::Node& branch) {
  return std::ranges::count(ir::Branch(branch).if_true().body, Op::claim_block, &ir::Node::op) > 0;
}

// Whether a loop sums over consecutive elements, which LLVM vectorises by itself in one-lane code.
bool is_contiguous_sum(const ir::Node& loop) {
  const ir::Region& body = loop.regions[0];
  if (body.arguments.empty() || std::ranges::count_if(body.body, is_exit) != 1) return false;
  ir::Value counter = nullptr;
  for (std::size_t k = 0; k < body.arguments.size(); ++k) {
    const ir::Value next = body.yields[k];
    if (next->op != Op::add || next->left() != body.arguments[k]) return false;
    if (is_float(next->dtype()) && !next->fast) return false;
    if (next->right()->integer() == 1) counter = body.arguments[k];
  }
  return std::ranges::all_of(body.body, [&](const ir::Node* node) {
    if (node->op != Op::read) return is_exit(node) || node->category() == ir::Category::arithmetic;
    LinearForm offset = linear_form(ir::PhysicalAccess(*node).offset(), 32);
    const std::int64_t step = offset.take(counter);

    return (step == 0 || step == 1) && std::ranges::all_of(offset.terms, [&](const auto& term) {
             return is_fixed_in(loop, term.first);
           });
  });
}

// Whether each lane begins a counted loop elsewhere, but all make as many trips.
bool has_uniform_length(const ir::Node& loop, const ir::NodeMap<Variation>& variation) {
  const std::optional<Counter> counter = find_fixed_counter(loop);
  if (!counter) return false;
  const int bits = bit_width(counter->index->dtype());
  LinearForm length = linear_form(counter->end, bits);
  length.add(linear_form(counter->begin, bits), -1);
  return std::ranges::all_of(length.terms,
                             [&](const auto& term) { return variation[term.first].is_uniform(); });
}

// Whether a loop takes its work from a local array, as a walk of a tree does from its stack.
bool pops_stack(const ir::Node& loop, const ir::NodeMap<Variation>& variation) {
  if (find_counter(loop)) return false;
  bool pops = false;
  walk(loop.regions[0], [&](const ir::Node& node) {
    pops =
        pops || (node.op == Op::read && ir::PhysicalAccess(node).pointer()->op == Op::local_base &&
                 variation[ir::PhysicalAccess(node).offset()].varying);
  });
  return pops;
}

// Whether the lanes bring more to a loop than arithmetic on their indices. The rays of neighbouring
// pixels take much the same way, and those that are loaded or have bounced need not.
bool starts_from_data(const ir::Node& loop, const ir::NodeMap<Variation>& variation) {
  std::unordered_set<ir::Value> seen;
  for (ir::Values pending = outside_values(loop); !pending.empty();) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (!variation[value].varying || !seen.insert(value).second) continue;
    if (!value->is_movable()) return true;
    pending.insert(pending.end(), value->operands.begin(), value->operands.end());
  }
  return false;
}

class Estimator {
 public:
  Estimator(const ir::Kernel& kernel, const ir::NodeMap<Variation>& variation, int lanes,
            const Target& target, const LoopScales& scales)
      : kernel_(kernel), variation_(variation), lanes_(lanes), target_(target), scales_(scales) {}

  Cost run(const ir::Region& body) {
    cost_.total = 2;
    add_region(body, 1);
    return cost_;
  }

  Cost run_one_trip(const ir::Node& loop) {
    add_trips(loop, 1);
    return cost_;
  }

 private:
  void add_trips(const ir::Node& loop, double weight) {
    const ir::Node* outer = std::exchange(loop_, &loop);
    if (lanes_ > 1 && is_divergent(loop, variation_)) cost_.total += keeping_masks * weight;
    const int chained_reads = count_chained_reads(loop);
    cost_.total += read_latency * chained_reads * weight;
    cost_.has_chained_reads = cost_.has_chained_reads || chained_reads > 0;
    add_region(loop.regions[0], weight);
    loop_ = outer;
  }

  [[nodiscard]] double registers(DType type) const {
    return std::max(
        1.0, lanes_ * std::max(bit_width(type), 32) / static_cast<double>(target_.vector_bits));
  }

  void add_lane_wise(double each, double weight) {
    cost_.total += each * lanes_ * weight;
    cost_.lane_wise += each * lanes_ * weight;
  }

  void add_arithmetic(const ir::Node& node, double weight) {
    const double scalar = info(node.op).cost;
    if (lanes_ == 1 || !variation_[&node].varying) {
      cost_.total += scalar * weight;
      return;
    }
    const DType from = node.operand_type();
    const DType type = bit_width(from) > bit_width(node.dtype()) ? from : node.dtype();
    const auto is_long = [](DType each) { return is_integer(each) && bit_width(each) == 64; };
    const bool divides = node.traits().divides;
    const bool converts =
        node.op == Op::cast && is_float(from) != is_float(node.dtype()) && from != DType::u1;
    // Only AVX-512 converts between floats and 64-bit integers, which is also how it divides them.
    const bool has_long_lanes = target_.vector_bits >= 512;
    if ((divides || converts) && !has_long_lanes && (is_long(from) || is_long(node.dtype()))) {
      add_lane_wise(scalar + 2, weight);
      return;
    }
    // Integers are divided by anything but a constant in f64.
    const bool in_doubles = divides && is_integer(type) && !node.right()->is_constant();
    const double factor = in_doubles ? 3.5 : 1;
    const double cost =
        scalar * registers(type) * (node.op == Op::mul && is_long(type) ? 5 : factor) * weight;
    cost_.total += cost;
    if (bit_width(type) == 64 || in_doubles) cost_.wide += cost;
    if (type == DType::f64) cost_.doubles += cost;
  }

  void add_access(const ir::Node& node, double weight) {
    const ir::Buffer& buffer = kernel_.buffer(node.buffer());
    const ir::PhysicalAccess access(node);
    const auto count =
        static_cast<double>(node.op == Op::read ? access.run_length() : access.data().size());
    const double scalar = node.op == Op::update ? 1 + (2 * count) : count;
    const Variation offset = variation_[access.offset()];
    const bool is_local = buffer.kind == ir::Buffer::Kind::local;
    const auto stride = static_cast<double>(std::abs(offset.stride));
    if (lanes_ == 1 || (node.op == Op::read && offset.is_uniform() && !is_local)) {
      // One lane alone cannot combine the updates that repeat an element, and waits for each.
      const bool waits =
          node.sharing == ir::Sharing::copied && may_repeat(access.offset(), variation_);
      cost_.total += (scalar + (waits ? 1 : 0)) * weight;
    } else if (node.op == Op::update && classify_update(node, offset) != LaneUpdate::scattered) {
      cost_.total += (node.used ? 8 : 3 * count) * registers(buffer.dtype) * weight;
    } else if (target_.vector_bits >= 512 && table_index(kernel_, node) != nullptr) {
      cost_.total += 6 * weight;
    } else if (is_blended_write(node, offset)) {
      cost_.total += 4 * stride * registers(buffer.dtype) * weight;
    } else if (node.op != Op::update && !offset.varying &&
               (is_local || stride == 1 || stride == count)) {
      cost_.total += count * registers(buffer.dtype) * (stride > 1 ? 3 : 1) * weight;
    } else if (node.op == Op::read && offset.varying &&
               (buffer.is_bookkeeping || (buffer.column_of && in_divergent_loop_))) {
      add_lane_wise(table_lookup, weight);
    } else if (node.op == Op::update && node.used) {
      add_lane_wise(buffer.is_bookkeeping ? append_in_lanes : append_in_lanes / 3, weight);
    } else if (node.op != Op::update) {
      add_lane_wise(cost_for_each_lane(node, access.run_length(), offset), weight);
    } else if (node.op == Op::update && node.atomic == ir::AtomicOp::add && count > 1) {
      add_lane_wise(3 + (count / 4), weight);
    } else {
      add_lane_wise(scalar + 2, weight);
    }
  }

  // A match in any one lane makes all of them run the branch.
  void add_match(const ir::Branch& branch, double weight) {
    const int tries = variation_[branch.condition()].is_uniform() ? 1 : lanes_;
    cost_.total += 2 * weight;
    add_region(branch.if_true(), weight * (1 - std::pow(1 - match_share, tries)));
    add_region(branch.if_false(), weight);
  }

  void add_region(const ir::Region& region, double weight) {
    for (const ir::Node* node : region.body) {
      if (node->category() == ir::Category::arithmetic) {
        // The back end moves the rest out of the loop.
        if (loop_ == nullptr || !is_fixed_in(*loop_, node)) add_arithmetic(*node, weight);
      } else if (is_access(*node)) {
        add_access(*node, weight);
      } else if (node->op == Op::lane_loop) {
        const double count =
            static_cast<double>(ir::LaneLoop(*node).count()->integer().value_or(assumed_cells));
        add_region(node->regions[0], weight * std::ceil(count / lanes_));
      } else if (node->op == Op::in_turns) {
        if (lanes_ > 1) cost_.total += info(node->op).cost * weight;
        add_region(node->regions[0], weight);
      } else if (node->op == Op::release_block) {
        add_lane_wise(info(node->op).cost, weight);
      } else if (node->op == Op::branch && claims_block(*node)) {
        cost_.total += 2 * weight;
      } else if (node->op == Op::branch && is_range_test(kernel_, ir::Branch(*node).condition())) {
        cost_.total += weight;
        add_region(ir::Branch(*node).if_true(), weight);
      } else if (loop_ != nullptr && is_list_match(*loop_, *node)) {
        add_match(ir::Branch(*node), weight);
      } else if (node->op == Op::branch) {
        const bool together = variation_[ir::Branch(*node).condition()].is_uniform();
        cost_.total += weight * (!together && lanes_ == 1 ? misprediction : 2);
        for (const ir::Region& side : node->regions)
          add_region(side, together || lanes_ == 1 ? weight / 2 : weight * 0.75);
      } else if (node->op == Op::loop) {
        // A rolled loop is short, and seldom run.
        const auto trips = node->rolled ? 1 : estimate_trips(*node);
        const bool divergent = is_divergent(*node, variation_);
        cost_.has_open_loop = cost_.has_open_loop || !trips;
        cost_.has_divergent_loop = cost_.has_divergent_loop || divergent;
        double repeats = trips.value_or(assumed_trips);
        if (lanes_ > 1) {
          repeats *= idle_factor(*node, variation_);
        } else if (repeats >= assumed_trips && is_contiguous_sum(*node)) {
          repeats /= inner_vector_gain;
        }
        if (const auto scale = scales_.find(node); scale != scales_.end()) repeats *= scale->second;
        const bool outer = std::exchange(in_divergent_loop_, in_divergent_loop_ || divergent);
        add_trips(*node, std::min(weight * repeats, 1e12));
        in_divergent_loop_ = outer;
      } else {
        cost_.total += info(node->op).cost * weight;
      }
    }
  }

  const ir::Kernel& kernel_;
  const ir::NodeMap<Variation>& variation_;
  int lanes_;
  const Target& target_;
  const LoopScales& scales_;
  Cost cost_;
  const ir::Node* loop_ = nullptr;  // the innermost serial one
  bool in_divergent_loop_ = false;
};

}  // namespace

int code_size(const ir::Region& body) {
  constexpr int loop_size = 150;
  int size = 0;
  walk(body,
       [&](const ir::Node& node) { size += node.op == Op::loop ? loop_size : info(node.op).cost; });
  return size;
}

bool is_written_in_pieces(DType type, std::size_t scalars) {
  return scalars * static_cast<std::size_t>(byte_size(type)) % piece_bytes == 0;
}

double cost_for_each_lane(const ir::Node& access, std::size_t scalars, Variation offsets) {
  const auto count = static_cast<double>(scalars);
  if (access.op == Op::write &&
      !is_written_in_pieces(ir::PhysicalAccess(access).value()->dtype(), scalars))
    return (2 * count) + 2;
  return (offsets.varying ? 1.5 : 0) + (count > 4 ? 0.55 * count : 1.5);
}

double idle_factor(const ir::Node& loop, const ir::NodeMap<Variation>& variation) {
  if (!is_divergent(loop, variation)) return 1;
  if (!has_one_exit(loop)) return idle_lanes_in_search;
  if (pops_stack(loop, variation) && starts_from_data(loop, variation)) return idle_lanes_in_walk;
  // Windows differ in length only at the borders.
  return find_window(loop) || has_uniform_length(loop, variation) ? 1 : idle_lanes;
}

Cost estimate_trip(const ir::Kernel& kernel, const ir::Node& loop,
                   const ir::NodeMap<Variation>& variation, int lanes, const Target& target,
                   const LoopScales& scales) {
  return Estimator(kernel, variation, lanes, target, scales).run_one_trip(loop);
}

Cost estimate_cost(const ir::Kernel& kernel, const ir::Region& body,
                   const ir::NodeMap<Variation>& variation, int lanes, const Target& target,
                   const LoopScales& scales) {
  return Estimator(kernel, variation, lanes, target, scales).run(body);
}

}  // namespace taichi_lite::analysis
