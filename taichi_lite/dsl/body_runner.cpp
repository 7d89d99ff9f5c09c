#include "taichi_lite/dsl/body_runner.h"

#include <utility>

namespace taichi_lite::dsl::detail {

using Address = HostVariables::Address;

// While it lasts, the frames above `frame` are suspended, and code that `entry` called is running.
class BodyRunner::Scope {
 public:
  Scope(BodyRunner& runner, Address frame, Address entry)
      : runner_(runner), outer_entry_(runner.entry_) {
    if (runner_.variables_) runner_.variables_->push_frames(frame, outer_entry_);
    runner_.entry_ = entry;
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    runner_.entry_ = outer_entry_;
    if (runner_.variables_) runner_.variables_->pop_frames();
  }

 private:
  BodyRunner& runner_;
  Address outer_entry_;
};

BodyRunner::BodyRunner(bool is_checking) {
  if (is_checking) variables_.emplace();
}

std::vector<Term> BodyRunner::run_kernel(const FunctionReference<std::vector<Term>>& code,
                                         const std::span<const std::byte>& closure) {
  entry_ = reinterpret_cast<Address>(__builtin_frame_address(0));
  if (variables_) variables_->add_closure(closure, entry_);
  std::vector<Term> results = code();
  require_whole();
  return results;
}

void BodyRunner::run_body(const Body& body, const char* statement, const Where& where) {
  require_whole();
  const auto frame = reinterpret_cast<Address>(__builtin_frame_address(0));
  const Scope scope(*this, frame, frame);
  const HostVariables::Snapshot before =
      variables_ ? variables_->snapshot() : HostVariables::Snapshot{};
  try {
    std::optional<Term> value = body();
    require_whole();
    if (variables_ && variables_->differ_from(before)) {
      throw error_at(
          ErrorKind::syntax,
          concatenate("the body of ", statement,
                      " changes a C++ variable that is declared outside it. A body runs once, "
                      "while the kernel is traced, whatever the data. For a value that changes "
                      "as the kernel runs, write `auto v = k.variable(1.0F);` in place of `float "
                      "v = 1;`. Declare any other variable inside the body"),
          where);
    }
    value_ = std::move(value);
  } catch (...) {
    if (!abandoned_) abandoned_ = where;
    throw;
  }
}

std::optional<Term> BodyRunner::run_library(const Body& code) {
  const Scope scope(*this, reinterpret_cast<Address>(__builtin_frame_address(0)), 0);
  return code();
}

void BodyRunner::require_whole() const {
  if (!abandoned_) return;
  throw error_at(ErrorKind::syntax,
                 "an exception left this body, and the kernel's function caught it. To leave a "
                 "loop as the kernel runs, use k.break_() or k.continue_()",
                 *abandoned_);
}

}  // namespace taichi_lite::dsl::detail
