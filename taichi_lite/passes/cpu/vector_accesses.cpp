#include "taichi_lite/passes/cpu/vector_accesses.h"

#include <algorithm>
#include <set>
#include <utility>

#include "taichi_lite/analysis/cost.h"
#include "taichi_lite/analysis/lane_updates.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/analysis/usual_stride.h"
#include "taichi_lite/passes/atomics/atomic_report.h"
#include "taichi_lite/passes/cpu/lane_scans.h"
#include "taichi_lite/passes/loops/task_setup.h"
#include "taichi_lite/runtime/cpu/pages.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// A short cut to memory is a branch, and thousands of those take the back end long to compile.
constexpr int most_short_cuts = 400;
// Each update that looks for runs has a pass over the lanes to itself. This counts those of both
// the full-width body and the masked one.
constexpr int most_updates_by_runs = 4;

Attributes with_lane_stride(Attributes access, std::int64_t stride) {
  access.lane_stride = static_cast<int>(stride);
  return access;
}

// Whether the value is a few steps of arithmetic from the result of an atomic.
bool follows_update(Value value, int steps = 5) {
  if (value->op == Op::update) return true;
  return steps > 0 && value->is_movable() && std::ranges::any_of(value->operands, [&](Value each) {
           return follows_update(each, steps - 1);
         });
}

// Whether the mask includes the test `lane == 0`, as that of a reduction's last update does.
bool is_first_lane_at_most(Value mask, int steps = 3) {
  if (mask->op == Op::equal)
    return mask->operands[0]->op == Op::lane_index && mask->operands[1]->integer() == 0;
  return steps > 0 && mask->op == Op::bit_and &&
         std::ranges::any_of(mask->operands,
                             [&](Value each) { return is_first_lane_at_most(each, steps - 1); });
}

}  // namespace

AccessVectorizer::AccessVectorizer(const Kernel& kernel, Task& task, Variant variant,
                                   const Target& target)
    : Rewriter(*task.graph),
      kernel_(kernel),
      task_(task),
      target_(target),
      variant_(variant),
      lanes_(task.lanes),
      variation_(analysis::find_variation(kernel, source())),
      usual_stride_(analysis::guess_strides(source(), variation_, lanes_)),
      mask_(builder().boolean(true)),
      batch_(builder(), kernel, variant),
      dense_(builder(), task, target, batch_) {
  int updates = 0;
  std::set<std::pair<int, std::int64_t>> in_one_body;  // by location and displacement
  walk(source().root, [&](const Node& node) {
    if (node.op != Op::update || !offsets_of(node).varying) return;
    ++updates;
    in_one_body.emplace(node.location, node.immediate);
  });
  // A loop over whole vectors has no masked body, and the same limit for its one body.
  looks_for_runs_ = lanes_ >= 8 && updates <= most_updates_by_runs &&
                    2 * std::ssize(in_one_body) <= most_updates_by_runs;
  for (const Node& node : source().nodes) {
    if (node.op == Op::lane_index) replace(&node, builder().integer(DType::i32, 0));
  }
}

Value AccessVectorizer::both(Value left, Value right) {
  return builder().binary(Op::bit_and, left, right);
}

Value AccessVectorizer::negated(Value condition) { return builder().unary(Op::bit_not, condition); }

Value AccessVectorizer::lane_numbers(DType type) {
  return builder().cast(builder().leaf(Op::lane_index, Type::of(DType::i32, true)), type);
}

Value AccessVectorizer::spread(Value value) {
  GraphBuilder& b = builder();
  const std::int64_t stride = variation_[value].stride;
  if (stride == 0) return mapped(value);
  const Value lane = lane_numbers(value->dtype());
  return b.binary(Op::add, mapped(value),
                  b.binary(Op::mul, lane, b.integer(value->dtype(), stride)));
}

Values AccessVectorizer::spread(std::span<const Value> values) {
  Values vectors;
  for (const Value value : values) vectors.push_back(spread(value));
  return vectors;
}

