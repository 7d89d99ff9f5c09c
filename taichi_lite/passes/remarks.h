// Leaves notes on a task for `ti.inspect`.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// An earlier pass may have made several loops of one line.
inline void remark_once(ir::Task& task, int location, std::string text) {
  const auto is_same = [&](const ir::Remark& made) {
    return made.location == location && made.text == text;
  };
  if (std::ranges::none_of(task.remarks, is_same))
    task.remarks.push_back({location, std::move(text)});
}

}  // namespace taichi_lite::passes
