#include "taichi_lite/frontend/simt.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Value;

Scalar scalar(Tracer& tracer, Value value) { return {&tracer.builder(), value}; }

Tensor as_i32(Scalar value) { return Tensor::of(value.as(DType::i32).value); }

Scalar is_zero(Scalar value) { return value.apply(Op::equal, value.constant(0)); }

Scalar integer_operand(Tracer& tracer, const Tensor& value, DType type, const char* role) {
  if (!value.is_scalar() || is_float(value.dtype)) {
    throw Error(ErrorKind::type,
                concatenate(role, " must be an integer scalar, not ", value.describe()));
  }
  return scalar(tracer, value[0]).as(type);
}

Scalar exchange(Tracer& tracer, Op op, ir::Type type, const Members& members, ir::Values operands) {
  ir::GraphBuilder& builder = tracer.builder();
  operands.insert(operands.begin(),
                  members ? integer_operand(tracer, *members, DType::u32, "a warp's mask").value
                          : ir::whole_warp(builder));
  return {&builder, builder.append(op, type, std::move(operands), {.relaxed = !members})};
}

Scalar threads_where(Tracer& tracer, const Members& members, Value condition) {
  return exchange(tracer, Op::ballot, ir::Type::of(DType::u32), members, {condition});
}

Scalar own_lane(Tracer& tracer) { return scalar(tracer, lane_in_warp(tracer)[0]); }

// The threads that are here and come before this one.
Scalar earlier_threads(Tracer& tracer) {
  const Scalar here = scalar(tracer, tracer.builder().active_threads());
  return here & (here.constant(1).apply(Op::shift_left, own_lane(tracer).as(DType::u32)) - 1);
}

Scalar last_lane_of(Scalar mask) {
  return (mask.constant(ir::warp_size - 1) - mask.apply(Op::count_leading_zeros)).as(DType::i32);
}

Tensor take_from(Tracer& tracer, const Members& members, const Tensor& value, Scalar lane) {
  return generate(value.shape, [&](int k) {
    return exchange(tracer, Op::shuffle, ir::Type::of(value.dtype), members, {value[k], lane.value})
        .value;
  });
}

// What an exclusive scan gives its first thread. Programs expect 0 and the infinities, where the
// exact identities of floats are -0.0 and NaN.
Value empty_total(ir::GraphBuilder& builder, Reduction op, DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (op == Reduction::add) return builder.constant(type, 0);
  if (is_float(type) && op != Reduction::mul)
    return builder.real(type, op == Reduction::min ? infinity : -infinity);
  return builder.constant(type, identity(op, type));
}

}  // namespace

void set_default_block_size(ir::Kernel& kernel, int threads) {
  for (const ir::Task& task : kernel.tasks) {
    ir::walk(task.graph->root, [&](const ir::Node& loop) {
      if (loop.op != Op::parallel) return;
      int& size = kernel.hints.at(static_cast<std::size_t>(loop.hints())).block_size;
      ir::walk(loop.regions[0], [&](const ir::Node& node) {
        if (size == 0 && ir::is_cooperation(kernel, node)) size = threads;
      });
    });
  }
}

int add_shared_array(Tracer& tracer, DType dtype, Shape element,
                     std::vector<std::int64_t> extents) {
  if (extents.empty() || std::ranges::min(extents) < 1)
    throw Error(ErrorKind::type, "a shared array has at least one axis, and none that is empty");
  // Each component is an array of its own, so neighbouring threads touch neighbouring scalars.
  std::vector<std::int64_t> strides(extents.size());
  std::int64_t bytes = byte_size(dtype);
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    strides[axis] = bytes;
    bytes *= std::min(extents[axis], ir::shared_bytes_limit + 1);
    if (bytes * element.count() > ir::shared_bytes_limit) {
      throw Error(ErrorKind::limit, concatenate("the shared arrays of a block take at most ",
                                                ir::shared_bytes_limit, " bytes"));
    }
  }
  ir::Buffer array{ir::Buffer::Kind::shared, "shared array", dtype, element,
                   static_cast<int>(extents.size())};
  for (int k = 0; k < element.count(); ++k) {
    array.components.push_back({.placement = Placement::strided(extents, strides)});
    array.components.back().placement.offset = k * bytes;
  }
  array.origin.resize(extents.size());
  array.extents = std::move(extents);
  return tracer.add_field(std::move(array));
}

Tensor global_thread_index(Tracer& tracer) {
  return Tensor::of(tracer.builder().append(Op::thread_number, ir::Type::of(DType::i32), {}));
}

Tensor thread_index(Tracer& tracer) {
  return Tensor::of(
      tracer.builder().append(Op::thread_number, ir::Type::of(DType::i32), {}, {.immediate = 1}));
}

Tensor lane_in_warp(Tracer& tracer) {
  return Tensor::of(ir::lane_in_warp(scalar(tracer, thread_index(tracer)[0])).value);
}

void sync_block(Tracer& tracer, bool is_checked) {
  tracer.builder().append(Op::barrier, {}, {}, {.relaxed = !is_checked});
}