analysis::Variation AccessVectorizer::offsets_of(const Node& access) const {
  return variation_[PhysicalAccess(access).offset()];
}

bool AccessVectorizer::is_local(const Node& access) const {
  return kernel_.buffer(access.buffer()).kind == Buffer::Kind::local;
}

// Whether the lanes' runs together make one unbroken stretch of memory.
bool AccessVectorizer::is_dense(const Node& access) const {
  const std::size_t length = PhysicalAccess(access).run_length();
  const std::int64_t stride = offsets_of(access).stride;
  return std::cmp_equal(stride, length) || (stride == 1 && access.op == Op::read) ||
         (stride == -1 && length == 1);
}

bool AccessVectorizer::takes_mask(const Node& access) const {
  return is_dense(access) &&
         (is_local(access) || target_.masks_access(kernel_.buffer(access.buffer()).dtype));
}

// A local buffer's index is clamped. Other reads touch nothing under an empty mask.
bool AccessVectorizer::is_safe_without_lanes(const Node& access) const {
  const bool is_harmless = access.op == Op::read || (access.op == Op::write && is_local(access));
  return is_harmless && takes_mask(access);
}

bool AccessVectorizer::may_take_short_cut() { return ++short_cuts_ <= most_short_cuts; }

// The stride of a varying offset, if it usually makes the access dense.
std::optional<int> AccessVectorizer::usual_dense_stride(const Node& access) {
  const PhysicalAccess view(access);
  const std::optional<std::int64_t> stride = usual_stride_[view.offset()];
  if (!offsets_of(access).varying || !stride || is_local(access)) return std::nullopt;
  const bool is_short_read = access.op == Op::read && (*stride == 0 || *stride == 1);
  if (!is_short_read && std::cmp_not_equal(*stride, view.run_length())) return std::nullopt;
  return may_take_short_cut() ? std::optional<int>(*stride) : std::nullopt;
}

// Calls `in_step` with lane 0's offset if all lanes are active and lie this stride apart.
Values AccessVectorizer::test_stride(const Node& access, int stride,
                                     const std::function<Values(Value first)>& in_step,
                                     const Side& otherwise) {
  GraphBuilder& b = builder();
  const Value offsets = spread(PhysicalAccess(access).offset());
  const DType type = offsets->dtype();
  const Value first = b.first_lane(offsets, all_lanes());
  const Value lane = lane_numbers(type);
  const Value expected = b.binary(Op::add, first, b.binary(Op::mul, lane, b.integer(type, stride)));
  const Value is_in_step = both(mask_, b.binary(Op::equal, offsets, expected));
  return b.branch(b.any_lane(negated(is_in_step)), otherwise, [&] { return in_step(first); });
}

// Whether the runs of all the lanes, active or not, lie within the array or allocation.
Value AccessVectorizer::is_inside(const Node& access) {
  GraphBuilder& b = builder();
  const std::int64_t stride = offsets_of(access).stride;
  // A column of a sparse tree is only indexed in range, and has a margin for the rest of a vector.
  if (const Buffer& buffer = kernel_.buffer(access.buffer()); buffer.column_of) {
    return b.boolean(std::abs(stride) * lanes_ * byte_size(buffer.dtype) <= cpu::page_bytes);
  }
  const Value size = readable_count(b, kernel_, variant_, access);
  if (size == nullptr || stride <= 0 || !may_take_short_cut()) return b.boolean(false);
  const std::int64_t length = ((lanes_ - 1) * stride) + std::ssize(access.results);
  const Value starts = b.binary(Op::max, b.binary(Op::sub, size, b.integer(DType::i64, length - 1)),
                                b.integer(DType::i64, 0));
  const Value first = b.binary(Op::add, b.cast(mapped(PhysicalAccess(access).offset()), DType::i64),
                               b.integer(DType::i64, access.immediate));
  return b.binary(Op::less, b.cast(first, DType::u64), b.cast(starts, DType::u64));
}

