// Cooperation between the iterations of a parallel loop, as between the threads of a GPU.
#pragma once

#include <array>
#include <cstdint>

#include "taichi_lite/dsl/atomic.h"
#include "taichi_lite/dsl/builder.h"
#include "taichi_lite/frontend/simt.h"

namespace taichi_lite::dsl {

// The thread that runs the current iteration. A loop's `block_size` consecutive iterations are a
// block, and 32 of those a warp.
class Thread {
  using Where = detail::Where;
  using Term = detail::Term;
  using Int = Value<std::int32_t>;
  using Mask = Value<std::uint32_t>;
  template <typename A>
  using Like = Value<detail::TypeOf<A>>;

 public:
  explicit Thread(Builder& builder) : trace_(detail::term_of(builder.constant(0)).trace) {}

  // Its number in the loop, in its block and in its warp.
  [[nodiscard]] Int global_index(Where where = Where::current()) const;
  [[nodiscard]] Int index(Where where = Where::current()) const;
  [[nodiscard]] Int lane(Where where = Where::current()) const;

  // An array that the block shares, as in `shared_array<float, 2>({16, 16})`. It starts as zeros.
  template <typename T, int Rank = 1>
  Buffer<T, Rank> shared_array(const std::array<std::int64_t, Rank>& extents,
                               Where where = Where::current()) const {
    return detail::Access::make<Buffer<T, Rank>>(add_array(detail::form_of<T>, extents, where));
  }
  // The same with one axis, for a type that is chosen at run time.
  [[nodiscard]] DynamicBuffer shared_array(DType dtype, std::int64_t length,
                                           Where where = Where::current()) const {
    return detail::Access::make<DynamicBuffer>(add_array({dtype, {}}, {&length, 1}, where));
  }

  // Each waits for the whole block. The second gives the number of threads in which it holds.
  void sync_block(Where where = Where::current()) const;
  template <detail::Operand Condition>
  Int count_in_block(const Condition& condition, Where where = Where::current()) const {
    return detail::Access::make<Int>(count(detail::condition_of(condition), where));
  }
  // Makes its earlier writes visible to all blocks before its later ones.
  void fence(Where where = Where::current()) const;

  // The rest are among the threads of the warp that are here.
  void sync_warp(Where where = Where::current()) const;
  // The mask of those in which the condition holds, and of those whose scalar has the same bits.
  template <detail::Operand Condition>
  Mask ballot(const Condition& condition, Where where = Where::current()) const {
    return mask_of(frontend::ballot, detail::condition_of(condition), where);
  }
  template <detail::Operand A>
  Mask match(const A& value, Where where = Where::current()) const {
    return mask_of(frontend::match_any, detail::term_of(value), where);
  }
  // The value of that lane, which counts modulo 32. A thread that is not here gives zero.
  template <detail::Operand A, detail::Operand Lane>
  Like<A> shuffle(const A& value, const Lane& lane, Where where = Where::current()) const {
    return detail::typed<detail::form<A>>(
        take(detail::term_of(value), detail::term_of(lane), where));
  }
  // Combine the values of all of them, of this one and those before it, or only of those before it.
  template <detail::Operand A>
  Like<A> reduce(const A& value, Reduction reduction, Where where = Where::current()) const {
    return combined(value, reduction, frontend::Extent::whole, where);
  }
  template <detail::Operand A>
  Like<A> inclusive_scan(const A& value, Reduction reduction,
                         Where where = Where::current()) const {
    return combined(value, reduction, frontend::Extent::inclusive, where);
  }
  template <detail::Operand A>
  Like<A> exclusive_scan(const A& value, Reduction reduction,
                         Where where = Where::current()) const {
    return combined(value, reduction, frontend::Extent::exclusive, where);
  }

 private:
  using MaskFunction = frontend::Tensor (*)(frontend::Tracer&, const frontend::Members&,
                                            const frontend::Tensor&);

  template <typename A>
  Like<A> combined(const A& value, Reduction reduction, frontend::Extent extent,
                   Where where) const {
    return detail::typed<detail::form<A>>(
        combine(detail::term_of(value), reduction, extent, where));
  }

  [[nodiscard]] detail::BufferHandle add_array(detail::Form form,
                                               std::span<const std::int64_t> extents,
                                               Where where) const;
  [[nodiscard]] Term count(const Term& condition, Where where) const;
  [[nodiscard]] Mask mask_of(MaskFunction function, const Term& value, Where where) const;
  [[nodiscard]] Term take(const Term& value, const Term& lane, Where where) const;
  [[nodiscard]] Term combine(const Term& value, Reduction reduction, frontend::Extent extent,
                             Where where) const;

  std::shared_ptr<detail::Trace> trace_;
};

}  // namespace taichi_lite::dsl
