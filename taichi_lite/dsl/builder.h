// The statements of a kernel. Each function that is passed in runs once, while the kernel is
// traced, so it must not change a C++ variable that outlives it, and a `return` ends only it.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/body.h"
#include "taichi_lite/dsl/domain.h"
#include "taichi_lite/dsl/tree_statements.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::dsl {

using ir::LoopHints;

namespace detail {

class FunctionBase;

// Text with a `{}`, or a printf conversion as in `{:8.3f}`, for each value.
struct Format {
  template <std::convertible_to<std::string_view> Text>
  Format(const Text& given, Where at = Where::current()) : text(given), where(at) {}

  std::string_view text;
  Where where;
};

template <Operand A>
Term condition_of(const A& condition) {
  static_assert(form<A>.may_be_integer() && form<A>.may_have_rank(0),
                "a condition must be a bool or an integer scalar; see any() and all()");
  return term_of(condition);
}

// These give nothing, as a Body with no value does.
template <typename Code, typename... Arguments>
std::nullopt_t run_body(Code& body, const Arguments&... arguments) {
  constexpr bool fits = std::invocable<Code&, const Arguments&...>;
  static_assert(fits, "a loop's body takes one index for each axis, and any other body none");
  if constexpr (fits) {
    static_assert(std::is_void_v<std::invoke_result_t<Code&, const Arguments&...>>,
                  "this body cannot return a value; assign it to a Builder::variable, and leave a "
                  "loop with Builder::break_ or continue_");
    body(arguments...);
  }
  return std::nullopt;
}

template <typename Code, typename... Indices>
std::nullopt_t run_loop(const Domain<Indices...>& /*domain*/, Code& body,
                        std::span<const Term> indices) {
  return [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    return run_body(body, Access::make<Value<Indices>>(indices[Number])...);
  }(std::index_sequence_for<Indices...>{});
}

template <typename Code, typename Index>
std::nullopt_t run_loop(const DynamicDomain<Index>& /*domain*/, Code& body,
                        std::span<const Term> indices) {
  std::vector<Value<Index>> values;
  for (const Term& index : indices) values.push_back(Access::make<Value<Index>>(index));
  return run_body(body, values);
}

}  // namespace detail

// The first parameter of every kernel's function.
class Builder {
  using Where = detail::Where;
  using Term = detail::Term;

 public:
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // A host's number, vector or matrix as a kernel's value.
  template <detail::Literal A>
  Value<detail::TypeOf<A>> constant(const A& value, Where where = Where::current()) {
    return detail::typed<detail::form<A>>(adopt(detail::term_of(value), where));
  }

  // It has the type of `initial` unless T is given.
  template <typename T = void, detail::Operand A>
  auto variable(const A& initial, Where where = Where::current()) {
    using Type = std::conditional_t<std::is_void_v<T>, detail::TypeOf<A>, T>;
    detail::require_assignable<Type, A>();
    return detail::Access::make<Variable<Type>>(
        declare(detail::term_of(initial), detail::form_of<Type>, where));
  }

  // A float is uniform in [0, 1), and an integer over its type's whole range.
  template <detail::Number T = float>
  Value<T> random(Where where = Where::current()) {
    return detail::Access::make<Value<T>>(detail::term_of(random(dtype_of<T>, where)));
  }
  Value<Dynamic> random(DType dtype, Where where = Where::current());

  // Runs the body once for each index, in any order, then waits for all of them. `indices` is a
  // count, a range, a grid, a buffer, a std::vector of counts, or a field or node, whose inactive
  // cells are skipped. It stands in no branch or loop.
  template <typename Indices, typename Body>
  void parallel_for(const Indices& indices, Body&& body, LoopHints hints = {},
                    Where where = Where::current()) {
    const auto domain = detail::domain_of(indices, where);
    const std::vector<Term> terms = begin_for(domain.axes, hints, where);
    run([&] { return detail::run_loop(domain, body, terms); }, "parallel_for", where);
    end_loop();
  }

