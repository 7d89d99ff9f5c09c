#include "taichi_lite/frontend/recursion/resume_points.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <utility>

namespace taichi_lite::frontend {
namespace {

using namespace ir;

constexpr int calls_between_joins = 9;

// Follows the code after a call, for as long as it only moves values about.
class TailCallTest {
 public:
  explicit TailCallTest(const ValueOrigins& origins) : origins_(origins) {}

  bool is_tail_call(std::span<const Position> path) {
    for (std::size_t level = path.size(); level-- > 0;) {
      if (!leaving_ && !only_moves_values(path[level])) return false;
      if (level > 0 && !step_out(*path[level].region, path[level - 1].node())) return false;
    }
    const Values& yields = path.front().region->yields;
    const Values& results = path.back().node().results;
    return yields.size() <= results.size() &&
           std::equal(yields.begin(), yields.end(), results.begin(),
                      [&](Value yield, Value result) { return value_of(yield) == result; });
  }

 private:
  [[nodiscard]] Value value_of(Value value) const {
    const auto known = copies_.find(origins_.origin(value));
    return known == copies_.end() ? origins_.origin(value) : known->second;
  }

  bool only_moves_values(Position after) {
    for (const Node* node : std::span(after.region->body).subspan(after.index + 1)) {
      if (node->is_movable() || node->op == Op::declare) continue;
      if (node->op == Op::leave) {
        leaving_ = node->label();
        break;
      }
      if (node->op != Op::get && node->op != Op::set) return false;
      const auto index = VariableAccess(*node).index()->integer();
      if (!index || !origins_.is_own(node->variable())) return false;
      Value& stored = stored_[{node->variable(), *index}];
      if (node->op == Op::set) {
        stored = value_of(VariableAccess(*node).value());
      } else {
        copies_[node] = stored;
      }
    }
    return true;
  }

  bool step_out(const Region& region, const Node& owner) {
    if (leaving_) {
      if (owner.op == Op::scope && owner.label() == *leaving_) leaving_.reset();
      return true;
    }
    for (std::size_t k = 0; owner.op == Op::branch && k < owner.results.size(); ++k)
      copies_[owner.results[k]] = value_of(region.yields[k]);
    return owner.op != Op::loop;
  }

  const ValueOrigins& origins_;
  std::optional<int> leaving_;
  std::map<std::pair<int, std::int64_t>, Value> stored_;
  std::unordered_map<Value, Value> copies_;  // null for a value from before the call
};

class PointFinder {
 public:
  PointFinder(const ValueOrigins& origins, int function, std::vector<ResumePoint>& points)
      : origins_(origins), function_(function), points_(points) {}

  // Gives the number of calls in the region that are resumed.
  int find(const Region& region, bool repeats = false) {
    int total = 0;
    int since_join = 0;
    for (std::size_t index = 0; index < region.body.size(); ++index) {
      const Node& node = *region.body[index];
      path_.push_back({&region, index});
      int calls = 0;
      for (const Region& nested : node.regions) calls += find(nested, node.op == Op::loop);
      since_join += calls;
      if (node.op == Op::call && !TailCallTest(origins_).is_tail_call(path_)) {
        points_.push_back({function_, path_, {}});
        ++calls;
        since_join = 0;
      } else if (since_join >= calls_between_joins && (repeats || index + 1 < region.body.size())) {
        points_.push_back({function_, path_, {}});
        since_join = 0;
      }
      total += calls;
      path_.pop_back();
    }
    return total;
  }

 private:
  const ValueOrigins& origins_;
  int function_;
  std::vector<ResumePoint>& points_;
  std::vector<Position> path_;
};

// Walks backwards through a function, and notes what is live at each of its points.
class Liveness {
 public:
  Liveness(const Kernel& kernel, const ValueOrigins& origins, std::span<ResumePoint> points)
      : kernel_(kernel), origins_(origins) {
    for (ResumePoint& point : points) points_[&point.node()] = &point;
  }

  // Turns what is live after the region into what is live before it.
  void through(const Region& region, LiveValues& live) {
    use(region.yields, live);
    for (const Node* node : std::views::reverse(region.body)) through(*node, live);
    for (const Value argument : region.arguments) live.values.erase(argument);
  }

 private:
  static void merge(LiveValues other, LiveValues& live) {
    live.values.merge(other.values);
    live.elements.merge(other.elements);
  }

  void use(const Values& values, LiveValues& live) const {
    for (const Value value : values) {
      if (!origins_.is_fixed(value)) live.values.insert(origins_.origin(value));
    }
  }

