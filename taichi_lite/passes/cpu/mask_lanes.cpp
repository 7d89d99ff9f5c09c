#include "taichi_lite/passes/cpu/mask_lanes.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/analysis/usual_stride.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/cpu/lane_batch.h"
#include "taichi_lite/passes/loops/task_setup.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;
using analysis::Variation;

// A side of a divergent branch that costs no more than this runs without testing for active lanes.
constexpr int unguarded_limit = 24;
// A short cut to memory is a branch, and thousands of those take the back end long to compile.
constexpr int most_short_cuts = 400;

// An affine value is mapped to its scalar in lane 0, and becomes a vector only where one is needed.
// Every region runs with at least one active lane, except the sides that `is_safe_unguarded`
// allows.
class Masker : public Rewriter {
 public:
  Masker(const Kernel& kernel, const Graph& graph, int lanes, Variant variant, const Target& target)
      : Rewriter(graph),
        kernel_(kernel),
        target_(target),
        variant_(variant),
        lanes_(lanes),
        of_(analysis::find_variation(kernel, graph)),
        usual_stride_(analysis::guess_strides(graph, of_, lanes)),
        mask_(builder().boolean(true)),
        batch_(builder(), kernel, variant) {
    for (const Node& node : graph.nodes) {
      if (node.op == Op::lane_index) replace(&node, builder().integer(DType::i32, 0));
    }
  }

 private:
  Value both(Value left, Value right) { return builder().binary(Op::bit_and, left, right); }
  Value negated(Value condition) { return builder().unary(Op::bit_not, condition); }
  Value any(Value mask) { return builder().append(Op::any_lane, Type::of(DType::u1), {mask}); }

  // The value in every lane. It is a scalar if it is uniform.
  Value spread(Value value) {
    Builder& b = builder();
    if (of_[value].stride == 0) return mapped(value);
    const DType type = value->dtype();
    const Value lane = b.cast(b.leaf(Op::lane_index, Type::of(DType::i32, true)), type);
    return b.binary(Op::add, mapped(value),
                    b.binary(Op::mul, lane, b.integer(type, of_[value].stride)));
  }

  Values spread(std::span<const Value> values) {
    Values vectors;
    for (const Value value : values) vectors.push_back(spread(value));
    return vectors;
  }

  // The values in the form in which their receivers hold them.
  Values convert(std::span<const Value> values, const Values& receivers) {
    Values converted;
    for (std::size_t k = 0; k < values.size(); ++k) {
      converted.push_back(of_[receivers[k]].varying ? spread(values[k]) : mapped(values[k]));
    }
    return converted;
  }

  void rewrite_body(const Region& region) override {
    Rewriter::rewrite_body(region);
    batch_.flush();
  }

  void rewrite(const Node& node) override {
    if (node.category() == Category::arithmetic) {
      Values operands = of_[&node].varying ? spread(node.operands) : mapped(node.operands);
      replace(&node, builder().arithmetic(node.op, node.dtype(), std::move(operands)));
      return;
    }
    if (node.op == Op::update) {
      rewrite_update(node);
      return;
    }
    if (node.op == Op::write) {
      rewrite_write(node);
      return;
    }
    if (node.op != Op::read || batch_.touches(node.target)) batch_.flush();
    switch (node.op) {
      case Op::read: rewrite_read(node); break;
      case Op::fence: copy(node); break;
      case Op::check: rewrite_check(node); break;
      case Op::branch: rewrite_branch(node); break;
      case Op::loop: rewrite_loop(node); break;
      case Op::exit_if: rewrite_exit(node); break;
      case Op::reduce_lanes:
        replace(&node, builder().append(node.op, node.type, spread(node.operands), node));
        break;
      default: throw InternalError(concatenate("cannot vectorise '", info(node.op).name, "'"));
    }
  }

  [[nodiscard]] bool is_local(const Node& access) const {
    return kernel_.buffer(access.target).kind == Buffer::Kind::local;
  }

  // Whether the lanes' runs together make one unbroken stretch of memory.
  [[nodiscard]] bool is_dense(const Node& access) const {
    const std::size_t count =
        access.op == Op::read ? access.results.size() : access.operands.size() - 3;
    const std::int64_t stride = of_[access.operands[1]].stride;
    return std::cmp_equal(stride, count) || (stride == 1 && access.op == Op::read) ||
           (stride == -1 && count == 1);
  }

