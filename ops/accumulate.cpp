#include "taichi_lite/ops/accumulate.h"

#include <algorithm>

#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/indices.h"

namespace taichi_lite::ops {
namespace {

// A thread is brought in for each this many elements of the source.
constexpr std::int64_t work_per_thread = 1 << 15;
// Private copies pay while filling and merging them costs a fraction of the pass itself.
constexpr std::int64_t updates_per_copied_element = 4;
constexpr std::int64_t copy_limit_bytes = std::int64_t{64} << 20;
// Processors fetch cache lines in pairs, so copies lie this far apart.
constexpr std::int64_t copy_gap_bytes = 128;
// An owner reads the whole index, which only a row of this many elements, or few owners, repays.
constexpr std::int64_t narrowest_owned_row = 4;
constexpr std::int64_t most_gpu_owners = 1024;
constexpr std::int64_t updates_per_gpu_owner = 256;

std::int64_t divide_up(std::int64_t count, std::int64_t parts) {
  return (count + parts - 1) / parts;
}

int code(auto choice) { return static_cast<int>(choice); }

// The operands of the kernels below.
enum : std::uint8_t { target, index, source, best };

Number contribution(Fold fold, const Fibers& operands, const Number& position, const Number& slot) {
  return part_of(fold.part, operands[target].dtype(), operands[source][position], position,
                 operands[best][slot]);
}

// How the parts of a sweep divide it. Each goes through its positions in order, and applies those
// whose slots it owns.
struct Shares {
  std::int64_t parts = 1;
  bool by_position = false;  // otherwise by slot
  std::int64_t pitch = 0;    // from one part's copy of the target to the next
};

std::optional<Number> trace_sweep(const Program& program, Fold fold) {
  dsl::Builder& builder = program.builder();
  const Number& limit = program.scalar(0);
  auto failed = builder.variable(program.integer(0));
  program.for_each_row([&](const Number& part, const Number& lane, const Fibers& row) {
    const Number begin = part * program.scalar(1);
    const Number end = dsl::min(begin + program.scalar(2), row[index].length());
    const Number first_slot = part * program.scalar(3);
    const Number owned = dsl::max(dsl::min(program.scalar(4), limit - first_slot), 0);
    const Number copy = part * program.scalar(5);

    const auto if_owned = [&](const Number& slot, const std::function<void()>& update) {
      builder.if_(is_within(slot - first_slot, owned), update,
                  [&] { builder.if_(!is_within(slot, limit), [&] { failed = 1; }); });
    };
    const auto update = [&](const Number& position, const Number& slot, const Number& shift) {
      Fibers column;
      for (const Fiber& fiber : row) column.push_back(fiber.shifted(shift));
      column[target].at(copy + slot) = combined(fold.combine, column[target][copy + slot],
                                                contribution(fold, column, position, slot));
    };
    builder.serial_for(dsl::range(begin, end), [&](const Number& position) {
      if (row[index].is_same_in_every_column()) {
        const Number slot = index_at(row[index], position);
        if_owned(slot, [&] {
          program.for_columns(lane, [&](const Number& shift) { update(position, slot, shift); });
        });
        return;
      }
      program.for_columns(lane, [&](const Number& shift) {
        const Number slot = index_at(row[index].shifted(shift), position);
        if_owned(slot, [&] { update(position, slot, shift); });
      });
    });
  });
  return failed;
}

// Hardware minima and maxima drop NaN. A total only moves one way, so a value that loses to a
// stale one needs no atomic at all.
void update_by_swapping(dsl::Builder& builder, Combine combine, const Fiber& totals,
                        const Number& slot, const Number& next) {
  const DType word = unsigned_integer(bit_width(next.dtype()));
  const auto bits = [&](const Number& value) { return dsl::bit_cast(value, word); };
  auto seen = builder.variable(totals[slot]);
  builder.while_([&] { return bits(combined(combine, seen, next)) != bits(seen); },
                 [&] {
                   const Number wanted = combined(combine, seen, next);
                   const Number old = dsl::atomic_cas(totals.at(slot), seen, wanted);
                   seen = dsl::select(bits(old) == bits(seen), wanted, old);
                 });
}

void update_atomically(dsl::Builder& builder, Fold fold, const Fibers& operands,
                       const Number& position, const Number& slot) {
  const Fiber& totals = operands[target];
  const Number next = contribution(fold, operands, position, slot);
  if (fold.combine == Combine::assign) {
    builder.if_((operands[best][slot] == position + 1) | (operands[best][slot] == 0),
                [&] { totals.at(slot) = next; });
  } else if (fold.combine == Combine::add) {
    dsl::atomic_add(totals.at(slot), next);
  } else if (fold.combine == Combine::mul) {
    dsl::atomic_mul(totals.at(slot), next);
  } else if (is_float(next.dtype())) {
    update_by_swapping(builder, fold.combine, totals, slot, next);
  } else if (fold.combine == Combine::min) {
    dsl::atomic_min(totals.at(slot), next);
  } else {
    dsl::atomic_max(totals.at(slot), next);
  }
}

class Accumulator {
 public:
  Accumulator(Context& context, const Accumulation& job)
      : context_(context),
        job_(job),
        extents_(job.index.extents),
        length_(extents_[job.axis]),
        limit_(job.target.extents[job.axis]),
        work_(job.index.count()),
        zeros_(Array::filled(DType::i64, 0, extents_)),
        best_(job.best != nullptr ? *job.best : zeros_) {}