Values AccessVectorizer::read_at(const Node& access, Value offset, std::int64_t stride,
                                 Value mask) {
  const PhysicalAccess view(access);
  const Type type =
      Type::of(kernel_.buffer(access.buffer()).dtype, offset->type.varying || stride != 0);
  return builder().read({mapped(view.pointer()), offset}, mask, with_lane_stride(access, stride),
                        type, view.run_length());
}

void AccessVectorizer::write_at(const Node& access, Value offset, std::int64_t stride, Value mask,
                                const Values& values) {
  builder().write({mapped(PhysicalAccess(access).pointer()), offset}, mask,
                  with_lane_stride(access, stride), values);
}

// Inactive lanes read the start of the memory, so the gather itself needs no mask.
Values AccessVectorizer::gather(const Node& access) {
  GraphBuilder& b = builder();
  Value offsets = spread(PhysicalAccess(access).offset());
  offsets = b.select(mask_, offsets, b.integer(offsets->dtype(), -access.immediate));
  return read_at(access, offsets, 0, all_lanes());
}

void AccessVectorizer::scatter(const Node& access, const Values& values) {
  const PhysicalAccess view(access);
  batch_.add(access, {mapped(view.pointer()), spread(view.offset())}, values, mask_);
}

Values AccessVectorizer::vectorize_read(const Node& access) {
  GraphBuilder& b = builder();
  if (batch_.touches(access.buffer())) batch_.flush();
  const auto gathered = [&] { return gather(access); };
  if (const auto stride = usual_dense_stride(access)) {
    const auto together = [&](Value first) { return read_at(access, first, *stride, all_lanes()); };
    return test_stride(access, *stride, together, gathered);
  }
  const analysis::Variation offsets = offsets_of(access);
  if (offsets.varying) return gathered();

  const auto in_step = [&](Value mask) {
    return read_at(access, mapped(PhysicalAccess(access).offset()), offsets.stride, mask);
  };
  const auto whole = [&] { return in_step(all_lanes()); };
  if (offsets.is_uniform() || is_local(access) || !mask_->type.varying) return whole();
  // A masked load does not train the prefetcher, which halves the speed of a stream.
  const auto at_the_edge = [&] {
    if (takes_mask(access)) return in_step(mask_);
    return b.branch(b.any_lane(negated(mask_)), gathered, whole);
  };
  return b.branch(is_inside(access), whole, at_the_edge);
}

// No other thread changes the cells that the lanes come to, so whole cells can be written back.
void AccessVectorizer::blend_into_cells(const Node& access, const Values& values) {
  GraphBuilder& b = builder();
  const std::int64_t stride = offsets_of(access).stride;
  const std::int64_t first = ((access.immediate % stride) + stride) % stride;
  const Address address = mapped_address(access);
  Attributes cells = with_lane_stride(access, stride);
  cells.immediate -= first;
  batch_.flush();
  Values blended =
      b.read(address, all_lanes(), cells, Type::of(kernel_.buffer(access.buffer()).dtype, true),
             static_cast<std::size_t>(stride));
  for (std::size_t k = 0; k < values.size(); ++k) {
    Value& scalar = blended[static_cast<std::size_t>(first) + k];
    scalar = b.select(mask_, values[k], scalar);
  }
  b.write(address, all_lanes(), cells, blended);
}