  [[nodiscard]] bool takes_mask(const Node& access) const {
    return is_dense(access) &&
           (is_local(access) || target_.masks_access(kernel_.buffer(access.target).dtype));
  }

  Attributes strided(const Node& access) {
    Attributes attributes = access;
    attributes.lane_stride = static_cast<int>(of_[access.operands[1]].stride);
    return attributes;
  }

  Values read(const Node& access, Value offset, Value mask, const Attributes& attributes,
              std::size_t count) {
    const bool varying = offset->type.varying || attributes.lane_stride != 0;
    const std::vector<Type> types(count, Type::of(kernel_.buffer(access.target).dtype, varying));
    return builder()
        .append(Op::read, {}, {mapped(access.operands[0]), offset, mask}, attributes, {}, types)
        ->results;
  }

  // Inactive lanes borrow the address of an active one, so the gather itself needs no mask.
  Values gather(const Node& node) {
    Builder& b = builder();
    Value offset = spread(node.operands[1]);
    if (mask_->type.varying) {
      offset = b.select(mask_, offset,
                        b.append(Op::first_lane, Type::of(offset->dtype()), {offset, mask_}));
    }
    return read(node, offset, b.boolean(true), node, node.results.size());
  }

  bool may_take_short_cut() { return ++short_cuts_ <= most_short_cuts; }

  // The stride of a varying offset, if it usually makes the access dense.
  std::optional<int> usually_dense(const Node& access, std::size_t count) {
    const Value offset = access.operands[1];
    const std::optional<std::int64_t> stride = usual_stride_[offset];
    if (!of_[offset].varying || !stride || is_local(access)) return std::nullopt;
    const bool is_short_read = access.op == Op::read && (*stride == 0 || *stride == 1);
    if (!is_short_read && std::cmp_not_equal(*stride, count)) return std::nullopt;
    return may_take_short_cut() ? std::optional<int>(*stride) : std::nullopt;
  }

  // Calls `in_step` with lane 0's offset if all lanes are active and lie this stride apart.
  Values test_stride(const Node& access, int stride,
                     const std::function<Values(Value, const Attributes&)>& in_step,
                     const std::function<Values()>& otherwise) {
    Builder& b = builder();
    const Value offsets = spread(access.operands[1]);
    const DType type = offsets->dtype();
    const Value first = b.append(Op::first_lane, Type::of(type), {offsets, b.boolean(true)});
    const Value lane = b.cast(b.leaf(Op::lane_index, Type::of(DType::i32, true)), type);
    const Value expected =
        b.binary(Op::add, first, b.binary(Op::mul, lane, b.integer(type, stride)));
    Attributes attributes = access;
    attributes.lane_stride = stride;
    return b.branch(any(negated(both(mask_, b.binary(Op::equal, offsets, expected)))), otherwise,
                    [&] { return in_step(first, attributes); });
  }

  // Whether the runs of all the lanes, active or not, lie within the array or allocation.
  Value is_inside(const Node& access) {
    Builder& b = builder();
    const std::int64_t stride = of_[access.operands[1]].stride;
    const Value size = readable_count(b, kernel_, variant_, access);
    if (size == nullptr || stride <= 0 || !may_take_short_cut()) return b.boolean(false);
    const std::int64_t length = ((lanes_ - 1) * stride) + std::ssize(access.results);
    const Value starts =
        b.binary(Op::max, b.binary(Op::sub, size, b.integer(DType::i64, length - 1)),
                 b.integer(DType::i64, 0));
    const Value first = b.binary(Op::add, b.cast(mapped(access.operands[1]), DType::i64),
                                 b.integer(DType::i64, access.immediate));
    return b.binary(Op::less, b.cast(first, DType::u64), b.cast(starts, DType::u64));
  }

