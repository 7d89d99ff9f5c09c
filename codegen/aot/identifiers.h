// Turns any names into C++ identifiers and string literals.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace taichi_lite::aot {

// What becomes of the characters outside ASCII.
enum class Letters : std::uint8_t {
  ascii,  // they count as gaps, so that anyone can type the identifier
  any,    // common letters stay, and any other character is spelled by its number, as in u0915
};

// One identifier for each name, all different. A name that is already a good one keeps it. None
// starts with an underscore, and only a keyword's ends with one.
std::vector<std::string> identifiers_for(std::span<const std::string> names, Letters letters);

std::string string_literal(const std::string& text);

}  // namespace taichi_lite::aot
