// Compiles C++ kernels for a device and launches them.
#pragma once

#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/argument.h"
#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/options.h"

namespace taichi_lite::codegen {
class Compiler;
}

namespace taichi_lite::dsl {

using taichi_lite::Arch;
using taichi_lite::CompileOptions;
using taichi_lite::DeviceOptions;

// A kernel on a device, which it keeps alive. A launch compiles the variant for its arguments'
// strides and overlap if none has yet. Copies share that code, and any thread may use them.
class DynamicFunction {
 public:
  // Host memory and the results are up to date when it returns.
  std::vector<Constant> operator()(std::span<const Argument> arguments,
                                   detail::Where where = detail::Where::current()) const;
  std::vector<Constant> operator()(std::initializer_list<Argument> arguments,
                                   detail::Where where = detail::Where::current()) const {
    return (*this)(std::span(arguments.begin(), arguments.size()), where);
  }

 private:
  friend class Jit;
  struct State;

  explicit DynamicFunction(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

template <typename Signature>
class Function;

// The same, with arguments that C++ checks.
template <typename Result, typename... Parameters>
class Function<Result(Parameters...)> {
 public:
  Result operator()(detail::ArgumentFor<Parameters>... arguments,
                    detail::Where where = detail::Where::current()) const {
    const std::array<Argument, sizeof...(Parameters)> all{std::move(arguments.argument)...};
    return detail::Unpacked<Result>::from(function_(std::span<const Argument>(all), where));
  }

 private:
  friend class Jit;

  explicit Function(DynamicFunction function) : function_(std::move(function)) {}

  DynamicFunction function_;
};

struct NamedArgument {
  std::string_view name;
  Argument value;
};

// A graph on a device. Copies share its code, and any thread may use them.
class GraphFunction {
 public:
  // Takes each of the graph's arguments once, in any order, and checks all before any kernel runs.
  // Host memory is up to date when it returns.
  void operator()(std::span<const NamedArgument> arguments,
                  detail::Where where = detail::Where::current()) const;
  void operator()(std::initializer_list<NamedArgument> arguments = {},
                  detail::Where where = detail::Where::current()) const {
    (*this)(std::span(arguments.begin(), arguments.size()), where);
  }

 private:
  friend class Jit;
  struct State;

  explicit GraphFunction(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// A device with its compiler. Copies share both.
class Jit {
 public:
  // Throws an Error of kind `device` that says why the backend is unavailable. With one thread
  // and no choice of lanes, parallel loops give the results of running in order.
  explicit Jit(Arch arch = Arch::x64, const DeviceOptions& device_options = {},
               const CompileOptions& options = {});
  explicit Jit(std::shared_ptr<Device> device, CompileOptions options = {});

  [[nodiscard]] const std::shared_ptr<Device>& device() const;
  [[nodiscard]] const std::shared_ptr<codegen::Compiler>& compiler() const;

  [[nodiscard]] DynamicFunction compile(const DynamicKernel& kernel) const;
  template <typename Signature>
  [[nodiscard]] Function<Signature> compile(const Kernel<Signature>& kernel) const {
    return Function<Signature>(compile(static_cast<const DynamicKernel&>(kernel)));
  }
  [[nodiscard]] GraphFunction compile(const Graph& graph) const;

 private:
  friend class DynamicFunction;
  friend class GraphFunction;
  struct Backend;

  std::shared_ptr<Backend> backend_;
};

}  // namespace taichi_lite::dsl