  // The same, in order.
  template <typename Indices, typename Body>
  void serial_for(const Indices& indices, Body&& body, Where where = Where::current()) {
    const auto domain = detail::domain_of(indices, where);
    const std::vector<Term> terms = begin_for(domain.axes, std::nullopt, where);
    run([&] { return detail::run_loop(domain, body, terms); }, "serial_for", where);
    end_loop();
  }

  // `condition` is a function, because it is computed again before each iteration.
  template <typename Condition, typename Body>
  void while_(Condition&& condition, Body&& body, Where where = Where::current()) {
    static_assert(std::invocable<Condition&>,
                  "the condition of while_ is a function, as in [&] { return x < 10; }");
    if constexpr (std::invocable<Condition&>) {
      begin_while(where);
      test_while(*run([&] { return detail::condition_of(condition()); }, "while_", where), where);
      run([&] { return detail::run_body(body); }, "while_", where);
      end_loop();
    }
  }

  // Both apply to the innermost loop. A parallel one can only be continued.
  void break_(Where where = Where::current());
  void continue_(Where where = Where::current());

  template <detail::Operand Condition, typename Then>
  void if_(const Condition& condition, Then&& then, Where where = Where::current()) {
    begin_if(detail::condition_of(condition), where);
    run_only_branch([&] { return detail::run_body(then); },
                    std::is_empty_v<std::remove_reference_t<Then>>, where);
    end_if({}, where);
  }

  template <detail::Operand Condition, std::invocable Then, std::invocable Else>
    requires(std::is_void_v<std::invoke_result_t<Then&>> ||
             std::is_void_v<std::invoke_result_t<Else&>>)
  void if_(const Condition& condition, Then&& then, Else&& otherwise,
           Where where = Where::current()) {
    constexpr bool agree = std::is_same_v<std::invoke_result_t<Then&>, std::invoke_result_t<Else&>>;
    static_assert(agree, "both sides of if_ return a value, or neither does");
    if constexpr (agree) {
      begin_if(detail::condition_of(condition), where);
      run([&] { return detail::run_body(then); }, "if_", where);
      begin_else({}, where);
      run([&] { return detail::run_body(otherwise); }, "if_", where);
      end_if({}, where);
    }
  }

  // If the two functions return values, it gives the one from the side that is taken.
  template <detail::Operand Condition, std::invocable Then, std::invocable Else>
    requires(!std::is_void_v<std::invoke_result_t<Then&>> &&
             !std::is_void_v<std::invoke_result_t<Else&>>)
  [[nodiscard("a return in a body gives if_ its value, and leaves no other function")]]
  auto if_(const Condition& condition, Then&& then, Else&& otherwise,
           Where where = Where::current()) {
    using First = Value<detail::TypeOf<std::invoke_result_t<Then&>>>;
    using Second = Value<detail::TypeOf<std::invoke_result_t<Else&>>>;
    begin_if(detail::condition_of(condition), where);
    begin_else(run([&] { return detail::term_of(then()); }, "if_", where), where);
    return detail::typed<detail::elementwise_form<First, Second>()>(
        *end_if(run([&] { return detail::term_of(otherwise()); }, "if_", where), where));
  }

  // Prints one line.
  template <detail::Operand... Values>
  void print(const detail::Format& format, const Values&... values) {
    print_terms(format, {detail::term_of(values)...});
  }

  // In a kernel with `debug` set, makes the launch throw unless the condition holds.
  template <detail::Operand Condition, detail::Operand... Values>
  void assert_(const Condition& condition, const detail::Format& format, const Values&... values) {
    assert_terms(detail::condition_of(condition), format, {detail::term_of(values)...});
  }

  // The field, to read and write. A kernel that uses a tree runs only on that tree's device.
  template <typename T, int Rank, typename Index>
  Buffer<T, Rank, Index> buffer(const Field<T, Rank, Index>& field,
                                Where where = Where::current()) {
    return detail::Access::make<Buffer<T, Rank, Index>>(
        detail::buffer_of(*trace_, detail::Access::handle(field), where));
  }

