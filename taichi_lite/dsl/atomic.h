// Atomic updates. Each works on every entry of its target separately, and gives the old value.
#pragma once

#include "taichi_lite/dsl/buffer.h"
#include "taichi_lite/runtime/reduction.h"

namespace taichi_lite::dsl {

using taichi_lite::Reduction;

namespace detail {

template <Atomic Op, typename Target>
auto atomic(const std::remove_reference_t<Target>& target, const AssignedTo<Target>& operand) {
  static_assert(form<Target>.may_be_integer() ||
                    (Op != Atomic::bit_and && Op != Atomic::bit_or && Op != Atomic::bit_xor),
                "bitwise atomics take integers");
  return typed<form<Target>>(atomic(Op, place_of<Target>(target), operand.term, operand.where));
}

constexpr Atomic atomic_for(Reduction reduction) {
  switch (reduction) {
    case Reduction::add: return Atomic::add;
    case Reduction::mul: return Atomic::mul;
    case Reduction::min: return Atomic::min;
    case Reduction::max: return Atomic::max;
    case Reduction::bit_and: return Atomic::bit_and;
    case Reduction::bit_or: return Atomic::bit_or;
    case Reduction::bit_xor: break;
  }
  return Atomic::bit_xor;
}

}  // namespace detail

template <detail::Traced Target>
auto atomic_add(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::add, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_sub(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::sub, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_mul(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::mul, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_min(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::min, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_max(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::max, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_and(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::bit_and, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_or(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::bit_or, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_xor(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::bit_xor, Target>(target, operand);
}

template <detail::Traced Target>
auto atomic_exchange(Target&& target, const detail::AssignedTo<Target>& operand) {
  return detail::atomic<detail::Atomic::exchange, Target>(target, operand);
}

// Stores `desired` if the target has the bit pattern of `expected`.
template <detail::Traced Target>
auto atomic_cas(Target&& target, const detail::AssignedTo<Target>& expected,
                const detail::AssignedTo<Target>& desired) {
  return detail::typed<detail::form<Target>>(detail::compare_exchange(
      detail::place_of<Target>(target), expected.term, desired.term, expected.where));
}

// Combines `value` into `target[index]`, however many iterations share that index.
template <typename T, int Rank, typename Index, Order Storage>
void scatter(const Buffer<T, Rank, Index, Storage>& target,
             const std::type_identity_t<detail::Subscript<Rank>>& index,
             const detail::Assigned<std::remove_const_t<T>>& value, Reduction reduction) {
  static_assert(!std::is_const_v<T>, "the target of a scatter cannot be const");
  detail::atomic(detail::atomic_for(reduction),
                 detail::Access::handle(target).element(index.terms, index.where), value.term,
                 value.where);
}

// As in Taichi, these compound assignments are atomic.

template <detail::Traced Target>
void operator+=(Target&& target, const detail::AssignedTo<Target>& operand) {
  detail::atomic<detail::Atomic::add, Target>(target, operand);
}

template <detail::Traced Target>
void operator-=(Target&& target, const detail::AssignedTo<Target>& operand) {
  detail::atomic<detail::Atomic::sub, Target>(target, operand);
}

template <detail::Traced Target>
void operator&=(Target&& target, const detail::AssignedTo<Target>& operand) {
  detail::atomic<detail::Atomic::bit_and, Target>(target, operand);
}

template <detail::Traced Target>
void operator|=(Target&& target, const detail::AssignedTo<Target>& operand) {
  detail::atomic<detail::Atomic::bit_or, Target>(target, operand);
}

template <detail::Traced Target>
void operator^=(Target&& target, const detail::AssignedTo<Target>& operand) {
  detail::atomic<detail::Atomic::bit_xor, Target>(target, operand);
}

}  // namespace taichi_lite::dsl
