// Turns any names into C++ identifiers and string literals.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace taichi_lite::aot {

// One identifier for each name, all different. A name that is already a good one keeps it. None
// starts with an underscore, and only a keyword's ends with one.
std::vector<std::string> identifiers_for(std::span<const std::string> names);

std::string string_literal(const std::string& text);

}  // namespace taichi_lite::aot