  // A cell's indices count from 0, whatever the offsets of the fields below it. Those of a list
  // leave out its own axis, so a list under the root takes `{}`.
  template <int Rank, typename Index>
  Value<bool> is_active(const Node<Rank, Index>& node, const detail::Cell& cell) {
    return detail::Access::make<Value<bool>>(
        detail::is_active(*trace_, detail::Access::handle(node), cell));
  }
  // Activates the cell and those above it.
  template <int Rank, typename Index>
  void activate(const Node<Rank, Index>& node, const detail::Cell& cell) {
    detail::activate(*trace_, detail::Access::handle(node), cell);
  }
  // Deactivates the cell and all below it, or empties the list.
  template <int Rank, typename Index>
  void deactivate(const Node<Rank, Index>& node, const detail::Cell& cell) {
    detail::deactivate(*trace_, detail::Access::handle(node), cell);
  }
  // Deactivates every cell of the sparse nodes here and below.
  template <int Rank, typename Index>
  void deactivate_all(const Node<Rank, Index>& node, Where where = Where::current()) {
    detail::deactivate_all(*trace_, detail::Access::handle(node), where);
  }
  // Throughout the kernel, a write to an inactive cell of the node is dropped.
  template <int Rank, typename Index>
  void no_activate(const Node<Rank, Index>& node, Where where = Where::current()) {
    detail::no_activate(*trace_, detail::Access::handle(node), where);
  }

  template <int Rank, typename Index>
  Value<std::int32_t> length(const Node<Rank, Index>& list, const detail::Cell& cell) {
    return detail::Access::make<Value<std::int32_t>>(
        detail::length(*trace_, detail::Access::handle(list), cell));
  }
  // Takes a value for each field that is placed in the list, in order, and gives the new cell's
  // index. A full list drops them and gives its length or, with `debug`, makes the launch throw.
  template <int Rank, typename Index, detail::Operand... Values>
  Value<std::int32_t> append(const Node<Rank, Index>& list, const detail::Cell& cell,
                             const Values&... values) {
    return detail::Access::make<Value<std::int32_t>>(
        detail::append(*trace_, detail::Access::handle(list), cell,
                       std::vector<Term>{detail::term_of(values)...}));
  }

  // These add parameters to a DynamicKernel, in the order of the calls.
  Value<Dynamic> parameter(std::string name, DType dtype, Shape shape = {},
                           Where where = Where::current());
  DynamicBuffer buffer(std::string name, const BufferType& type, Where where = Where::current());

 private:
  friend class DynamicKernel;
  friend class detail::FunctionBase;

  explicit Builder(std::shared_ptr<detail::Trace> trace) : trace_(std::move(trace)) {}

  std::optional<Term> run(const detail::Body& body, const char* statement, Where where);
  void run_only_branch(const detail::Body& body, bool captures_nothing, Where where);
  Term adopt(const Term& constant, Where where);
  Term declare(const Term& initial, detail::Form form, Where where);
  // A loop with hints is parallel.
  std::vector<Term> begin_for(const detail::Axes& axes, std::optional<LoopHints> hints,
                              Where where);
  void begin_while(Where where);
  void test_while(const Term& condition, Where where);
  void end_loop();
  void begin_if(const Term& condition, Where where);
  void begin_else(const std::optional<Term>& value, Where where);
  std::optional<Term> end_if(const std::optional<Term>& value, Where where);
  void print_terms(const detail::Format& format, const std::vector<Term>& values);
  void assert_terms(const Term& condition, const detail::Format& format,
                    const std::vector<Term>& values);

  enum class Loop : std::uint8_t { parallel, serial, condition };

  std::shared_ptr<detail::Trace> trace_;
  std::vector<Loop> loops_;
  std::vector<std::optional<BufferType>> parameters_;  // nothing for a value
};

}  // namespace taichi_lite::dsl
