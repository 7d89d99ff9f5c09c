// A function of a kernel that may call itself, or others that call it, at run time. Any other code
// that is shared needs only a plain C++ function.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/builder.h"

namespace taichi_lite::dsl {

namespace detail {

class FunctionBase {
 public:
  FunctionBase(const FunctionBase&) = delete;
  FunctionBase& operator=(const FunctionBase&) = delete;

 protected:
  using Definition = std::function<std::optional<Term>(const std::vector<Term>& parameters)>;

  FunctionBase(Builder& builder, std::string name, std::vector<Form> parameters,
               std::optional<Form> result);
  ~FunctionBase() = default;

  void set_body(Definition body) { *body_ = std::move(body); }
  std::optional<Term> call(const std::vector<Term>& arguments, Where where) const;

 private:
  std::optional<Term> trace_call(const std::vector<Term>& arguments, Where where) const;

  Builder& builder_;
  int identity_;
  std::string name_;
  std::vector<Form> parameters_;
  std::optional<Form> result_;
  // It lies on the heap so that `define` within a body changes no variable from outside that.
  std::unique_ptr<Definition> body_ = std::make_unique<Definition>();
};

template <typename T>
inline constexpr std::optional<Form> result_form = form_of<T>;
template <>
inline constexpr std::optional<Form> result_form<void> = std::nullopt;

}  // namespace detail

template <typename Signature>
class RecursiveFunction;

// It is made inside the kernel's function, and defined before its first call:
//
//   RecursiveFunction<int(int)> factorial(k, "factorial");
//   factorial.define([&](Value<int> n) {
//     return k.if_(n < 2, [] { return 1; }, [&] { return n * factorial(n - 1); });
//   });
template <typename Result, typename... Parameters>
class RecursiveFunction<Result(Parameters...)> : detail::FunctionBase {
  static_assert(!std::is_same_v<Result, Dynamic> && (!std::is_same_v<Parameters, Dynamic> && ...),
                "a RecursiveFunction's types are scalars, Vectors and Matrices");

 public:
  // Errors show the name.
  RecursiveFunction(Builder& builder, std::string name)
      : FunctionBase(builder, std::move(name), {detail::form_of<Parameters>...},
                     detail::result_form<Result>) {}

  // The body is traced at each call from outside the recursion, and may use the values, variables
  // and buffers that such a call can see.
  template <std::invocable<const Value<Parameters>&...> Code>
  void define(Code body) {
    set_body([body = std::move(body)](const std::vector<detail::Term>& parameters) mutable {
      return run(body, parameters, std::index_sequence_for<Parameters...>{});
    });
  }

  auto operator()(const detail::Assigned<Parameters>&... arguments,
                  detail::Where where = detail::Where::current()) const {
    const std::optional<detail::Term> result = call({arguments.term...}, where);
    if constexpr (!std::is_void_v<Result>) return detail::Access::make<Value<Result>>(*result);
  }

 private:
  template <typename Code, std::size_t... Number>
  static std::optional<detail::Term> run(Code& body,
                                         [[maybe_unused]] const std::vector<detail::Term>& terms,
                                         std::index_sequence<Number...> /*numbers*/) {
    if constexpr (std::is_void_v<Result>) {
      return detail::run_body(body, detail::Access::make<Value<Parameters>>(terms[Number])...);
    } else {
      return detail::Assigned<Result>(
                 body(detail::Access::make<Value<Parameters>>(terms[Number])...))
          .term;
    }
  }
};

}  // namespace taichi_lite::dsl