// Where the lanes' tickets make their runs adjoin, as in `x[atomic_add(n, 1)] = v`, one store
// writes them all.
bool AccessVectorizer::try_packed_write(const Node& write, const Values& values) {
  GraphBuilder& b = builder();
  const PhysicalAccess view(write);
  const DType type = view.offset()->dtype();
  const bool can_pack = target_.vector_bits >= 512 && lanes_ >= 4 && lanes_ <= 16;
  if (is_local(write) || (mask_->type.varying && !can_pack)) return false;
  analysis::LinearForm form = analysis::linear_form(view.offset(), bit_width(type));
  const auto term = std::ranges::find_if(
      form.terms, [&](const auto& multiple) { return tickets_.contains(multiple.first); });
  if (term == form.terms.end()) return false;
  const Value update = term->first;
  const std::int64_t factor = form.take(update);
  const auto addend = PhysicalAccess(*update).value()->integer();
  const std::int64_t length = std::ssize(values);
  if (factor <= 0 || length % factor != 0 || addend != length / factor ||
      bit_width(update->dtype()) < bit_width(type) ||
      !std::ranges::all_of(form.terms,
                           [&](const auto& other) { return variation_[other.first].is_uniform(); }))
    return false;

  const Tickets tickets = tickets_.at(update);
  Value offset = b.integer(type, form.constant);
  const auto add = [&](Value value, std::int64_t times) {
    offset =
        b.binary(Op::add, offset, b.binary(Op::mul, b.cast(value, type), b.integer(type, times)));
  };
  add(tickets.first, factor);
  for (const auto& [other, times] : form.terms) add(mapped(other), times);
  Value filled = all_lanes();
  if (tickets.mask->type.varying)
    filled = b.binary(Op::less, lane_numbers(DType::i32), b.count_lanes(tickets.mask));
  // Some lanes may drop their tickets, as those past the end of a full list do.
  if (mask_ != tickets.mask) filled = both(filled, pack_active(b, mask_, tickets.mask));
  Values packed;
  for (const Value value : values) packed.push_back(pack_active(b, value, tickets.mask));
  batch_.flush();
  write_at(write, offset, length, filled, packed);
  return true;
}

// Inactive lanes repeat the write of an active one. A loop over the active lanes alone would end
// with a mispredicted branch.
void AccessVectorizer::scatter_without_mask(const Node& write, Values values) {
  GraphBuilder& b = builder();
  const auto borrowed = [&](Value value) {
    return b.select(mask_, value, b.first_lane(value, mask_));
  };
  for (Value& value : values) value = borrowed(value);
  const PhysicalAccess view(write);
  const Address address{mapped(view.pointer()), borrowed(spread(view.offset()))};
  batch_.flush();
  batch_.add(write, address, std::move(values), all_lanes());
  batch_.flush();
}

void AccessVectorizer::vectorize_write(const Node& access) {
  GraphBuilder& b = builder();
  Values values = spread(PhysicalAccess(access).data());
  if (analysis::is_blended_write(access, offsets_of(access)))
    return blend_into_cells(access, values);
  if (!tickets_.empty() && follows_update(PhysicalAccess(access).offset())) {
    if (!try_packed_write(access, values)) scatter_without_mask(access, std::move(values));
    return;
  }
  const auto scatter_now = [&] {
    scatter(access, values);
    batch_.flush();
    return Values{};
  };
  if (const auto stride = usual_dense_stride(access)) {
    const auto together = [&](Value first) {
      write_at(access, first, *stride, all_lanes(), values);
      return Values{};
    };
    batch_.flush();
    test_stride(access, *stride, together, scatter_now);
    return;
  }
  if (!is_dense(access)) {
    if (!analysis::is_written_in_pieces(values[0]->dtype(), values.size()) ||
        offsets_of(access).is_uniform() || !may_take_short_cut()) {
      return scatter(access, values);
    }
    const auto in_pieces = [&] {
      write_at(access, mapped(PhysicalAccess(access).offset()), offsets_of(access).stride,
               all_lanes(), values);
      return Values{};
    };
    batch_.flush();
    b.branch(b.any_lane(negated(mask_)), scatter_now, in_pieces);
    return;
  }

  if (batch_.touches(access.buffer())) batch_.flush();
  const Value offset = mapped(PhysicalAccess(access).offset());
  const std::int64_t stride = offsets_of(access).stride;
  const auto in_step = [&](Value mask) {
    write_at(access, offset, stride, mask, values);
    return Values{};
  };
  if (is_local(access)) {
    // No other thread sees it, so the inactive lanes can store what they find there.
    values[0] = b.select(mask_, values[0], read_at(access, offset, stride, all_lanes())[0]);
    in_step(all_lanes());
    return;
  }
  if (mask_->type.varying) batch_.flush();
  // A masked store takes many times as long as a plain one on some processors.
  const auto partly = [&] { return takes_mask(access) ? in_step(mask_) : scatter_now(); };
  b.branch(b.any_lane(negated(mask_)), partly, [&] { return in_step(all_lanes()); });
}