  void rewrite_read(const Node& node) {
    Builder& b = builder();
    const Variation offset = of_[node.operands[1]];
    const auto in_step = [&](Value mask) {
      return read(node, mapped(node.operands[1]), mask, strided(node), node.results.size());
    };
    if (const auto stride = usually_dense(node, node.results.size())) {
      const auto together = [&](Value first, const Attributes& attributes) {
        return read(node, first, b.boolean(true), attributes, node.results.size());
      };
      replace(node.results, test_stride(node, *stride, together, [&] { return gather(node); }));
    } else if (offset.varying) {
      replace(node.results, gather(node));
    } else if (offset.is_uniform() || is_local(node) || !mask_->type.varying) {
      replace(node.results, in_step(b.boolean(true)));
    } else {
      // A masked load does not train the prefetcher, which halves the speed of a stream.
      const auto whole = [&] { return in_step(b.boolean(true)); };
      const auto at_the_edge = [&] {
        if (takes_mask(node)) return in_step(mask_);
        return b.branch(any(negated(mask_)), [&] { return gather(node); }, whole);
      };
      replace(node.results, b.branch(is_inside(node), whole, at_the_edge));
    }
  }

  void rewrite_write(const Node& node) {
    Builder& b = builder();
    Values values = spread(std::span(node.operands).subspan(3));
    const auto operands = [&](Value offset, Value mask) {
      Values all = {mapped(node.operands[0]), offset, mask};
      all.insert(all.end(), values.begin(), values.end());
      return all;
    };
    const auto scatter = [&] {
      batch_.add(node, operands(spread(node.operands[1]), b.boolean(true)), mask_);
    };
    const auto scatter_now = [&] {
      scatter();
      batch_.flush();
      return Values{};
    };
    if (const auto stride = usually_dense(node, values.size())) {
      const auto together = [&](Value first, const Attributes& attributes) {
        b.append(Op::write, {}, operands(first, b.boolean(true)), attributes);
        return Values{};
      };
      batch_.flush();
      test_stride(node, *stride, together, scatter_now);
      return;
    }
    if (!is_dense(node)) {
      scatter();
      return;
    }
    if (batch_.touches(node.target)) batch_.flush();
    const Value offset = mapped(node.operands[1]);
    const auto in_step = [&](Value mask) {
      b.append(Op::write, {}, operands(offset, mask), strided(node));
      return Values{};
    };
    if (is_local(node)) {
      values[0] =
          b.select(mask_, values[0], read(node, offset, b.boolean(true), strided(node), 1)[0]);
      in_step(b.boolean(true));
      return;
    }
    if (mask_->type.varying) batch_.flush();
    // A masked store takes many times as long as a plain one on some processors.
    const auto partly = [&] { return takes_mask(node) ? in_step(mask_) : scatter_now(); };
    b.branch(any(negated(mask_)), partly, [&] { return in_step(b.boolean(true)); });
  }

  void rewrite_update(const Node& node) {
    Builder& b = builder();
    Values operands = spread(node.operands);
    const auto reduction = reduction_of(node.atomic);
    // Lanes that update one element combine first. Halves would lose accuracy that way.
    if (reduction && !node.used && of_[node.operands[1]].is_uniform() && !is_half(node.dtype())) {
      batch_.flush();
      for (Value& value : std::span(operands).subspan(2)) {
        value =
            b.select(mask_, value, b.constant(node.dtype(), identity(*reduction, node.dtype())));
        value = b.append(Op::reduce_lanes, node.type, {value}, {.atomic = node.atomic});
      }
      b.append(Op::update, node.type, std::move(operands), node);
      return;
    }
    batch_.add(node, std::move(operands), mask_);
    if (node.used) replace(&node, batch_.flush());
  }

  void rewrite_check(const Node& node) {
    Values operands = spread(node.operands);
    const Value failing = both(mask_, negated(operands[0]));
    operands[0] = builder().boolean(false);
    builder().when(any(failing), [&] {
      for (Value& value : operands)
        value = builder().append(Op::first_lane, Type::of(value->dtype()), {value, failing});
      builder().append(Op::check, {}, operands, node);
    });
  }

  [[nodiscard]] bool is_safe_unguarded(const Region& side) const {
    int cost = 0;
    for (const Node* node : side.body) {
      cost += info(node->op).cost;
      if (node->category() == Category::arithmetic) continue;
      // A local buffer's index is clamped. Other reads touch nothing under an empty mask.
      const bool accesses = node->op == Op::read || (node->op == Op::write && is_local(*node));
      if (!accesses || !takes_mask(*node)) return false;
    }
    return cost <= unguarded_limit;
  }

