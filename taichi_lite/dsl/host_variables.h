// Notices when the body of a branch or loop changes a C++ variable that outlives it:
//
//   float sign = 1;
//   k.if_(x[i] < 0, [&] { sign = -1; });  // runs once, whatever x[i] is
//
// C++ cannot list what a lambda captures. But while a body runs, the functions that called it are
// suspended, so a byte of their stack frames changes only if the body writes to one of their
// variables. Comparing those frames before and after needs no knowledge of types or layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace taichi_lite::dsl::detail {

// It only reads, and only from the stack of the thread that made it and from the closure.
class HostVariables {
 public:
  using Address = std::uintptr_t;

  struct Snapshot {
    std::vector<std::byte> frames;
    std::vector<std::uint64_t> captured;
  };

  HostVariables();

  // Takes in the closure of the kernel's function, and the numbers above `frame` that it refers to.
  // Other threads may be using the rest of those frames, so they are not compared.
  void add_closure(std::span<const std::byte> closure, Address frame);

  // The user's frames lie between the frame that calls the user's code and the one that this calls
  // in turn. The stack grows downward.
  void push_frames(Address low, Address high);
  void pop_frames() { frames_.pop_back(); }

  [[nodiscard]] Snapshot snapshot() const;
  [[nodiscard]] bool differ_from(const Snapshot& before) const;

 private:
  struct Range {
    Address low = 0;
    Address high = 0;
  };

  Range stack_;
  std::vector<Range> frames_;
  std::vector<Address> captured_;
};

}  // namespace taichi_lite::dsl::detail
