// Records how an atomic was lowered, for the user to read.
#pragma once

#include <algorithm>
#include <string>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// The components of a vector and the copies of an unrolled statement share one entry.
inline void report_atomic(const ir::Kernel& kernel, ir::Task& task, const ir::Node& atomic,
                          ir::AtomicLowering lowering, std::string_view reason) {
  const std::string& target = kernel.buffer(atomic.buffer()).name;
  const bool known = std::ranges::any_of(task.atomics, [&](const ir::AtomicReport& report) {
    return report.location == atomic.location && report.target == target &&
           report.lowering == lowering;
  });
  if (known) return;
  task.atomics.push_back({atomic.location, target, atomic.atomic, lowering, std::string(reason)});
}

// Adds a later pass's choice to the reason of an atomic that is reported already.
inline void add_to_report(const ir::Kernel& kernel, ir::Task& task, const ir::Node& atomic,
                          std::string_view choice) {
  for (ir::AtomicReport& report : task.atomics) {
    if (report.location == atomic.location &&
        report.target == kernel.buffer(atomic.buffer()).name &&
        report.reason.find(choice) == std::string::npos)
      report.reason += concatenate("; ", choice);
  }
}

}  // namespace taichi_lite::passes
