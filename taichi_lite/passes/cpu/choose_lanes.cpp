#include "taichi_lite/passes/cpu/choose_lanes.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/cpu/recursion_lanes.h"
#include "taichi_lite/passes/integers/narrow_integers.h"
#include "taichi_lite/passes/loops/single_iteration.h"
#include "taichi_lite/passes/nests/inner_lanes.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Local buffers live on the stack of whichever thread runs the task.
constexpr std::int64_t stack_limit = std::int64_t{1} << 20;
// Vector code has to be estimated at under this share of the scalar cost to be chosen.
constexpr double worthwhile = 0.8;
// A short scalar loop retires more instructions in a cycle than the gathers that replace it do.
constexpr double worth_gathering = 0.5;
// The same in loops over lists, of which one lane reads each in order while the lanes gather.
constexpr double worth_gathering_in_lists = 0.6;
// The same share for a loop that runs in order, where only an inner loop would have the lanes.
constexpr double worth_leaving_scalars = 0.5;
// Longer bodies have enough independent work, and would spill at twice the width.
constexpr int short_body = 250;
// Up to this size, the loop's own counting and branching take a large share of each step.
constexpr int tiny_body = 64;
constexpr int cache_line_bits = 512;
// The masked steps at the ends of a shorter row would cost more at twice the width than it saves.
constexpr std::int64_t long_row = 128;

struct Choice {
  int lanes;
  std::string reason;
  NestPlan plan = {};
};

std::string_view needs_one_lane(const Task& task, const Region& body) {
  if (!task.lanes_reason.empty()) return task.lanes_reason;  // an earlier pass has decided
  if (task.in_order) return "its iterations may depend on one another, so they run in order";
  if (task.lanes_may_collide) return "neighbouring iterations may read and assign one element";
  bool prints = false;
  walk(body, [&](const Node& node) { prints = prints || node.op == Op::print; });
  if (prints) return "the loop prints";
  // A lane that waits for a lock would wait forever if a neighbour that runs in step held it.
  return analysis::awaited_atomics(body).empty() ? ""
                                                 : "an inner loop may wait on an atomic's result";
}

// The share of the scalar cost that this vector code has to stay under.
double margin_for(const analysis::Cost& vector) {
  const bool walks_lists = vector.has_divergent_loop && !vector.has_chained_reads;
  return walks_lists && vector.lane_wise > 0.6 * vector.total ? worth_gathering_in_lists
                                                              : worthwhile;
}

// In a long body of this kind, two registers for each value only spill, and take twice as long to
// compile. A chain of reads still needs many lanes to hide its waits.
bool gathers_doubles(const analysis::Cost& vector) {
  return !vector.has_chained_reads && vector.lane_wise > 0.25 * vector.total &&
         vector.doubles > 0.45 * (vector.total - vector.lane_wise);
}

class LaneChooser {
 public:
  LaneChooser(const Kernel& kernel, const Task& task, Variant variant, const Target& target)
      : kernel_(kernel),
        task_(task),
        variant_(variant),
        target_(target),
        loop_(analysis::parallel_loop(*task.graph)),
        cells_(analysis::lane_loop(loop_)),
        variation_(
            analysis::find_variation(kernel, *task.graph, analysis::find_interior(*task.graph))) {}

  [[nodiscard]] analysis::Cost cost(int lanes, const analysis::LoopScales& scales = {}) const {
    analysis::Cost cost =
        analysis::estimate_cost(kernel_, loop_.regions[0], variation_, lanes, target_, scales);
    // The estimate is for `lanes` iterations, and with a lane loop one pass of the body is only
    // one.
    if (cells_ != nullptr) {
      for (double* part : {&cost.total, &cost.lane_wise, &cost.wide, &cost.doubles}) *part *= lanes;
    }
    return cost;
  }

  [[nodiscard]] Choice choose(int requested) const {
    if (task_.threads_per_block > 0) return {task_.lanes, task_.lanes_reason};
    if (const auto reason = needs_one_lane(task_, loop_.regions[0]); !reason.empty())
      return {1, std::string(reason)};
    if (task_.hints.lanes != 0) requested = task_.hints.lanes;
    Choice choice = analysis::uses_call_stack(kernel_, loop_.regions[0])
                        ? choose_for_recursion(requested)
                        : choose_for_plain_loop(requested);
    const std::int64_t bytes = analysis::local_bytes(kernel_, task_, stack_limit);
    while (bytes * choice.lanes > stack_limit)
      choice = {choice.lanes / 2, "each lane needs large local arrays"};
    return choice;
  }