  Values run_side(const Region& side, Value mask, const Values& results) {
    Builder& b = builder();
    const auto run = [&] {
      const Value outer = std::exchange(mask_, mask);
      rewrite_body(side);
      mask_ = outer;
      return convert(side.yields, results);
    };
    // A mask that has folded to a constant is empty, and a read would take it for a full one.
    if (mask->type.varying && is_safe_unguarded(side)) return run();
    const Value entered = any(mask);
    b.open_region();
    Region taken = b.close_region(run());
    // Where no lane takes this side its values do not matter.
    Region skipped;
    for (const Value value : taken.yields)
      skipped.yields.push_back(b.is_visible(value) ? value : b.constant(value->dtype(), 0));
    return b.branch(entered, std::move(taken), std::move(skipped));
  }

  void rewrite_branch(const Node& node) {
    Builder& b = builder();
    const Value condition = spread(node.operands[0]);
    if (!condition->type.varying) {
      const auto side = [&](std::size_t k) {
        rewrite_body(node.regions[k]);
        return convert(node.regions[k].yields, node.results);
      };
      replace(node.results, b.branch(condition, [&] { return side(0); }, [&] { return side(1); }));
      return;
    }
    const Values if_true = run_side(node.regions[0], both(mask_, condition), node.results);
    const Values if_false =
        run_side(node.regions[1], both(mask_, negated(condition)), node.results);
    for (std::size_t k = 0; k < node.results.size(); ++k)
      replace(node.results[k], b.select(condition, if_true[k], if_false[k]));
  }

  // A divergent loop also carries the mask of the lanes still in it, and the results of the lanes
  // that have left. The other carried values need no blending, since no lane uses them once out.
  void rewrite_loop(const Node& node) {
    Builder& b = builder();
    const Region& body = node.regions[0];
    const Value outer_mask = mask_;
    const OpenLoop outer = std::exchange(loop_, {&node, analysis::is_divergent(node, of_), {}});
    Values initial = convert(node.operands, body.arguments);
    b.open_region();
    for (const Value argument : body.arguments) {
      replace(argument, b.add_region_argument(Type::of(argument->dtype(), of_[argument].varying)));
    }
    if (loop_.divergent) {
      initial.push_back(mask_);
      mask_ = b.add_region_argument(Type::of(DType::u1, true));
      for (const Value result : node.results) {
        initial.push_back(b.constant(result->dtype(), 0));
        loop_.results.push_back(b.add_region_argument(Type::of(result->dtype(), true)));
      }
    }
    rewrite_body(body);
    Values yields = convert(body.yields, body.arguments);
    if (loop_.divergent) {
      yields.push_back(mask_);
      yields.insert(yields.end(), loop_.results.begin(), loop_.results.end());
    }
    replace(node.results, b.loop(std::move(initial), b.close_region(std::move(yields))));
    loop_ = outer;
    mask_ = outer_mask;
  }

  void rewrite_exit(const Node& node) {
    Builder& b = builder();
    const Value condition = spread(node.operands[0]);
    Values results = convert(std::span(node.operands).subspan(1), loop_.node->results);
    // Lanes that stay get these values too, and overwrite them when they leave.
    for (std::size_t k = 0; k < loop_.results.size(); ++k)
      results[k] = b.select(mask_, results[k], loop_.results[k]);
    if (!condition->type.varying) {
      b.exit_if(condition, std::move(results));
      return;
    }
    loop_.results = results;
    mask_ = both(mask_, negated(condition));
    b.exit_if(negated(any(mask_)), std::move(results));
  }

  struct OpenLoop {
    const Node* node = nullptr;
    bool divergent = false;
    Values results;
  };

  const Kernel& kernel_;
  const Target& target_;
  Variant variant_;
  int lanes_;
  int short_cuts_ = 0;
  NodeMap<Variation> of_;
  NodeMap<std::optional<std::int64_t>> usual_stride_;
  Value mask_;
  OpenLoop loop_;
  LaneBatch batch_;
};

}  // namespace

void mask_lanes(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (task.lanes > 1) task.graph = Masker(kernel, *task.graph, task.lanes, variant, target).run();
  }
}

}  // namespace taichi_lite::passes