  bool run() {
    if (work_ == 0) return true;
    if (limit_ == 0) return false;
    return context_.is_gpu() ? run_on_gpu() : run_on_cpu();
  }

 private:
  [[nodiscard]] bool assigns() const { return job_.fold.combine == Combine::assign; }

  bool run_on_gpu() {
    if (assigns() && !job_.source.constant) return assign_to_last();
    if (assigns() || !job_.in_order) return with_atomics(best_);
    const std::int64_t owners = divide_up(length_, updates_per_gpu_owner);
    return sweep(job_.target, {.parts = std::min({owners, limit_, most_gpu_owners})});
  }

  bool run_on_cpu() {
    const std::int64_t threads =
        std::min<std::int64_t>(context_.threads(), work_ / work_per_thread);
    if (threads <= 1) return sweep(job_.target, {});
    const Walk shape(extents_, {&job_.target, &job_.index, &job_.source, &best_}, job_.axis);
    // Rows that no index connects need no more than a thread each.
    if (shape.rows() >= threads) return sweep(job_.target, {});
    const std::int64_t parts = divide_up(threads, shape.rows());
    const bool in_order = job_.in_order || assigns();
    const std::int64_t copied = work_ / length_ * limit_ * parts;
    if (!in_order && limit_ * parts * updates_per_copied_element <= length_ &&
        copied * byte_size(job_.target.dtype) <= copy_limit_bytes) {
      return with_copies(parts);
    }
    // The runtime may merge copies of its own over the target's whole span, gaps included.
    const bool is_dense = job_.target.span().count == job_.target.count();
    if (!in_order && is_dense && parts > 4 && shape.columns() < narrowest_owned_row) {
      return with_atomics(best_);
    }
    // Two owners of single elements lose more to mispredicted branches than they gain.
    if (parts <= 2 && shape.columns() < narrowest_owned_row) return sweep(job_.target, {});
    return sweep(job_.target, {.parts = std::min(parts, limit_)});
  }

  bool sweep(const Array& totals, Shares shares) {
    const std::int64_t positions = shares.by_position ? divide_up(length_, shares.parts) : length_;
    const std::int64_t slots = shares.by_position ? limit_ : divide_up(limit_, shares.parts);
    Walk walk(extents_, {&totals, &job_.index, &job_.source, &best_}, job_.axis, shares.parts);
    walk.has_inner_loops(context_, work_, 32);
    const Fold fold = job_.fold;
    return walk.run(context_, "sweep", {code(fold.combine), code(fold.part)},
                    {limit_, shares.by_position ? positions : 0, positions,
                     shares.by_position ? 0 : slots, slots, shares.pitch},
                    [fold](const Program& program) { return trace_sweep(program, fold); }) == 0;
  }

  // The copies follow one another along the axis.
  bool with_copies(std::int64_t parts) {
    const DType dtype = job_.target.dtype;
    const Combine combine = job_.fold.combine;
    const std::int64_t slot_bytes = product(extents_.from(job_.axis + 1)) * byte_size(dtype);
    const std::int64_t pitch = limit_ + divide_up(copy_gap_bytes, slot_bytes);
    const Array copies =
        full(context_, dtype, identity(combine, dtype), extents_.with(job_.axis, parts * pitch));
    if (!sweep(copies, {.parts = parts, .by_position = true, .pitch = pitch})) return false;
    const auto merge = [combine](const Program& program) {
      program.for_each([&](const Number& slot, const Fibers& operands) {
        operands[0].at(slot) = combined(combine, operands[0][slot], operands[1][slot]);
      });
      return std::nullopt;
    };
    for (std::int64_t part = 0; part < parts; ++part) {
      const Array copy = copies.sliced(job_.axis, part * pitch, limit_);
      Walk(extents_, {&job_.target, &copy}, job_.axis, limit_)
          .run(context_, "merge", {code(combine)}, {}, merge);
    }
    return true;
  }

  // An assignment takes place only from the position that `best` names, or from any if it is zero.
  bool with_atomics(const Array& best_values) {
    const auto recipe = [fold = job_.fold](const Program& program) {
      dsl::Builder& builder = program.builder();
      auto failed = builder.variable(program.integer(0));
      program.for_each([&](const Number& position, const Fibers& operands) {
        const Number slot = index_at(operands[index], position);
        builder.if_(
            is_within(slot, operands[target].length()),
            [&] { update_atomically(builder, fold, operands, position, slot); },
            [&] { failed = 1; });
      });
      return Number(failed);
    };
    return Walk(extents_, {&job_.target, &job_.index, &job_.source, &best_values}, job_.axis,
                length_)
               .run(context_, "scatter", {code(job_.fold.combine), code(job_.fold.part)}, {},
                    recipe) == 0;
  }

  // Elects the last position for each slot, once for all the columns that share an index.
  bool assign_to_last() {
    const Array distinct = job_.index.without_repeats(job_.axis);
    const Array last = context_.allocate(DType::i64, distinct.extents.with(job_.axis, limit_));
    return accumulate(context_,
                      {last, job_.axis, distinct, zeros_, {Combine::max, Part::ordinal}}) &&
           with_atomics(last.resized(extents_.with(job_.axis, limit_)));
  }

  Context& context_;
  const Accumulation& job_;
  const Sizes& extents_;
  std::int64_t length_;
  std::int64_t limit_;
  std::int64_t work_;
  Array zeros_;
  const Array& best_;
};

}  // namespace

bool accumulate(Context& context, const Accumulation& job) {
  return Accumulator(context, job).run();
}

}  // namespace taichi_lite::ops