 private:
  // The most lanes that the loop's shape can keep busy.
  [[nodiscard]] Choice widest_useful(const analysis::Cost& scalar) const {
    if (cells_ != nullptr) {
      const auto count = static_cast<unsigned>(LaneLoop(*cells_).count()->integer().value_or(1024));
      return {static_cast<int>(std::bit_ceil(count)),
              concatenate("a strip of a block has ", count, " cells")};
    }
    const std::size_t axes = loop_.regions[0].arguments.size();
    const auto row = analysis::static_extent(loop_, axes - 1);
    if (!row || *row >= 1024) return {1024, ""};
    const auto length = static_cast<unsigned>(std::max<std::int64_t>(*row, 1));
    const auto threads = static_cast<unsigned>(std::max(target_.threads, 1));
    if (axes == 1 && threads > 1 && (scalar.has_open_loop || scalar.total > 1e4)) {
      return {static_cast<int>(std::bit_ceil((length + threads - 1) / threads)),
              "its few iterations are shared among the threads"};
    }
    return {static_cast<int>(std::bit_ceil(length)),
            concatenate("its innermost axis has length ", *row)};
  }

  [[nodiscard]] Choice choose_for_plain_loop(int requested) const {
    Choice choice = requested != 0 ? Choice{requested, "this width was requested"} : estimate();
    if (task_.hints.lanes != 0 || requested == 1) return choice;
    return consider_nest(std::move(choice), requested);
  }

  [[nodiscard]] Choice choose_for_recursion(int requested) const {
    if (requested != 0) {
      return {std::min(requested, most_recursive_lanes),
              "this width was requested, or is the most that a recursion takes"};
    }
    const int lanes = std::min(target_.vector_bits / 32, most_recursive_lanes);
    if (widest_useful(cost(1)).lanes < lanes ||
        !recursion_repays_lanes(loop_.regions[0], variation_))
      return {1, "each iteration takes its own way through a recursion"};
    return {lanes, "its recursion is mostly arithmetic that the lanes run in step"};
  }

  // Lanes that would gather in an inner loop may do better along it, or with its trips joined.
  [[nodiscard]] Choice consider_nest(Choice plain, int requested) const {
    if (cells_ != nullptr || !analysis::has_loops(loop_.regions[0])) return plain;
    const int lanes = requested != 0 ? requested : target_.vector_bits / 32;
    const int widest = widest_useful(cost(1)).lanes;
    const int busy = std::min(lanes, widest);
    NestPlan plan = plan_nest(kernel_, *task_.graph, variation_, lanes, busy, variant_, target_);
    if (requested != 0) return {lanes, std::move(plain.reason), std::move(plan)};
    const double as_written = cost(plain.lanes).total / std::min(plain.lanes, widest);
    if (plan.scales.empty()) return plain;
    const analysis::Cost planned = cost(lanes, plan.scales);
    double margin = worthwhile;
    if (plain.lanes == 1) margin = plan.is_mostly_gathers ? worth_gathering : margin_for(planned);
    if (planned.total / busy > margin * as_written) return plain;
    return {lanes, "the usual width for this CPU", std::move(plan)};
  }

  // A loop over one axis that turns out short costs little at any width.
  [[nodiscard]] bool has_long_rows() const {
    if (cells_ != nullptr) return false;
    const std::size_t axes = loop_.regions[0].arguments.size();
    const auto row = analysis::static_extent(loop_, axes - 1);
    return row ? *row >= long_row : axes == 1;
  }

  // Whether `accumulate_in_loops` will hold a total along rows that may be long.
  [[nodiscard]] bool accumulates_rows() const {
    const Region& body = loop_.regions[0];
    const auto row = analysis::static_extent(loop_, body.arguments.size() - 1);
    return row.value_or(long_row) >= long_row && std::ranges::any_of(body.body, [&](Value node) {
             return node->op == Op::update && node->sharing == Sharing::copied &&
                    variation_[PhysicalAccess(*node).offset()].is_uniform();
           });
  }

