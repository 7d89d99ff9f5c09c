// Lets a launch write down values that will be gone by its end, and its backward pass read them. It
// makes two kernels of one:
//
//   Before                             After
//   parallel for i in x:               parallel for i in x:  # write_log: this one runs
//       x[i] = x[i] ** 2                   log[base + i] = x[i]
//                                          x[i] = x[i] ** 2
//
//                                      parallel for i in x:  # read_log: this one is differentiated
//                                          old = with_derivative(log[base + i], x[i])
//                                          x[i] = old ** 2
//
// The log is an array of u32 words. Each iteration of a loop has a frame in it, with a place for
// each value, and for the address of each inner loop's frames. A loop that knows its length takes
// all its frames at once, and interleaves them, so that lanes write side by side. Any other takes
// one at a time, and each holds the address of the next.
//
// A struct-for over a sparse field is run once more beforehand, to count its cells. Each iteration
// takes the next frame and puts its indices there, and `read_log` makes a loop over the frames.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "taichi_lite/passes/autodiff/tape/launch_ranges.h"

namespace taichi_lite::passes::autodiff {

// The first two words receive the number of words that the launch needed, which may be more than
// there were. It is then repeated with a longer log, in which this word is set to silence it.
inline constexpr int log_silence_word = 2;

// Loads that go back to the same elements many times, as `x[j]` in `for i: for j:`, read a copy
// instead. It is made just before the statement, which does not change those elements.
struct LoggedSlice {
  const ir::Node* statement;
  int buffer;
  ir::Values indices;  // null for an axis that is copied whole
  ir::Values loads;
};

struct LogPlan {
  int buffer;                // the log
  ir::NodeMap<bool> logged;  // the values with a place in a frame, and struct-fors that need frames
  std::vector<LoggedSlice> slices;
};

class LogSize {
 public:
  // The size is the sum of these products, and no less than `least`.
  LogSize(const ir::Kernel& kernel, Variant variant, std::int64_t least,
          const std::vector<ir::Values>& products);

  [[nodiscard]] std::int64_t least() const { return least_; }
  // Enough words for the launch, or nothing if only running it can tell.
  [[nodiscard]] std::optional<std::int64_t> evaluate(const LaunchInputs& inputs) const;

 private:
  std::int64_t least_;
  std::vector<std::size_t> lengths_;
  LaunchRanges factors_;
};

struct LogWriting {
  ir::Kernel kernel;
  LogSize size;
};

struct LogReading {
  ir::Kernel kernel;
  // These pair a node of the prepared kernel with an access of this one.
  std::vector<std::pair<ir::Value, ir::Value>> copies;     // an access, and its copy
  std::vector<std::pair<ir::Value, ir::Value>> log_loads;  // a value, and a load of it from the log
};

LogWriting write_log(ir::Kernel prepared, const LogPlan& plan, Variant variant);
LogReading read_log(ir::Kernel prepared, const LogPlan& plan);

}  // namespace taichi_lite::passes::autodiff
