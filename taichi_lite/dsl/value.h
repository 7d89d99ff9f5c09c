// A scalar, vector or matrix that a kernel computes, and its operators.
#pragma once

#include "taichi_lite/dsl/operand.h"

namespace taichi_lite::dsl {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TAICHI_LITE_OPERATOR(symbol, op)                                      \
  template <detail::Operand B>                                                \
  friend auto operator symbol(detail::Located<T> left, const B& right) {      \
    return detail::apply<detail::Binary::op>(left.value, right, left.where);  \
  }                                                                           \
  template <detail::Literal A>                                                \
  friend auto operator symbol(const A& left, detail::Located<T> right) {      \
    return detail::apply<detail::Binary::op>(left, right.value, right.where); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// T is a scalar type, a Vector, a Matrix or Dynamic. A value never changes.
template <typename T>
class Value {
 public:
  // A copy of a Variable holds what that held at the time.
  Value(const Value& other) : term_(detail::snapshot(other.term_)) {}
  template <typename Other>
  Value(const Value<Other>& other, detail::Where where = detail::Where::current())
      : Value(detail::converted(detail::term_of(other), detail::form_of<T>, where)) {
    detail::require_assignable<T, Value<Other>>();
  }
  ~Value() = default;

  // A branch or a loop is traced once, so rebinding a C++ name in one would mean something else.
  Value& operator=(const Value& /*other*/) { return refuse_assignment(); }
  template <detail::Literal A>
  Value& operator=(const A& /*other*/) {
    return refuse_assignment();
  }

  explicit operator bool() const {
    static_assert(detail::never<T>,
                  "C++ cannot test a kernel's value; use Builder::if_ or select() for `if` and "
                  "`?:`, and & and | for && and ||");
    return false;
  }

  [[nodiscard]] DType dtype() const { return term_.dtype(); }
  [[nodiscard]] Shape shape() const { return term_.shape(); }

  Value<detail::EntryOf<T>> operator[](const detail::Coordinate& index) const {
    return detail::typed<entry_form>(detail::snapshot(entry(term_, index)));
  }
  Value<detail::EntryOf<T>> operator()(const detail::Coordinate& row,
                                       const detail::Coordinate& column) const {
    return detail::typed<entry_form>(detail::snapshot(entry(term_, row, column)));
  }

  TAICHI_LITE_OPERATOR(+, add)
  TAICHI_LITE_OPERATOR(-, sub)
  // The matrix product where a matrix meets a matrix or a vector, and elementwise otherwise.
  TAICHI_LITE_OPERATOR(*, mul)
  // As in C++, integers round toward zero.
  TAICHI_LITE_OPERATOR(/, raw_div)
  TAICHI_LITE_OPERATOR(%, raw_mod)
  TAICHI_LITE_OPERATOR(&, bit_and)
  TAICHI_LITE_OPERATOR(|, bit_or)
  TAICHI_LITE_OPERATOR(^, bit_xor)
  TAICHI_LITE_OPERATOR(<<, shift_left)
  TAICHI_LITE_OPERATOR(>>, shift_right)
  TAICHI_LITE_OPERATOR(<, less)
  TAICHI_LITE_OPERATOR(<=, less_equal)
  TAICHI_LITE_OPERATOR(>, greater)
  TAICHI_LITE_OPERATOR(>=, greater_equal)

  friend Value operator-(detail::Located<T> operand) {
    return Value(detail::unary(detail::Unary::neg, operand.value.term_, operand.where));
  }
  friend Value operator~(detail::Located<T> operand) {
    static_assert(detail::form_of<T>.may_be_integer(), "bitwise operators take integers");
    return Value(detail::unary(detail::Unary::bit_not, operand.value.term_, operand.where));
  }
  // A member, because the built-in operator would compete through the conversion to bool.
  auto operator!() const {
    static_assert(detail::form_of<T>.may_be_integer(), "! takes integers; compare with zero");
    return detail::typed<detail::form_of<T>.with(DType::u1)>(
        detail::unary(detail::Unary::logical_not, term_, {}));
  }

 protected:
  explicit Value(const detail::Term& term) : term_(detail::confirmed(term, detail::form_of<T>)) {}

  Value& refuse_assignment() {
    static_assert(detail::never<T>,
                  "a Value cannot change; assign to a Builder::variable or to buffer[index]");
    return *this;
  }

  static detail::Term entry(const detail::Term& whole, const detail::Coordinate& index) {
    static_assert(detail::form_of<T>.may_have_rank(1), "only a vector takes [index]");
    return detail::entry(whole, {index.term}, index.where);
  }
  static detail::Term entry(const detail::Term& whole, const detail::Coordinate& row,
                            const detail::Coordinate& column) {
    static_assert(detail::form_of<T>.may_have_rank(2), "only a matrix takes (row, column)");
    return detail::entry(whole, {row.term, column.term}, row.where);
  }

 private:
  friend struct detail::Access;
  static constexpr detail::Form entry_form = detail::form_of<T>.with(Shape{});

  detail::Term term_;
  // A term's contents are on the heap, at an address that the next term may get. This makes a
  // replaced value differ on the stack, where HostVariables looks.
  [[maybe_unused]] std::uint64_t serial_ = detail::next_serial();
};

#undef TAICHI_LITE_OPERATOR

// C++20 also tries these two with their operands swapped, which a Located one makes ambiguous.
template <typename A, typename B>
  requires detail::Operands<A, B>
auto operator==(const A& left, const B& right) {
  return detail::apply<detail::Binary::equal>(left, right, {});
}

template <typename A, typename B>
  requires detail::Operands<A, B>
auto operator!=(const A& left, const B& right) {
  return detail::apply<detail::Binary::not_equal>(left, right, {});
}

}  // namespace taichi_lite::dsl
