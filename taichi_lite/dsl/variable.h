// What can be assigned to: variables, elements of buffers, and the entries of either.
#pragma once

#include <type_traits>

#include "taichi_lite/dsl/value.h"

namespace taichi_lite::dsl {

// What a subscript gives. It can be assigned to where it stands, as in `x[i] = 1`. Once it has a
// name it is the value that was there, so `auto old = x[i]` means what it does in C++.
template <typename T>
class Element : public Value<T> {
 public:
  Element(const Element&) = default;
  ~Element() = default;

  void operator=(const detail::Assigned<T>& value) && {
    detail::store(place_, value.term, value.where);
  }
  void operator=(const Element& other) && { detail::store(place_, detail::term_of(other), {}); }
  void operator=(const detail::Assigned<T>& /*value*/) & { this->refuse_assignment(); }

  Element<detail::EntryOf<T>> operator[](const detail::Coordinate& index) && {
    return detail::Access::make<Element<detail::EntryOf<T>>>(this->entry(place_, index));
  }
  Element<detail::EntryOf<T>> operator()(const detail::Coordinate& row,
                                         const detail::Coordinate& column) && {
    return detail::Access::make<Element<detail::EntryOf<T>>>(this->entry(place_, row, column));
  }
  Value<detail::EntryOf<T>> operator[](const detail::Coordinate& index) const& {
    return Value<T>::operator[](index);
  }
  Value<detail::EntryOf<T>> operator()(const detail::Coordinate& row,
                                       const detail::Coordinate& column) const& {
    return Value<T>::operator()(row, column);
  }

 private:
  friend struct detail::Access;

  // The load is removed with the other unused code if the element is only written to.
  explicit Element(const detail::Term& place) : Value<T>(detail::snapshot(place)), place_(place) {}
  [[nodiscard]] const detail::Term& place() const { return place_; }

  detail::Term place_;
};

// Made by Builder::variable. One that is declared before a parallel loop is shared by its
// iterations. A copy is a new variable.
template <typename T>
class Variable : public Value<T> {
 public:
  // NOLINTNEXTLINE(bugprone-copy-constructor-init)
  Variable(const Variable& other) : Value<T>(detail::declare(other.place(), {})) {}
  ~Variable() = default;

  Variable& operator=(const detail::Assigned<T>& value) {
    detail::store(place(), value.term, value.where);
    return *this;
  }
  Variable& operator=(const Variable& other) {
    if (this != &other) detail::store(place(), other.place(), {});
    return *this;
  }

  using Value<T>::operator[];
  using Value<T>::operator();
  Element<detail::EntryOf<T>> operator[](const detail::Coordinate& index) {
    return detail::Access::make<Element<detail::EntryOf<T>>>(this->entry(place(), index));
  }
  Element<detail::EntryOf<T>> operator()(const detail::Coordinate& row,
                                         const detail::Coordinate& column) {
    return detail::Access::make<Element<detail::EntryOf<T>>>(this->entry(place(), row, column));
  }

 private:
  friend struct detail::Access;

  explicit Variable(const detail::Term& place) : Value<T>(place) {}
  [[nodiscard]] const detail::Term& place() const { return detail::Access::term(*this); }
};

namespace detail {

// `Target` is as a forwarding reference deduces it.
template <typename Target>
inline constexpr bool is_target = false;
template <typename T>
inline constexpr bool is_target<Element<T>> = true;
template <typename T>
inline constexpr bool is_target<Variable<T>&> = true;

template <typename Target>
const Term& place_of(const std::remove_reference_t<Target>& target) {
  static_assert(is_target<Target>,
                "only a Builder::variable, or buffer[index] of a buffer that is not const, can "
                "change");
  if constexpr (is_target<Target>) {
    return Access::place(target);
  } else {
    return Access::term(target);
  }
}

template <typename Target>
using AssignedTo = Assigned<TypeOf<Target>>;

template <Binary Op, typename Target, typename A>
void update(Target&& target, const A& operand) {
  const Assigned<TypeOf<Target>> result(apply<Op>(target, operand, {}), {});
  store(place_of<Target>(target), result.term, {});
}

}  // namespace detail

// As in Taichi, these read and then write. The other compound assignments are in atomic.h.

template <detail::Traced Target, detail::Operand A>
void operator*=(Target&& target, const A& factor) {
  detail::update<detail::Binary::mul>(std::forward<Target>(target), factor);
}

template <detail::Traced Target, detail::Operand A>
void operator/=(Target&& target, const A& divisor) {
  detail::update<detail::Binary::raw_div>(std::forward<Target>(target), divisor);
}

template <detail::Traced Target, detail::Operand A>
void operator%=(Target&& target, const A& divisor) {
  detail::update<detail::Binary::raw_mod>(std::forward<Target>(target), divisor);
}

template <detail::Traced Target, detail::Operand A>
void operator<<=(Target&& target, const A& count) {
  detail::update<detail::Binary::shift_left>(std::forward<Target>(target), count);
}

template <detail::Traced Target, detail::Operand A>
void operator>>=(Target&& target, const A& count) {
  detail::update<detail::Binary::shift_right>(std::forward<Target>(target), count);
}

}  // namespace taichi_lite::dsl