  void through(const Node& node, LiveValues& live) {
    const auto point = is_recording_ ? points_.find(&node) : points_.end();
    if (point != points_.end() && node.op != Op::call) point->second->live = live;
    live.values.erase(&node);
    for (const Value result : node.results) live.values.erase(result);
    if (point != points_.end() && node.op == Op::call) point->second->live = live;

    if (node.op == Op::leave) {
      live = after_scopes_.at(node.label());
    } else if (node.op == Op::scope) {
      after_scopes_[node.label()] = live;
      through(node.regions[0], live);
    } else if (node.op == Op::branch) {
      LiveValues other = live;
      through(Branch(node).if_true(), live);
      through(Branch(node).if_false(), other);
      merge(std::move(other), live);
    } else if (node.op == Op::loop) {
      through_loop(Loop(node).body(), live);
    } else if (node.op == Op::exit_if) {
      merge(after_loop_, live);
    } else if (node.subject.kind == SubjectKind::variable && origins_.is_own(node.variable())) {
      through_variable(node, live);
    }
    use(node.operands, live);
  }

  // One trip finds what is live at the top. A second knows that to be live at the bottom too.
  void through_loop(const Region& body, LiveValues& live) {
    LiveValues outer = std::exchange(after_loop_, std::exchange(live, {}));
    const bool was_recording = std::exchange(is_recording_, false);
    through(body, live);
    is_recording_ = was_recording;
    if (is_recording_) through(body, live);
    after_loop_ = std::move(outer);
  }

  void through_variable(const Node& node, LiveValues& live) const {
    const int variable = node.variable();
    auto& elements = live.elements;
    if (node.op == Op::declare) {
      elements.erase(elements.lower_bound({variable, LiveValues::whole_array}),
                     elements.lower_bound({variable + 1, LiveValues::whole_array}));
      return;
    }
    if (origins_.origin(&node) != &node) return;
    const int size = kernel_.variables[static_cast<std::size_t>(variable)].size;
    const auto index = VariableAccess(node).index()->integer();
    if (origins_.is_array(variable)) {
      elements.emplace(variable, LiveValues::whole_array);
    } else if (index) {
      const std::pair element(variable,
                              static_cast<int>(std::clamp<std::int64_t>(*index, 0, size - 1)));
      if (node.op == Op::set) {
        elements.erase(element);
      } else {
        elements.insert(element);
      }
    } else if (node.op != Op::set) {
      for (int k = 0; k < size; ++k) elements.emplace(variable, k);
    }
  }

  const Kernel& kernel_;
  const ValueOrigins& origins_;
  std::unordered_map<Value, ResumePoint*> points_;
  std::map<int, LiveValues> after_scopes_;  // by label
  LiveValues after_loop_;                   // the innermost
  bool is_recording_ = true;
};

// As with a loop's next index, when the frame has the index itself.
void drop_what_is_cheap_to_compute(const ValueOrigins& origins, LiveValues& live) {
  const auto all = live.values;
  std::erase_if(live.values, [&](Value value) {
    return value->is_movable() && info(value->op).cost <= 2 &&
           std::ranges::all_of(value->operands, [&](Value operand) {
             return origins.is_fixed(operand) || all.contains(origins.origin(operand));
           });
  });
}

[[noreturn]] void refuse(const Kernel& kernel, const Node& node, const std::string& message) {
  throw Error(ErrorKind::syntax, message,
              kernel.locations[static_cast<std::size_t>(node.location)]);
}

void check_code(const Kernel& kernel, const Definition& definition, const ValueOrigins& origins,
                const LiveValues& at_entry) {
  const std::string foreign =
      concatenate("the recursive function '", definition.name,
                  "' uses a value of the function that calls it; pass that value as an argument");
  if (!at_entry.values.empty()) refuse(kernel, **at_entry.values.begin(), foreign);
  std::set<int> declared;
  walk(definition.body, [&](const Node& node) {
    if (node.traits().convergent) {
      refuse(
          kernel, node,
          concatenate("threads cannot cooperate inside the recursive function '", definition.name,
                      "', since each takes its own way through the calls; move this barrier or "
                      "warp operation out of it"));
    }
    if (node.op == Op::stop_gradient) {
      refuse(kernel, node,
             concatenate("ti.stop_grad cannot stand in the recursive function '", definition.name,
                         "'; put it before the outermost call"));
    }
    if (node.subject.kind != SubjectKind::variable || !origins.is_own(node.variable())) return;
    if (node.op == Op::declare) declared.insert(node.variable());
    if (!declared.contains(node.variable())) refuse(kernel, node, foreign);
  });
}

}  // namespace

std::vector<ResumePoint> find_resume_points(const Kernel& kernel, Definitions definitions,
                                            const ValueOrigins& origins) {
  std::vector<ResumePoint> points;
  for (int function = 0; const Definition& definition : definitions) {
    const std::size_t first = points.size();
    PointFinder(origins, function++, points).find(definition.body);
    LiveValues live;
    Liveness(kernel, origins, std::span(points).subspan(first)).through(definition.body, live);
    check_code(kernel, definition, origins, live);
  }
  for (ResumePoint& point : points) drop_what_is_cheap_to_compute(origins, point.live);
  return points;
}

}  // namespace taichi_lite::frontend
