// What operators and functions accept, and what C++ can tell about their results. The frontend
// decides each type; `confirmed` holds these predictions to it.
#pragma once

#include <concepts>
#include <optional>
#include <type_traits>
#include <utility>

#include "taichi_lite/dsl/term.h"

namespace taichi_lite::dsl {

template <typename T>
class Value;

namespace detail {

template <typename T>
T held_type(const Value<T>& value);

// A Value, or a class derived from one.
template <typename A>
concept Traced = requires(const A& operand) { detail::held_type(operand); };
template <typename A>
concept Literal = HostData<A> || std::same_as<A, Constant>;
template <typename A>
concept Operand = Traced<A> || Literal<A>;
template <typename A, typename B>
concept Operands = Operand<A> && Operand<B> && (Traced<A> || Traced<B>);

template <Operand A>
constexpr Form operand_form() {
  if constexpr (Traced<A>) {
    return form_of<decltype(detail::held_type(std::declval<const A&>()))>;
  } else if constexpr (HostData<A>) {
    return form_of<typename HostValue<A>::Type>;
  } else {
    return form_of<Dynamic>;
  }
}

template <typename A>
inline constexpr Form form = operand_form<std::remove_cvref_t<A>>();
template <typename A>
using TypeOf = TypeFor<form<A>>;
template <Form Known>
using ValueFor = Value<TypeFor<Known>>;

// The one way into the private parts of the typed classes.
struct Access {
  template <typename T>
  static const Term& term(const Value<T>& value) {
    return value.term_;
  }
  template <typename Holder>
  static const Term& place(const Holder& holder) {
    return holder.place();
  }
  template <typename Holder>
  static const auto& handle(const Holder& holder) {
    return holder.handle_;
  }
  template <typename Result, typename... Parts>
  static Result make(Parts&&... parts) {
    return Result(std::forward<Parts>(parts)...);
  }
};

template <Operand A>
Term term_of(const A& operand) {
  if constexpr (Traced<A>) {
    return Access::term(operand);
  } else {
    return {nullptr, Constant(operand)};
  }
}

template <Form Known>
ValueFor<Known> typed(const Term& term) {
  return Access::make<ValueFor<Known>>(term);
}

// The promoted type of the operands, with the shape of the first that is no scalar.
template <typename... Parts>
constexpr Form promoted_form() {
  std::optional<DType> traced;
  const auto join = [](std::optional<DType>& all, DType one) {
    all = frontend::promote(all.value_or(one), one);
  };
  ((Traced<Parts> ? join(traced, form<Parts>.dtype) : void()), ...);
  std::optional<DType> dtype;
  (join(dtype,
        Traced<Parts> || !traced ? form<Parts>.dtype : literal_type(form<Parts>.dtype, *traced)),
   ...);
  Shape shape;
  ((shape = shape.rank == 0 ? form<Parts>.shape : shape), ...);
  return (form<Parts>.dynamic || ...) ? form_of<Dynamic> : Form{*dtype, shape};
}

template <typename... Parts>
constexpr Form elementwise_form() {
  constexpr Form result = promoted_form<Parts...>();
  static_assert(
      result.dynamic || ((form<Parts>.shape.rank == 0 || form<Parts>.shape == result.shape) && ...),
      "operands must have one shape, or be scalars");
  return result;
}

template <typename A, typename B>
constexpr Form product_form() {
  constexpr Shape left = form<A>.shape;
  constexpr Shape right = form<B>.shape;
  static_assert((left.rank == 2 ? left.columns : left.rows) == right.rows,
                "a matrix product needs as many columns on the left as rows on the right");
  if (left.rank == 1) return promoted_form<A, B>().with(Shape::vector(right.columns));
  return promoted_form<A, B>().with(Shape{right.rank, left.rows, right.columns});
}

template <Binary Op, typename A, typename B>
constexpr Form binary_form() {
  if constexpr (Op == Binary::mul && is_matrix_product(form<A>.shape, form<B>.shape)) {
    return product_form<A, B>();
  } else {
    constexpr Form result = elementwise_form<A, B>();
    constexpr bool is_shift = Op == Binary::shift_left || Op == Binary::shift_right;
    constexpr bool is_bitwise =
        is_shift || Op == Binary::bit_and || Op == Binary::bit_or || Op == Binary::bit_xor;
    static_assert(!is_bitwise || (form<A>.may_be_integer() && form<B>.may_be_integer()),
                  "bitwise operators take integers");
    if (Op >= Binary::equal) return result.with(DType::u1);
    if (is_shift || (Op == Binary::pow && is_integer(form<B>.dtype))) {
      return result.with(form<A>.dtype);
    }
    return Op == Binary::atan2 ? result.with(frontend::promote(result.dtype, DType::f32)) : result;
  }
}

template <Binary Op, typename A, typename B>
auto apply(const A& left, const B& right, Where where) {
  return typed<binary_form<Op, A, B>()>(binary(Op, term_of(left), term_of(right), where));
}

template <typename T, typename A>
constexpr void require_assignable() {
  constexpr Form target = form_of<T>;
  constexpr bool unknown = target.dynamic || form<A>.dynamic;
  static_assert(unknown || form<A>.shape.rank == 0 || form<A>.shape == target.shape,
                "the value must have the target's shape, or be a scalar");
  static_assert(unknown || is_assignable(target.dtype, form<A>.dtype, Literal<A>),
                "this conversion may lose precision; use cast<T>() if that is intended");
}

// Operators take no default arguments, so these conversions of an operand capture the user's line.

template <typename T>
struct Located {
  Located(const Value<T>& given, Where at = Where::current()) : value(given), where(at) {}

  const Value<T>& value;
  Where where;
};

// What is stored into a T.
template <typename T>
struct Assigned {
  template <Operand A>
  Assigned(const A& value, Where at = Where::current()) : term(term_of(value)), where(at) {
    require_assignable<T, A>();
  }

  Term term;
  Where where;
};

// An index on one axis.
struct Coordinate {
  template <Operand A>
  Coordinate(const A& index, Where at = Where::current()) : term(term_of(index)), where(at) {
    static_assert(form<A>.may_be_integer() && form<A>.may_have_rank(0),
                  "an index must be an integer scalar");
  }

  Term term;
  Where where;
};

}  // namespace detail
}  // namespace taichi_lite::dsl
