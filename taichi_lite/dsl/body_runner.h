// Calls the user's code while a kernel is traced, and refuses a body that would not do what it
// seems to.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/body.h"
#include "taichi_lite/dsl/host_variables.h"

namespace taichi_lite::dsl::detail {

// Each of these functions marks a boundary on the stack, so it needs a frame of its own.
class BodyRunner {
 public:
  explicit BodyRunner(bool is_checking);

  [[nodiscard]] bool is_checking() const { return variables_.has_value(); }

  // `closure` is the function as the user gave it.
  [[gnu::noinline]] std::vector<Term> run_kernel(const FunctionReference<std::vector<Term>>& code,
                                                 const std::span<const std::byte>& closure);
  // `statement` and `where` are for errors. The body's value waits in the runner, since a returned
  // one would be built in the caller's frame, which must not change.
  [[gnu::noinline]] void run_body(const Body& body, const char* statement, const Where& where);
  std::optional<Term> take_value() { return std::exchange(value_, std::nullopt); }
  // Runs the library's own code, whose variables change as bodies that it calls are traced.
  [[gnu::noinline]] std::optional<Term> run_library(const Body& code);

 private:
  class Scope;

  void require_whole() const;

  std::optional<HostVariables> variables_;
  // The frame that called the user's code that is running, or 0 if that is the library's.
  HostVariables::Address entry_ = 0;
  std::optional<Term> value_;
  std::optional<Where> abandoned_;  // the first body that an exception left
};

}  // namespace taichi_lite::dsl::detail