void fence_grid(Tracer& tracer) { tracer.builder().append(Op::fence, {}, {}, {.immediate = 1}); }

Tensor vote_in_block(Tracer& tracer, BlockVote vote, const Tensor& predicate) {
  const Scalar holds = scalar(tracer, truth(tracer, predicate));
  const Scalar count = ir::count_threads(vote == BlockVote::all ? holds.apply(Op::bit_not) : holds);
  if (vote == BlockVote::count) return as_i32(count);
  return as_i32(vote == BlockVote::all ? is_zero(count) : count.as(DType::u1));
}

void sync_warp(Tracer& tracer, const Members& members) {
  exchange(tracer, Op::warp_barrier, {}, members, {});
}

Tensor active_mask(Tracer& tracer) { return Tensor::of(tracer.builder().active_threads()); }

Tensor ballot(Tracer& tracer, const Members& members, const Tensor& predicate) {
  return Tensor::of(threads_where(tracer, members, truth(tracer, predicate)).value);
}

Tensor match_any(Tracer& tracer, const Members& members, const Tensor& value) {
  if (!value.is_scalar()) {
    throw Error(ErrorKind::type, concatenate("threads match scalars, not ", value.describe()));
  }
  return Tensor::of(
      exchange(tracer, Op::matching_threads, ir::Type::of(DType::u32), members, {value[0]}).value);
}

Tensor match_all(Tracer& tracer, const Members& members, const Tensor& value) {
  const Scalar matching = scalar(tracer, match_any(tracer, members, value)[0]);
  const Scalar present = threads_where(tracer, members, tracer.builder().boolean(true));
  const Scalar named = members ? scalar(tracer, (*members)[0]).as(DType::u32) : present;
  return Tensor::of(select(matching.apply(Op::equal, present), named, named.constant(0)).value);
}

Tensor vote_in_warp(Tracer& tracer, WarpVote vote, const Members& members,
                    const Tensor& predicate) {
  const Scalar holds = scalar(tracer, truth(tracer, predicate));
  const auto none = [&](Scalar condition) {
    return is_zero(threads_where(tracer, members, condition.value));
  };
  if (vote == WarpVote::any) return as_i32(none(holds).apply(Op::bit_not));
  const Scalar all = none(holds.apply(Op::bit_not));
  return as_i32(vote == WarpVote::all ? all : all | none(holds));
}

Tensor shuffle(Tracer& tracer, Shuffle kind, const Members& members, const Tensor& value,
               const Tensor& amount) {
  Scalar source =
      ir::lane_in_warp(integer_operand(tracer, amount, DType::i32, "a shuffle's lane or distance"));
  if (kind != Shuffle::index) {
    const Scalar lane = own_lane(tracer);
    if (kind == Shuffle::butterfly) source = lane ^ source;
    if (kind == Shuffle::up) source = select(lane < source, lane, lane - source);
    if (kind == Shuffle::down) source = select(lane + source < ir::warp_size, lane + source, lane);
  }
  return take_from(tracer, members, value, source);
}

Tensor elect(Tracer& tracer) { return as_i32(is_zero(earlier_threads(tracer))); }

Tensor broadcast_first(Tracer& tracer, const Tensor& value) {
  const Scalar here = scalar(tracer, tracer.builder().active_threads());
  return take_from(tracer, {}, value, last_lane_of(here & -here));
}

Tensor all_equal(Tracer& tracer, const Tensor& value) {
  const Tensor first = broadcast_first(tracer, value);
  Scalar same = scalar(tracer, tracer.builder().boolean(true));
  for (int k = 0; k < value.shape.count(); ++k)
    same = same & scalar(tracer, value[k]).apply(Op::equal, scalar(tracer, first[k]));
  return vote_in_warp(tracer, WarpVote::all, {}, Tensor::of(same.value));
}

Tensor combine_in_warp(Tracer& tracer, Reduction op, Extent extent, const Tensor& value) {
  ir::GraphBuilder& builder = tracer.builder();
  // A sum of comparisons counts them.
  const Tensor terms = value.dtype == DType::u1 ? cast(tracer, value, DType::i32) : value;
  const auto instruction = static_cast<ir::AtomicOp>(op);
  if (is_bitwise(instruction) && is_float(terms.dtype)) {
    throw Error(ErrorKind::type,
                concatenate("a bitwise reduction or scan has no meaning for ", name(terms.dtype)));
  }
  Tensor scanned = generate(terms.shape, [&](int k) {
    return builder.append(Op::scan_threads, ir::Type::of(terms.dtype), {terms[k]},
                          {.atomic = instruction});
  });
  if (extent == Extent::inclusive) return scanned;
  if (extent == Extent::whole)
    return take_from(tracer, {}, scanned, last_lane_of(scalar(tracer, builder.active_threads())));
  const Scalar earlier = earlier_threads(tracer);
  const Tensor before = take_from(tracer, {}, scanned, ir::lane_in_warp(last_lane_of(earlier)));
  return generate(terms.shape, [&](int k) {
    return builder.select(is_zero(earlier).value, empty_total(builder, op, terms.dtype), before[k]);
  });
}

}  // namespace taichi_lite::frontend
