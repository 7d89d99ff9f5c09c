// Kernels, traced from C++ functions. A kernel belongs to no device, unless it uses a tree.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/builder.h"

namespace taichi_lite::dsl {

struct KernelOptions {
  // For messages and exported headers. The default is argument0, argument1 and so on.
  std::vector<std::string> parameter_names;
  bool debug = false;  // check asserts, indices and divisors
  bool fast_math = true;
  // The author vouches that the iterations of a parallel loop meet only in atomics.
  bool independent = false;
  // Refuses a body that changes a C++ variable from outside it, and an if_ that does nothing.
  bool check_bodies = true;
};

namespace detail {

struct Definition {
  ir::Kernel traced;
  std::vector<std::optional<BufferType>> parameters;  // those that are passed; nothing for a value
  // The other parameters, which take the memory of trees, and the device of that if there is any.
  std::vector<std::pair<int, std::shared_ptr<Allocation>>> memory;
  std::shared_ptr<Device> device;
};

template <Operand A>
std::vector<Term> results_of(const A& value) {
  return {term_of(value)};
}

template <Operand... Parts>
std::vector<Term> results_of(const std::tuple<Parts...>& values) {
  return std::apply([](const auto&... each) { return std::vector<Term>{term_of(each)...}; },
                    values);
}

template <Operand A>
std::vector<Term> results_of(const std::vector<A>& values) {
  std::vector<Term> terms;
  terms.reserve(values.size());
  for (const A& value : values) terms.push_back(term_of(value));
  return terms;
}

// Declares one parameter of a signature.
template <typename T>
struct Formal {
  static Value<T> declare(Builder& builder, const std::string& name, Where where) {
    return builder.parameter(name, dtype_of<T>, form_of<T>.shape, where);
  }
};

template <typename T, int Rank, typename Index, Order Storage>
struct Formal<Buffer<T, Rank, Index, Storage>> {
  static auto declare(Builder& builder, const std::string& name, Where where) {
    using Stored = std::remove_const_t<T>;
    const BufferType type{dtype_of<Stored>, Rank, form_of<Stored>.shape, dtype_of<Index>, Storage};
    return Access::make<Buffer<T, Rank, Index, Storage>>(
        Access::handle(builder.buffer(name, type, where)));
  }
};

// Gives what a function returned the types that the signature names.
template <typename Result>
struct Returned {
  template <typename A>
  static Value<Result> convert(Builder& builder, const A& value, Where where) {
    return builder.variable<Result>(value, where);
  }
};

template <typename... Results>
struct Returned<std::tuple<Results...>> {
  template <typename Tuple>
  static std::tuple<Value<Results>...> convert(Builder& builder, const Tuple& values, Where where) {
    return std::apply(
        [&](const auto&... each) {
          return std::tuple(Returned<Results>::convert(builder, each, where)...);
        },
        values);
  }
};

// The type in a signature for a parameter or result of the kernel's function.
template <typename A>
struct Declared {
  static_assert(std::is_void_v<A>,
                "a kernel takes Value<T> and Buffer<T> parameters, and returns values");
  using Type = void;
};
template <Traced A>
struct Declared<A> {
  static_assert(!form<A>.dynamic, "only a DynamicKernel takes or returns a Value<Dynamic>");
  using Type = TypeOf<A>;
};
template <typename T, int Rank, typename Index, Order Storage>
struct Declared<Buffer<T, Rank, Index, Storage>> {
  using Type = Buffer<T, Rank, Index, Storage>;
};
template <typename... Parts>
struct Declared<std::tuple<Parts...>> {
  using Type = std::tuple<typename Declared<Parts>::Type...>;
};

template <typename Function>
struct SignatureOf {
  static_assert(never<Function>, "the first parameter of a kernel's function is a Builder&");
};
template <typename Result, typename... Parameters>
struct SignatureOf<std::function<Result(Builder&, Parameters...)>> {
  using Type =
      typename Declared<Result>::Type(typename Declared<std::remove_cvref_t<Parameters>>::Type...);
};

// An empty closure's one byte is padding, which need not stay as it is.
template <typename Function>
std::span<const std::byte> bytes_of(const Function& function) {
  if (std::is_empty_v<Function>) return {};
  return std::as_bytes(std::span(std::addressof(function), 1));
}

std::string parameter_name(const KernelOptions& options, std::size_t number, std::size_t count);

}  // namespace detail

// A kernel whose parameters are chosen at run time. Its function takes only the Builder, through
// which it declares them, and returns nothing, a value, or a tuple or std::vector of values.
// Copies share the traced code, and any thread may use them.
class DynamicKernel {
 public:
  template <std::invocable<Builder&> Body>
  DynamicKernel(std::string name, Body body, const KernelOptions& options = {},
                detail::Where where = detail::Where::current())
      : DynamicKernel(std::move(name), body, detail::bytes_of(body), options, where) {}

  [[nodiscard]] const std::string& name() const { return traced().signature.name; }
  [[nodiscard]] const ir::Kernel& traced() const { return handle_->traced; }
  // Whether it has buffers among its parameters, and indexes all of them by int64_t.
  [[nodiscard]] bool is_wide() const;

 protected:
  // `closure` is the user's function, which `body` is or calls.
  template <typename Body>
  DynamicKernel(std::string name, Body&& body, std::span<const std::byte> closure,
                const KernelOptions& options, detail::Where where) {
    const auto run = [&](Builder& builder) -> std::vector<detail::Term> {
      if constexpr (std::is_void_v<std::invoke_result_t<Body&, Builder&>>) {
        body(builder);
        return {};
      } else {
        return detail::results_of(body(builder));
      }
    };
    trace(std::move(name), run, closure, options, where);
  }

 private:
  friend struct detail::Access;

  void trace(std::string name, const std::function<std::vector<detail::Term>(Builder&)>& body,
             std::span<const std::byte> closure, const KernelOptions& options, detail::Where where);

  std::shared_ptr<const detail::Definition> handle_;
};

template <typename Signature>
class Kernel;

// In the signature, T stands for a Value<T>. It is deduced from a function that is not generic.
template <typename Result, typename... Parameters>
class Kernel<Result(Parameters...)> : public DynamicKernel {
 public:
  template <typename Body>
  Kernel(std::string name, Body body, const KernelOptions& options = {},
         detail::Where where = detail::Where::current())
      : DynamicKernel(
            std::move(name), [&](Builder& builder) { return run(builder, body, options, where); },
            detail::bytes_of(body), options, where) {}

 private:
  template <typename Body>
  static auto run(Builder& builder, Body& body, const KernelOptions& options, detail::Where where) {
    std::size_t number = 0;
    [[maybe_unused]] const auto next_name = [&] {
      return detail::parameter_name(options, number++, sizeof...(Parameters));
    };
    // Braces declare the parameters from left to right.
    std::tuple<decltype(detail::Formal<Parameters>::declare(builder, {}, where))...> parameters{
        detail::Formal<Parameters>::declare(builder, next_name(), where)...};
    const auto call = [&](auto&... each) { return body(builder, each...); };
    if constexpr (std::is_void_v<Result>) {
      std::apply(call, parameters);
    } else {
      return detail::Returned<Result>::convert(builder, std::apply(call, parameters), where);
    }
  }
};

template <typename Body>
Kernel(std::string, Body, const KernelOptions& = {})
    -> Kernel<typename detail::SignatureOf<decltype(std::function(std::declval<Body>()))>::Type>;

}  // namespace taichi_lite::dsl
