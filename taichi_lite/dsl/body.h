// The user's functions, as the library's untyped code calls them.
#pragma once

#include <optional>

#include "taichi_lite/dsl/term.h"

namespace taichi_lite::dsl::detail {

// It does not own the function, and costs a user's compiler less than a std::function.
template <typename Result>
class FunctionReference {
 public:
  template <typename Function>
  FunctionReference(const Function& function)
      : function_(&function), call_([](const void* erased) -> Result {
          return (*static_cast<const Function*>(erased))();
        }) {}

  Result operator()() const { return call_(function_); }

 private:
  const void* function_;
  Result (*call_)(const void*);
};

// It gives the body's value, if that has one.
using Body = FunctionReference<std::optional<Term>>;

}  // namespace taichi_lite::dsl::detail
