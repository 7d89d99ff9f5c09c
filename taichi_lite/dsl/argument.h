// What is passed to a launch, and its translation into the kernel's slots.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "taichi_lite/dsl/array_view.h"
#include "taichi_lite/dsl/kernel.h"

namespace taichi_lite {
class ArgumentBinder;
}

namespace taichi_lite::dsl {

// An argument whose type is checked at the launch.
using Argument = std::variant<Constant, ArrayView>;

namespace detail {

// An argument whose type is checked by C++.
template <typename T>
struct ArgumentFor {
  template <typename Host>
  ArgumentFor(const Host& value) : argument(read(value)) {}

  template <typename Host>
  static Constant read(const Host& value) {
    static_assert(Literal<Host>,
                  "this parameter takes a number, or a vector or matrix of fixed size");
    if constexpr (Literal<Host>) {
      static_assert(form<Host>.dynamic || form<Host>.shape == form_of<T>.shape,
                    "the argument's shape is not the parameter's");
      static_assert(form<Host>.dynamic || is_assignable(dtype_of<T>, form<Host>.dtype, true),
                    "a float cannot be passed for an integer");
      return value;
    } else {
      return 0;
    }
  }

  Argument argument;
};

template <typename T, int Rank, typename Index, Order Storage>
struct ArgumentFor<Buffer<T, Rank, Index, Storage>> {
  template <typename Host>
    requires(!std::same_as<std::remove_cvref_t<Host>, ArgumentFor>)
  ArgumentFor(Host&& host) : argument(read(host)) {}

  template <typename Host>
  static ArrayView read(Host& host) {
    if constexpr (std::same_as<std::remove_const_t<Host>, ArrayView>) {
      return host;
    } else if constexpr (Container<Host>) {
      return HostBuffer<Host>::template view<T, Rank>(host);
    } else {
      static_assert(never<Host>,
                    "a buffer takes an Array, a contiguous range, an ArrayView or, with eigen.h, "
                    "a dense Eigen object");
      return {};
    }
  }

  Argument argument;
};

// Throws an Error of kind `argument` that names the first one which does not fit its parameter.
void bind_arguments(ArgumentBinder& binder, const Definition& kernel, const Device& device,
                    std::span<const Argument> arguments);
std::vector<Constant> unpack(const Signature& signature, std::span<const Slot> results);

template <typename Result>
struct Unpacked {
  static Result from(const std::vector<Constant>& results) {
    if constexpr (!std::is_void_v<Result>) return results.front().template as<Result>();
  }
};

template <typename... Results>
struct Unpacked<std::tuple<Results...>> {
  static std::tuple<Results...> from(const std::vector<Constant>& results) {
    auto next = results.begin();
    return {(next++)->template as<Results>()...};
  }
};

}  // namespace detail
}  // namespace taichi_lite::dsl