void AccessVectorizer::take_tickets(const Node& update) {
  GraphBuilder& b = builder();
  const PrefixSums sums = prefix_sums(b, lanes_, spread(PhysicalAccess(update).value()), mask_);
  batch_.flush();
  const Value first = b.update(mapped_address(update), update, Values{sums.total});
  tickets_[&update] = {first, mask_};
  replace(&update, b.binary(Op::add, first, sums.before));
}

// Sorted indices and quotients repeat from lane to lane, and each update of an element would wait
// for the one before. Where most lanes repeat, the last of each run updates for all of it.
void AccessVectorizer::update_by_runs(const Node& update, Address address, const Values& data) {
  GraphBuilder& b = builder();
  const auto apply = [&](const Values& operands, Value lanes) {
    batch_.add(update, address, operands, lanes);
    batch_.flush();
    return Values{};
  };
  const Value repeats = repeats_key(b, address.offset, mask_);
  const auto by_runs = [&] {
    Values totals;
    for (const Value each : data)
      totals.push_back(reduce_runs(b, lanes_, update.atomic, each, repeats));
    return apply(totals, both(mask_, negated(b.rotate_lanes(repeats, lanes_ - 1))));
  };
  batch_.flush();
  // An integer passes from a store to the next load several times as fast as a float.
  const int enough = is_float(update.dtype()) ? 3 * lanes_ / 4 : lanes_ - 1;
  b.branch(
      b.binary(Op::less, b.count_lanes(repeats), b.integer(DType::i32, enough)),
      [&] { return apply(data, mask_); }, by_runs);
}

void AccessVectorizer::vectorize_update(const Node& access) {
  GraphBuilder& b = builder();
  const PhysicalAccess view(access);
  const Address address{mapped(view.pointer()), spread(view.offset())};
  Values data = spread(view.data());
  const DType type = access.dtype();
  switch (analysis::classify_update(access, offsets_of(access))) {
    case analysis::LaneUpdate::combined:
      batch_.flush();
      for (Value& value : data) {
        const Bits neutral = identity(static_cast<Reduction>(access.atomic), type);
        value = b.select(mask_, value, b.constant(type, neutral));
        value = is_first_lane_at_most(mask_) ? b.first_lane(value, all_lanes())
                                             : b.reduce_lanes(value, access.atomic);
      }
      b.update(address, access, data);
      break;
    case analysis::LaneUpdate::counted:
      add_to_report(kernel_, task_, access, "all the lanes of a vector share one update");
      take_tickets(access);
      break;
    case analysis::LaneUpdate::dense:
      add_to_report(
          kernel_, task_, access,
          "neighbouring elements that the thread has to itself are updated a vector at a time");
      dense_.add({&access, mapped_address(access), address.offset, offsets_of(access).stride,
                  std::move(data)});
      if (access.sharing != Sharing::copied) flush_accesses();
      break;
    case analysis::LaneUpdate::scattered:
      if (looks_for_runs_ && access.sharing == Sharing::copied &&
          analysis::may_repeat(view.offset(), variation_) && !is_half(type)) {
        add_to_report(kernel_, task_, access,
                      "where neighbouring lanes update one element, they are combined first");
        update_by_runs(access, address, data);
        break;
      }
      batch_.add(access, address, std::move(data), mask_);
      if (access.used) replace(&access, batch_.flush());
      break;
  }
}

void AccessVectorizer::rewrite_access(const Node& access) {
  if (access.op == Op::read) return replace(access.results, vectorize_read(access));
  access.op == Op::write ? vectorize_write(access) : vectorize_update(access);
}

}  // namespace taichi_lite::passes
