// The indices that a loop runs over.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "taichi_lite/dsl/buffer.h"
#include "taichi_lite/dsl/tree.h"

namespace taichi_lite::dsl {

namespace detail {

struct Axis {
  Term begin;
  Term end;
  Term step;
};

struct Axes {
  std::vector<Axis> list;
  bool first_fastest = false;
  // Whose cells they run over, if they are not plain ranges. One of the three is set at most.
  std::optional<int> buffer;
  std::optional<FieldHandle> field;
  std::optional<NodeHandle> node;
  bool only_active = false;
};

Axis axis_up_to(const Term& end);
Axes axes_of(const BufferHandle& buffer, Where where);
Axes axes_of(const FieldHandle& field);
Axes axes_of(const NodeHandle& node);
// Throws if a loop over these axes skips inactive cells.
const Axis& plain_axis(const Axes& axes);

// Whether a bound of this type may lie outside i32.
constexpr bool needs_wide_index(DType bound) {
  return bit_width(bound) == 64 || bound == DType::u32;
}

template <typename... Bounds>
constexpr Form index_form() {
  static_assert(((form<Bounds>.may_be_integer() && form<Bounds>.may_have_rank(0)) && ...),
                "the bounds of a loop must be integer scalars");
  if ((form<Bounds>.dynamic || ...)) return form_of<Dynamic>;
  return {(needs_wide_index(form<Bounds>.dtype) || ...) ? DType::i64 : DType::i32, {}};
}

// Each axis has its own index type.
template <typename... Indices>
struct Domain {
  Axes axes;
};

// The number of its axes is known only at run time.
template <typename Index>
struct DynamicDomain {
  Axes axes;
};

template <typename... Indices>
Domain<Indices...> domain_of(const Domain<Indices...>& domain, Where /*where*/) {
  return domain;
}

template <Operand End>
auto domain_of(const End& end, Where where) {
  return Domain<TypeFor<index_form<End>()>>{{{axis_up_to(snapshot(term_of(end), where))}}};
}

template <Operand End>
auto domain_of(const std::vector<End>& ends, Where where) {
  DynamicDomain<TypeFor<index_form<End>()>> domain;
  for (const End& end : ends) domain.axes.list.push_back(axis_up_to(snapshot(term_of(end), where)));
  return domain;
}

template <int Rank, typename Index>
auto domain_of_rank(const Axes& axes) {
  return [&]<int... Number>(std::integer_sequence<int, Number...>) {
    return Domain<std::conditional_t<(Number >= 0), Index, void>...>{axes};
  }(std::make_integer_sequence<int, Rank>{});
}

template <typename T, int Rank, typename Index, Order Storage>
auto domain_of(const Buffer<T, Rank, Index, Storage>& buffer, Where where) {
  const Axes axes = axes_of(Access::handle(buffer), where);
  if constexpr (Rank == dynamic_rank) {
    return DynamicDomain<Index>{axes};
  } else {
    return domain_of_rank<Rank, Index>(axes);
  }
}

template <typename T, int Rank, typename Index>
auto domain_of(const Field<T, Rank, Index>& field, Where /*where*/) {
  return domain_of_rank<Rank, Index>(axes_of(Access::handle(field)));
}

template <int Rank, typename Index>
auto domain_of(const Node<Rank, Index>& node, Where /*where*/) {
  return domain_of_rank<Rank, Index>(axes_of(Access::handle(node)));
}

template <typename... Indices>
Domain<Indices...> product(const Domain<Indices>&... factors) {
  return {{{plain_axis(factors.axes)...}}};
}

}  // namespace detail

// From `begin` up to but excluding `end`, or down to it for a negative step.
template <detail::Operand Begin, detail::Operand End, detail::Operand Step = int>
auto range(const Begin& begin, const End& end, const Step& step = 1) {
  const auto now = [](const auto& bound) { return detail::snapshot(detail::term_of(bound)); };
  const detail::Axis axis{now(begin), now(end), now(step)};
  return detail::Domain<detail::TypeFor<detail::index_form<Begin, End, Step>()>>{{{axis}}};
}

// Every combination of the axes' indices, with the last varying fastest. An axis is a count, a
// range or a 1-D buffer.
template <typename... Extents>
auto grid(const Extents&... axes) {
  return detail::product(detail::domain_of(axes, {})...);
}

}  // namespace taichi_lite::dsl