  [[nodiscard]] Choice estimate() const {
    const analysis::Cost scalar = cost(1);
    const int native = target_.vector_bits / 32;
    Choice widest = widest_useful(scalar);
    if (widest.lanes <= 2) return {1, widest.reason};
    const int lanes = std::min(native, widest.lanes);
    const analysis::Cost vector = cost(lanes);
    if (vector.total > margin_for(vector) * scalar.total * lanes) {
      return {1, "gathers, scatters and other work on single lanes would outweigh the gain"};
    }
    if (lanes < native) return widest;
    if (widest.lanes > 2 * native && vector.lane_wise == 0 &&
        is_mostly_narrow(loop_.regions[0], variation_)) {
      return {std::max(2 * native, 16), "most of its values have 8 or 16 bits"};
    }
    int size = 0;
    walk(loop_.regions[0], [&](const Node& node) {
      size += node.category() == Category::arithmetic ? info(node.op).cost : 1;
    });
    if (native >= 8 && size > short_body && gathers_doubles(vector))
      return {native / 2, "one register's worth of 64-bit values"};
    const bool accumulates =
        std::ranges::count(task_.graph->root.body, Op::reduce_lanes, &Node::op) > 0 ||
        accumulates_rows();
    const Region& body = (cells_ != nullptr ? *cells_ : loop_).regions[0];
    bool has_loop = std::ranges::count(body.body, Op::loop, &Node::op) > 0;
    // The loop of a block of rows lies in a branch.
    walk(body, [&](const Node& node) {
      has_loop = has_loop || (task_.rows > 1 && node.op == Op::loop && !node.rolled);
    });
    const bool waits = vector.has_divergent_loop || has_loop || accumulates;
    if (widest.lanes > native && vector.has_chained_reads && size <= tiny_body)
      return {2 * native, "two registers' worth hides the wait for each address"};
    if (widest.lanes > native && vector.lane_wise + vector.wide < 0.1 * vector.total) {
      if (waits && size <= short_body)
        return {2 * native, "two registers' worth hides latency from one iteration to the next"};
      if (size <= tiny_body && target_.vector_bits < cache_line_bits && has_long_rows())
        return {2 * native, "two registers' worth halves the loop's overhead on so short a body"};
    }
    return {native, "the usual width for this CPU"};
  }

  const Kernel& kernel_;
  const Task& task_;
  Variant variant_;
  const Target& target_;
  const Node& loop_;
  const Node* cells_;  // its lane loop, if any
  NodeMap<analysis::Variation> variation_;
};

// A loop that runs in order has no use for the lanes, but an independent loop inside it may have.
// If so, this makes the task a single iteration, and gives the plan for that.
std::optional<Choice> choose_within_order(const Kernel& kernel, Task& task, int requested,
                                          Variant variant, const Target& target) {
  const Node& loop = analysis::parallel_loop(*task.graph);
  if (!task.in_order || task.threads_per_block > 0 || analysis::lane_loop(loop) != nullptr ||
      std::ranges::none_of(task.graph->nodes, &Node::independent))
    return std::nullopt;
  Task single = task;
  single.in_order = single.lanes_may_collide = false;
  single.graph = as_single_iteration(*task.graph);
  const LaneChooser chooser(kernel, single, variant, target);
  Choice choice = chooser.choose(requested);
  // The lanes take from the rest of the body what `passes/serial/` would do for it.
  if (choice.plan.inner_loops.empty() || choice.lanes != choice.plan.lanes ||
      chooser.cost(choice.lanes, choice.plan.scales).total >
          worth_leaving_scalars * chooser.cost(1).total)
    return std::nullopt;
  task.graph = single.graph;
  choice.reason = "its iterations run in order, and an inner loop has the lanes";
  return choice;
}

}  // namespace

void choose_lanes(Kernel& kernel, int requested, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    analysis::local_bytes(kernel, task, stack_limit);
    if (!task.parallel) continue;
    std::optional<Choice> within = choose_within_order(kernel, task, requested, variant, target);
    const LaneChooser chooser(kernel, task, variant, target);
    Choice choice = within ? std::move(*within) : chooser.choose(requested);
    task.lanes = choice.lanes;
    task.lanes_reason = std::move(choice.reason);
    // A core retires about two of these a cycle. An inner loop of unknown length may be very long.
    const analysis::Cost cost = chooser.cost(task.lanes, choice.plan.scales);
    const double cycles = cost.total * 16 / task.lanes / 2 * (cost.has_open_loop ? 1000 : 1);
    task.cost = static_cast<std::int64_t>(std::clamp(cycles, 1.0, 1e12));
    if (choice.plan.inner_loops.empty()) continue;
    for (Remark& remark : choice.plan.remarks)
      remark_once(task, remark.location, std::move(remark.text));
    task.graph = move_lanes_inward(kernel, *task.graph, choice.plan, variant);
  }
}

}  // namespace taichi_lite::passes
