// A C++ kernel while its function runs. Each of its values shares in the ownership, so that one
// which outlives the function is refused and does not dangle.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "taichi_lite/dsl/body_runner.h"
#include "taichi_lite/dsl/term.h"
#include "taichi_lite/dsl/tree_bindings.h"
#include "taichi_lite/frontend/control_flow.h"
#include "taichi_lite/frontend/recursion/recursion.h"

namespace taichi_lite::dsl::detail {

class Trace : public std::enable_shared_from_this<Trace> {
 public:
  Trace(std::string name, frontend::LanguageOptions options, bool check_bodies);

  // The trace of the first operand that has one, moved to `where`.
  static Trace& of(std::span<const Term> operands, Where where);
  static Trace& of(const Term& operand, Where where) { return of({&operand, 1}, where); }

  // Attributes the code that follows to `where`, if that is known.
  Trace& at(Where where);
  [[nodiscard]] const SourceLocation& location() const { return location_; }
  // It rises with each call of `at`, which every operation makes.
  [[nodiscard]] std::int64_t operation_count() const { return operation_count_; }

  BodyRunner& bodies() { return bodies_; }
  frontend::Tracer& tracer() { return tracer_; }
  frontend::ControlFlow& control() { return control_; }
  frontend::Recursion& recursion() { return recursion_; }
  TreeBindings& trees() { return trees_; }

  Term wrap(frontend::Tensor value) { return {shared_from_this(), std::move(value)}; }
  Term wrap(frontend::Place place) { return {shared_from_this(), std::move(place)}; }

  // These throw for a term of another kernel, or of a branch or loop that has ended.
  frontend::Tensor read(const Term& term);
  const frontend::Place& place(const Term& term);
  // A host's number takes its `literal_type` beside the promoted type of the others.
  std::vector<frontend::Tensor> read_together(std::span<const Term> terms);
  // Throws unless the term `is_assignable` to the type.
  frontend::Tensor read_as(const Term& term, DType dtype);

  // No code can be added afterwards.
  void close() { closed_ = true; }

 private:
  void require_usable(const Term& term, std::span<const ir::Value> values);

  frontend::Tracer tracer_;
  frontend::ControlFlow control_;
  frontend::Recursion recursion_{tracer_, control_};
  TreeBindings trees_{tracer_};
  std::map<std::tuple<std::string, int, int>, int> location_numbers_;
  SourceLocation location_;
  BodyRunner bodies_;
  std::int64_t operation_count_ = 0;
  bool closed_ = false;
};

}  // namespace taichi_lite::dsl::detail
