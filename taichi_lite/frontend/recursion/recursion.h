// Functions that call themselves, or one another, at run time.
//
// Each is traced once into a region that stands outside the kernel, where its own calls are `call`
// nodes. The outermost call then becomes a loop over a stack; see call_loop.h. So no pass and no
// backend sees a call, and what they know of loops holds for recursion too.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/frontend/recursion/definition.h"

namespace taichi_lite::frontend {

// A value is copied, and a place is passed by reference.
using CallArgument = std::variant<Tensor, Place>;

struct RecursiveFunction {
  std::int64_t identity = 0;  // equal for calls that would trace the same code
  std::string name;
  std::vector<Result> results;
  // Traces the body and gives its results. It may use what the outermost call can see.
  std::function<std::vector<Tensor>(const std::vector<CallArgument>& parameters)> trace;
};

class Recursion {
 public:
  Recursion(Tracer& tracer, ControlFlow& control) : tracer_(tracer), control_(control) {}

  // The body is traced once for each list of argument types, and its loops are serial.
  std::vector<Tensor> call(const RecursiveFunction& function,
                           std::span<const CallArgument> arguments);

 private:
  class Arguments;

  int define(const RecursiveFunction& function, const Arguments& arguments);

  Tracer& tracer_;
  ControlFlow& control_;
  // These last for one outermost call.
  std::vector<Definition> definitions_;
  std::map<std::vector<std::int64_t>, int> numbers_;  // by identity and the form of the arguments
  int first_own_variable_ = 0;                        // earlier ones belong to the kernel
};

}  // namespace taichi_lite::frontend
